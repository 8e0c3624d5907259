"""Rewrites stores as load, compare, store, a word at a time."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.metadata import DEBUG_LOCATION
from firmsight.stores.ir.module import Block, Module
from firmsight.stores.ir.syntax import is_aggregate_type, unsigned_cast
from firmsight.stores.store import Store, StoreKind
from firmsight.toolchain.clang import Clang

_HELPERS_SOURCE = Path(__file__).with_name("bulk.c")
_HELPER_CALL = re.compile(r"call void @(__firmsight_mem\w+)")
_HELPER_SOURCE_TYPES = {"__firmsight_memset": "i32", "__firmsight_memcpy": "ptr", "__firmsight_memmove": "ptr"}
_ALIGNMENT = re.compile(r", align (\d+)")
_MUST_STAY = re.compile(r"^  store (volatile|atomic) |, i1 true\)|\b(invoke|musttail) |@__mem\w+_chk\(")


class _Word(NamedTuple):
    """A part of a stored value, as an integer of at most a word."""

    name: str
    size: int
    offset: int


def can_guard(store: Store, module: Module) -> bool:
    """The write of a volatile or atomic store may matter in itself, and a fortified call must keep its check."""
    if _MUST_STAY.search(module.text_of(store.instruction)):
        return False
    if store.kind is StoreKind.PLAIN:
        return store.pointer.type == "ptr" and store.size is not None
    return _has_usual_signature(store)


def _has_usual_signature(store: Store) -> bool:
    """Freestanding code may give the name memset to anything."""
    call = store.instruction
    if call.name and call.type != "ptr":
        return False
    argument_types = " ".join(operand.type for operand in call.operands)
    source_type = r"i\d+" if store.kind is StoreKind.FILL else "ptr"
    return bool(re.fullmatch(rf"ptr {source_type} i\d+( i1)?", argument_types))


def with_guards(module: Module, guards: Mapping[Store, Sequence[str]], additions: Sequence[str], clang: Clang) -> bytes:
    """Each store maps to globals that hold a start and a size. If it has any, it is guarded only within those."""
    lines = list(module.lines)
    last_labels = {}
    stores = sorted(guards, key=lambda store: store.instruction.line_index)
    for number, store in enumerate(stores):
        index = store.instruction.line_index
        builder = _GuardBuilder(module.layout, lines[index], number)
        builder.build(store, guards[store])
        lines[index] = "\n".join(builder.lines)
        if builder.last_label:
            last_labels[store.instruction.block] = builder.last_label
    _rename_in_phis(lines, last_labels)
    lines += additions
    return _with_helpers("\n".join(lines), module.layout, clang)


def _rename_in_phis(lines: list[str], last_labels: Mapping[Block, str]) -> None:
    """A guard splits its block, and the block's successors are then entered from the last piece."""
    for block, label in last_labels.items():
        for successor in set(block.successors):
            for phi in successor.phis:
                lines[phi.line_index] = lines[phi.line_index].replace(f", {block.name} ]", f", {label} ]")


def _with_helpers(ir: str, layout: DataLayout, clang: Clang) -> bytes:
    """Linked with the functions of bulk.c that it calls."""
    helpers = sorted(set(_HELPER_CALL.findall(ir)))
    if not helpers:
        return ir.encode()
    from firmsight.stores.ir.llvm import link_privately  # slow to import

    for name in helpers:
        ir += f"\ndeclare void @{name}(ptr, {_HELPER_SOURCE_TYPES[name]}, {layout.word_type})"
    library = _helpers_ir(clang.for_library().with_flags("-Os"))
    return link_privately(ir, library, helpers)


@cache
def _helpers_ir(clang: Clang) -> str:
    """With this linkage, only those that are called are linked."""
    return re.sub(r"^define ", "define linkonce_odr ", clang.emit_ir(_HELPERS_SOURCE), flags=re.M)


class _GuardBuilder:
    """Makes the lines that take the place of one store's."""

    def __init__(self, layout: DataLayout, original: str, number: int) -> None:
        self.lines: list[str] = []
        self.last_label = ""  # of the last block that it starts
        self._layout = layout
        self._original = original
        self._prefix = f"%guard.{number}"
        self._name_numbers = itertools.count()
        self._debug_location = ""
        if attached := DEBUG_LOCATION.search(original):
            self._debug_location = f", {attached[0]}"

    def build(self, store: Store, spans: Sequence[str]) -> None:
        guarded = self._new_name()
        done = self._new_name()
        if spans:
            for span in spans:
                self._branch_if_within(store.pointer.name, span, guarded)
            self._write_unguarded()
            self._jump(done)
            self._start_block(guarded)
        if store.kind is StoreKind.PLAIN:
            self._write_changed_words(store)
        else:
            self._call_helper(store)
        if spans:
            self._jump(done)
            self._start_block(done)
        if result := store.instruction.name:  # the C library's functions return their target
            self.lines.append(f"  {result} = getelementptr i8, ptr {store.pointer.name}, i32 0")

    def _branch_if_within(self, pointer: str, span: str, target: str) -> None:
        word = self._layout.word_type
        start = self._compute(f"load {word}, ptr {span}")
        size = self._compute(f"load {word}, ptr getelementptr ({word}, ptr {span}, i32 1)")
        address = self._compute(f"ptrtoint ptr {pointer} to {word}")
        offset = self._compute(f"sub {word} {address}, {start}")
        is_within = self._compute(f"icmp ult {word} {offset}, {size}")
        outside = self._new_name()
        self._branch(is_within, target, outside)
        self._start_block(outside)

    def _write_unguarded(self) -> None:
        """The original instruction. If it has a result, that gets another name."""
        self.lines.append(re.sub(r"^  %\S+ =", f"  {self._new_name()} =", self._original))

    def _write_changed_words(self, store: Store) -> None:
        stated = _ALIGNMENT.search(self._original)
        alignment = int(stated[1]) if stated else 1
        # Without the freeze, one undefined bit would make the comparison, and so the branch, undefined.
        value = self._compute(f"freeze {store.value.as_operand}")
        for word in self._words(store.value.type, value, start=0):
            self._write_if_changed(word, store.pointer.name, alignment)

    def _words(self, ir_type: str, value: str, start: int) -> Iterator[_Word]:
        if is_aggregate_type(ir_type):
            for number, member in enumerate(self._layout.parts(ir_type)):
                member_value = self._compute(f"extractvalue {ir_type} {value}, {number}")
                yield from self._words(member.type, member_value, start + member.offset)
        else:
            yield from self._words_of_scalar(ir_type, value, start)

    def _words_of_scalar(self, ir_type: str, value: str, start: int) -> Iterator[_Word]:
        whole = self._as_integer(ir_type, value)
        whole_size = self._layout.of(ir_type).size
        whole_type = f"i{8 * whole_size}"
        word_size = self._layout.pointer_bits // 8
        for offset in range(0, whole_size, word_size):
            size = min(word_size, whole_size - offset)
            less_significant_bytes = offset
            if self._layout.is_big_endian:
                less_significant_bytes = whole_size - offset - size
            shifted = self._compute(f"lshr {whole_type} {whole}, {8 * less_significant_bytes}")
            part = self._resize(f"{whole_type} {shifted}", f"i{8 * size}")
            yield _Word(part, size, start + offset)

    def _as_integer(self, ir_type: str, value: str) -> str:
        """Bits are compared, since -0.0 equals 0.0 and no NaN equals itself."""
        if "ptr" in ir_type:
            without_pointers = re.sub(r"ptr( addrspace\(\d+\))?", self._layout.word_type, ir_type)
            value = self._compute(f"ptrtoint {ir_type} {value} to {without_pointers}")
            ir_type = without_pointers
        exact_type = f"i{self._layout.bits(ir_type)}"
        stored_type = f"i{8 * self._layout.of(ir_type).size}"
        bits = self._compute(f"bitcast {ir_type} {value} to {exact_type}")
        return self._resize(f"{exact_type} {bits}", stored_type)

    def _write_if_changed(self, word: _Word, pointer: str, alignment: int) -> None:
        ir_type = f"i{8 * word.size}"
        if word.offset:
            lowest_set_bit = word.offset & -word.offset
            alignment = min(alignment, lowest_set_bit)
        address = self._compute(f"getelementptr i8, ptr {pointer}, i32 {word.offset}")
        target = f"ptr {address}, align {alignment}"
        old = self._compute(f"load volatile {ir_type}, {target}")  # memory never written is undefined to any other load
        write = self._new_name()
        skip = self._new_name()
        differs = self._compute(f"icmp ne {ir_type} {old}, {word.name}")
        self._branch(differs, write, skip)
        self._start_block(write)
        self._emit(f"store {ir_type} {word.name}, {target}")
        self._jump(skip)
        self._start_block(skip)

    def _call_helper(self, store: Store) -> None:
        name = store.instruction.callee.removeprefix("llvm.")
        word = self._layout.word_type
        source = store.value.as_operand
        if store.kind is StoreKind.FILL:
            byte = self._resize(source, "i32")
            source = f"i32 {byte}"
        size = self._resize(store.length.as_operand, word)
        self._emit(f"call void @__firmsight_{name}({store.pointer.as_operand}, {source}, {word} {size})")

    def _new_name(self) -> str:
        """For a value or a block."""
        return f"{self._prefix}.{next(self._name_numbers)}"

    def _emit(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self._debug_location}")

    def _compute(self, instruction: str) -> str:
        """Return the name of its result."""
        name = self._new_name()
        self._emit(f"{name} = {instruction}")
        return name

    def _resize(self, operand: str, wanted_type: str) -> str:
        return self._compute(unsigned_cast(operand, wanted_type))

    def _branch(self, condition: str, if_true: str, if_false: str) -> None:
        self._emit(f"br i1 {condition}, label {if_true}, label {if_false}")

    def _jump(self, target: str) -> None:
        self._emit(f"br label {target}")

    def _start_block(self, label: str) -> None:
        self.lines.append(f"{label.removeprefix('%')}:")
        self.last_label = label
