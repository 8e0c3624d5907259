"""Rewrites stores as load, compare, store, a word at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from firmsight.stores.ir.layout import Layout
from firmsight.stores.ir.metadata import DEBUG_LOCATION
from firmsight.stores.ir.model import Block, Module
from firmsight.stores.ir.spelling import operand, resized
from firmsight.stores.store import Kind, Store
from firmsight.toolchain.clang import Clang

_BULK = Path(__file__).with_name("bulk.c")
_HELPER = re.compile(r"call void @(__firmsight_mem\w+)")
_ALIGNMENT = re.compile(r", align (\d+)")
_MUST_STAY = re.compile(r"^  store (volatile|atomic) |, i1 true\)|\b(invoke|musttail) |@__mem\w+_chk\(")


def can_guard(store: Store, module: Module) -> bool:
    """The write of a volatile or atomic store may matter in itself, and a fortified call must keep its check."""
    is_odd = (store.pointer.type != "ptr") if store.kind is Kind.PLAIN else not _has_usual_arguments(store)
    is_sized = store.kind is not Kind.PLAIN or store.size is not None
    return is_sized and not is_odd and not _MUST_STAY.search(module.lines[store.instruction.position])


def with_guards(module: Module, guards: Mapping[Store, Sequence[str]], additions: Sequence[str], clang: Clang) -> bytes:
    """Each store maps to globals that hold a start and a size. If it has any, it is guarded only within those."""
    lines, last_labels = list(module.lines), {}
    for number, (store, spans) in enumerate(sorted(guards.items(), key=lambda item: item[0].instruction.position)):
        position = store.instruction.position
        guard = _Guard(module.layout, lines[position], number)
        guard.write(store, spans)
        lines[position] = "\n".join(guard.lines)
        if guard.label:
            last_labels[store.instruction.block] = guard.label
    _rename_in_phis(lines, last_labels)
    text = "\n".join([*lines, *additions])
    if not (helpers := sorted(set(_HELPER.findall(text)))):
        return text.encode()
    from firmsight.stores.ir.llvm import link_privately  # slow to import

    word = module.layout.word
    declared = [f"declare void @{name}(ptr, {'i32' if name.endswith('set') else 'ptr'}, {word})" for name in helpers]
    return link_privately("\n".join([text, *declared]), _helpers(clang.for_library().with_flags("-Os")), helpers)


def _has_usual_arguments(store: Store) -> bool:
    """Freestanding code may give the name memset to anything."""
    types = " ".join(each.type for each in store.instruction.operands)
    source = r"i\d+" if store.kind is Kind.FILL else "ptr"
    is_usual = re.fullmatch(rf"ptr {source} i\d+( i1)?", types)
    return bool(is_usual) and (not store.instruction.name or store.instruction.type == "ptr")


@cache
def _helpers(clang: Clang) -> str:
    """With this linkage, only those that are called are linked."""
    return re.sub(r"^define ", "define linkonce_odr ", clang.emit_ir(_BULK), flags=re.M)


def _rename_in_phis(lines: list[str], last_labels: Mapping[Block, str]) -> None:
    """A guard splits its block, and the block's successors are then entered from the last piece."""
    for block, label in last_labels.items():
        for successor in set(block.successors):
            for phi in (each for each in successor.instructions if each.op == "phi"):
                lines[phi.position] = lines[phi.position].replace(f", {block.name} ]", f", {label} ]")


class _Guard:
    """The lines that take the place of one store's."""

    def __init__(self, layout: Layout, original: str, number: int) -> None:
        self.lines: list[str] = []
        self.label = ""  # of the last block that it starts
        self._layout, self._original = layout, original
        self._names = (f"%guard.{number}.{each}" for each in range(1 << 30))
        self._place = f", {place[0]}" if (place := DEBUG_LOCATION.search(original)) else ""

    def write(self, store: Store, spans: Sequence[str]) -> None:
        inside, done = next(self._names), next(self._names)
        for span in spans:
            self._branch(self._is_within(store.pointer.name, span), inside, following := next(self._names), following)
        if spans:
            self.lines.append(re.sub(r"^  %\S+ =", f"  {next(self._names)} =", self._original))
            self._jump(done, inside)
        if store.kind is Kind.PLAIN:
            alignment = _ALIGNMENT.search(self._original)
            # Without the freeze, one undefined bit would make the comparison, and so the branch, undefined.
            value = self._add(f"freeze {operand(store.value)}")
            for bits, size, offset in self._words(store.value.type, value, 0):
                self._put(bits, size, store.pointer.name, offset, int(alignment[1]) if alignment else 1)
        else:
            self._call_helper(store)
        if spans:
            self._jump(done, done)
        if result := store.instruction.name:  # the C library's functions return their target
            self.lines.append(f"  {result} = getelementptr i8, ptr {store.pointer.name}, i32 0")

    def _is_within(self, pointer: str, span: str) -> str:
        word = self._layout.word
        start = self._add(f"load {word}, ptr {span}")
        size = self._add(f"load {word}, ptr getelementptr ({word}, ptr {span}, i32 1)")
        address = self._add(f"ptrtoint ptr {pointer} to {word}")
        offset = self._add(f"sub {word} {address}, {start}")
        return self._add(f"icmp ult {word} {offset}, {size}")

    def _words(self, kind: str, value: str, start: int) -> Iterator[tuple[str, int, int]]:
        """A value as integers of at most a word: the name, the size and the offset of each."""
        shape = self._layout.shape(kind)
        if kind[0] in "%[{" or kind.startswith("<{"):
            for number, (offset, member) in enumerate(self._layout.parts(kind)):
                yield from self._words(member, self._add(f"extractvalue {kind} {value}, {number}"), start + offset)
            return
        whole, step = self._as_integer(kind, value), self._layout.pointer_bits // 8
        for offset in range(0, shape.size, step):
            size = min(step, shape.size - offset)
            shift = shape.size - offset - size if self._layout.is_big_endian else offset
            shifted = self._add(f"lshr i{8 * shape.size} {whole}, {8 * shift}")
            yield self._resize(f"i{8 * shape.size} {shifted}", f"i{8 * size}"), size, start + offset

    def _as_integer(self, kind: str, value: str) -> str:
        """Bits are compared, since -0.0 equals 0.0 and no NaN equals itself."""
        if "ptr" in kind:
            integers = re.sub(r"ptr( addrspace\(\d+\))?", self._layout.word, kind)
            kind, value = integers, self._add(f"ptrtoint {kind} {value} to {integers}")
        exact = f"i{self._layout.bits(kind)}"
        bits = self._add(f"bitcast {kind} {value} to {exact}")
        return self._resize(f"{exact} {bits}", f"i{8 * self._layout.shape(kind).size}")

    def _put(self, value: str, size: int, pointer: str, offset: int, alignment: int) -> None:
        kind, address = f"i{8 * size}", self._add(f"getelementptr i8, ptr {pointer}, i32 {offset}")
        where = f"ptr {address}, align {min(alignment, offset & -offset or alignment)}"
        old = self._add(f"load volatile {kind}, {where}")  # memory never written is undefined to any other load
        write, skip = next(self._names), next(self._names)
        self._branch(self._add(f"icmp ne {kind} {old}, {value}"), write, skip, write)
        self.lines.append(f"  store {kind} {value}, {where}{self._place}")
        self._jump(skip, skip)

    def _call_helper(self, store: Store) -> None:
        name = store.instruction.callee.removeprefix("llvm.")
        source = operand(store.value)
        source = f"i32 {self._resize(source, 'i32')}" if store.kind is Kind.FILL else source
        size = f"{self._layout.word} {self._resize(operand(store.length), self._layout.word)}"
        self.lines.append(f"  call void @__firmsight_{name}({operand(store.pointer)}, {source}, {size}){self._place}")

    def _add(self, instruction: str) -> str:
        self.lines.append(f"  {(name := next(self._names))} = {instruction}{self._place}")
        return name

    def _resize(self, number: str, wanted: str) -> str:
        return self._add(resized(number, wanted))

    def _branch(self, condition: str, if_true: str, if_false: str, next_block: str) -> None:
        self._end_block(f"br i1 {condition}, label {if_true}, label {if_false}", next_block)

    def _jump(self, target: str, next_block: str) -> None:
        self._end_block(f"br label {target}", next_block)

    def _end_block(self, terminator: str, next_block: str) -> None:
        self.lines += [f"  {terminator}{self._place}", f"{next_block[1:]}:"]
        self.label = next_block
