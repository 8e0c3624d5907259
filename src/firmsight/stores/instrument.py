"""Rewrites IR so that each store counts its runs, and its silent runs. No block is added, so no phi changes."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firmsight.errors import FirmsightError
from firmsight.stores.counts import FORMAT, source_digests
from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.module import Function, Module, Value
from firmsight.stores.ir.parse import parse
from firmsight.stores.ir.syntax import string_constant, unsigned_cast
from firmsight.stores.store import Store, StoreKind, all_stores
from firmsight.stores.translation_unit import Rewritten
from firmsight.toolchain.clang import Clang

_RUNTIME = Path(__file__).with_name("runtime.c")
_RUNTIME_SYMBOL = re.compile(r"@(__firmsight_\w+)")
_ALLOCATORS = ("malloc", "realloc", "aligned_alloc", "posix_memalign")
_SILENCE_TESTS = {StoreKind.FILL: "__firmsight_fill_is_silent", StoreKind.COPY: "__firmsight_copy_is_silent"}
_COUNTERS_TYPE = "[4 x i64]"  # of one store, as in runtime.c: the first counts noisy runs, and the second silent ones


class _LifetimeStart(NamedTuple):
    instruction: Value
    local: Value


def module_digest(ir: str) -> str:
    return hashlib.sha256(ir.encode()).hexdigest()[:16]


def instrument(ir: str, clang: Clang) -> Rewritten:
    """Bitcode that does what `ir` does, and adds its counts to a file when the program ends."""
    if clang.is_bare_metal:
        raise FirmsightError("--instrument needs an operating system. For Cortex-M, run firmsight stores --measure.")
    from firmsight.stores.ir.llvm import link_privately  # slow to import

    runtime = _runtime_ir(clang.for_library())
    counting = with_counters(ir, has_threads="-pthread" in clang.flags)
    return Rewritten(link_privately(counting, runtime, _RUNTIME_SYMBOL.findall(runtime)))


def with_counters(ir: str, has_threads: bool) -> str:
    module = parse(ir)
    stores = all_stores(module)
    lines = _with_junk_in_fresh_memory(module)
    for number, store in enumerate(stores):
        index = store.instruction.line_index
        if store.kind is StoreKind.PLAIN:
            replacement = _counted_store(store, number, lines[index], has_threads)
        else:
            replacement = _counted_call(store, number, lines[index], module.layout.word_type, has_threads)
        lines[index] = "\n".join(replacement)
    lines += _tables(module, stores, module_digest(ir))
    return "\n".join(lines)


@cache
def _runtime_ir(clang: Clang) -> str:
    return clang.emit_ir(_RUNTIME)


def _counted_store(store: Store, number: int, original: str, has_threads: bool) -> Iterator[str]:
    """Reading back compares bits, whatever the type. The reads are volatile, or the old one could be undefined."""
    prefix = _prefix(number)
    integer_type = f"i{8 * (store.size or 1)}"
    read = f"load volatile {integer_type}, {store.pointer.as_operand}, align 1"
    yield f"{prefix}.old = {read}"
    yield original
    yield f"{prefix}.new = {read}"
    yield f"{prefix}.same = icmp eq {integer_type} {prefix}.old, {prefix}.new"
    yield f"{prefix}.silent = zext i1 {prefix}.same to i32"
    yield from _counter_update(number, "1", has_threads)


def _counted_call(store: Store, number: int, original: str, size_type: str, has_threads: bool) -> Iterator[str]:
    """For a fill or a copy. One of no bytes is not counted."""
    prefix = _prefix(number)
    source = store.value.as_operand
    if store.value.type == "i8":
        yield f"{prefix}.byte = zext {source} to i32"
        source = f"i32 {prefix}.byte"
    yield f"{prefix}.size = {unsigned_cast(store.length.as_operand, size_type)}"
    arguments = f"{store.pointer.as_operand}, {source}, {size_type} {prefix}.size, i32 {number}"
    yield f"{prefix}.silent = call i32 @{_SILENCE_TESTS[store.kind]}({arguments})"
    yield f"{prefix}.writes = icmp ne {size_type} {prefix}.size, 0"
    yield f"{prefix}.step = zext i1 {prefix}.writes to i64"
    yield from _counter_update(number, f"{prefix}.step", has_threads)
    yield original


def _counter_update(number: int, step: str, has_threads: bool) -> Iterator[str]:
    """Adds to the counter that the store's value `.silent` picks."""
    prefix = _prefix(number)
    counter = f"{prefix}.counter"
    yield f"{counter} = getelementptr {_COUNTERS_TYPE}, ptr @__firmsight_counts, i32 {number}, i32 {prefix}.silent"
    if has_threads:
        yield f"{prefix}.count = atomicrmw add ptr {counter}, i64 {step} monotonic"
    else:
        yield f"{prefix}.count = load i64, ptr {counter}"
        yield f"{prefix}.next = add i64 {prefix}.count, {step}"
        yield f"store i64 {prefix}.next, ptr {counter}"


def _prefix(number: int) -> str:
    """Of the names of the values that are added for this store."""
    return f"%firmsight.{number}"


def _with_junk_in_fresh_memory(module: Module) -> list[str]:
    """The module's lines, with fresh heap and stack passed to the runtime, which fills them with junk."""
    lines = _with_allocators_of_runtime(module)
    for function in module.functions.values():
        for start in _lifetime_starts(function):
            for line in _junk_fill(start, module.layout):
                lines[start.instruction.line_index] += f"\n{line}"
    return lines


def _with_allocators_of_runtime(module: Module) -> list[str]:
    lines = list(module.lines)
    allocators = [name for name in _ALLOCATORS if name in module.declared]
    if not allocators:
        return lines
    mention = re.compile(rf"@({'|'.join(allocators)})(?![\w.$-])")
    for index, line in enumerate(lines):
        if "@" in line:
            lines[index] = mention.sub(r"@__firmsight_\1", line)
    return lines


def _lifetime_starts(function: Function) -> list[_LifetimeStart]:
    """The life of a local that has no marker starts at its alloca."""
    starts = []
    for instruction in function.instructions():
        if not instruction.called_symbol.startswith("@llvm.lifetime.start"):
            continue
        pointer = instruction.operands[-1]
        if pointer.opcode == "alloca":
            starts.append(_LifetimeStart(instruction, local=pointer))
    marked = {start.local for start in starts}
    for instruction in function.instructions():
        if instruction.opcode == "alloca" and instruction not in marked:
            starts.append(_LifetimeStart(instruction, local=instruction))
    return starts


def _junk_fill(start: _LifetimeStart, layout: DataLayout) -> Iterator[str]:
    local = start.local
    size_type = layout.word_type
    prefix = f"%firmsight.local{start.instruction.line_index}"
    element_count = f"{size_type} 1"
    if local.operands:
        element_count = local.operands[0].as_operand
    yield f"{prefix}.count = {unsigned_cast(element_count, size_type)}"
    yield f"{prefix}.size = mul {size_type} {prefix}.count, {layout.of(local.pointee_type).stride}"
    yield f"call void @__firmsight_junk({local.as_operand}, {size_type} {prefix}.size)"


def _tables(module: Module, stores: list[Store], digest: str) -> Iterator[str]:
    """What the runtime expects of the file, and the declarations of what it offers."""
    size_type = module.layout.word_type
    yield f"@__firmsight_labels = constant {string_constant(_labels(stores, digest))}"
    yield f"@__firmsight_stores = constant i32 {len(stores)}"
    yield f"@__firmsight_counts = global [{len(stores)} x {_COUNTERS_TYPE}] zeroinitializer, align 8"
    yield f"declare i32 @__firmsight_fill_is_silent(ptr, i32, {size_type}, i32)"
    yield f"declare i32 @__firmsight_copy_is_silent(ptr, ptr, {size_type}, i32)"
    yield f"declare void @__firmsight_junk(ptr, {size_type})"


def _labels(stores: list[Store], digest: str) -> bytes:
    """C strings that start the JSON of the record, and of each store. The runtime adds the counts."""
    sources = source_digests(store.location.file for store in stores)
    labels = [_unclosed_json(format=FORMAT, module=digest, sources=sources) + ',"stores":[']
    for number, store in enumerate(stores):
        labels.append(_unclosed_json(number=number, **vars(store.location)))
    return "".join(f"{label}\0" for label in labels).encode()


def _unclosed_json(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":")).removesuffix("}")
