"""What C leaves to the compiler: volatile accesses, the order within an expression, and the type of a bit-field.

Each compiler settles these before it optimises, so GCC's first dumps are held against clang's first IR.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, pairwise
from typing import NamedTuple

from firmsight.stores.equivalence.side_effects import SideEffects
from firmsight.stores.ir.module import Function, Module, Value

# In RTL
_FUNCTION_HEADING = re.compile(r"^;; Function \S+ \(\*?([^,]+),", re.M)
_NOTES = re.compile(r"\n {4,5}\((?:nil|expr_list|int_list|insn_list)")
_LOCATION = re.compile(r'":(?P<line>\d+):(?P<column>\d+)')
_VOLATILE_MEMORY = re.compile(r"(\(set )?\(mem(?:/\w)*?/v(?:/\w)*:(\w+)")
_MODE_BYTES = {"QI": 1, "HI": 2, "HF": 2, "SI": 4, "SF": 4, "DI": 8, "DF": 8, "XF": 10, "TI": 16}
# In GIMPLE
_WIDE_BIT_FIELD = re.compile(r"<unnamed-(?:un)?signed:(?:3[3-9]|[45]\d|6[0-3])> ([\w.]+);")
_MAY_OVERFLOW = re.compile(r"^ +([\w.]+) = (?:[-~]\S+|\S+ (?:[-+*]|<<) \S+);", re.M)
# In LLVM IR
_ATOMIC = re.compile(r"\b(atomic|atomicrmw|cmpxchg|fence) |@__(atomic|sync)_")


class _EffectKind(Enum):
    LOAD = auto()
    STORE = auto()
    CALL = auto()


class _Effect(NamedTuple):
    """A volatile access or a call, by what both compilers tell of it."""

    kind: _EffectKind
    line: int
    size: int = 0  # of an access, in bytes
    column: int = 0  # of a call


_EffectsByBlock = list[list[_Effect]]


def effect_differences(rtl: str, effects: SideEffects) -> Iterator[str]:
    module = effects.module
    in_rtl = _effects_in_rtl(rtl)
    for function in module.functions.values():
        lines = [module.text_of(instruction) for instruction in function.instructions()]
        if any(map(_is_volatile_copy, lines)):
            yield f"{function.name} copies a volatile struct, and clang would choose other widths or another order"
        if function.name not in in_rtl:
            continue
        gccs = in_rtl[function.name]
        clangs = _effects_in_ir(function, module)
        has_atomics = any(map(_ATOMIC.search, lines))  # which RTL also marks as volatile
        if not has_atomics and _count_accesses(chain.from_iterable(gccs)) != _count_accesses(clangs.values()):
            yield f"clang would make other volatile accesses in {function.name}, in width or in number"
        for line in _reordered_lines(gccs, clangs, effects):
            yield f"clang would evaluate line {line}, in {function.name}, in another order"


def wide_bit_field_arithmetic(gimple: str) -> Iterator[str]:
    """It makes no difference to a result that goes straight back into such a field."""
    for function in gimple.split("\n}\n"):
        results = set(_WIDE_BIT_FIELD.findall(function)) & set(_MAY_OVERFLOW.findall(function))
        if not all(_is_stored_in_member(name, function) for name in results):
            yield "GCC computes with a bit-field of over 32 bits in its own width, and clang in 64"


def _is_stored_in_member(name: str, function: str) -> bool:
    return bool(re.search(rf"(\.|->)[A-Za-z_]\w* = {re.escape(name)};", function))


def _is_volatile_copy(line: str) -> bool:
    return "@llvm.mem" in line and "i1 true)" in line


def _count_accesses(effects: Iterable[_Effect]) -> Counter[tuple[_EffectKind, int]]:
    return Counter((effect.kind, effect.size) for effect in effects if effect.kind is not _EffectKind.CALL)


def _reordered_lines(gccs: _EffectsByBlock, clangs: dict[Value, _Effect], effects: SideEffects) -> Iterator[int]:
    """Only an effect that is alone at its place in the source can be told in both."""
    gcc_counts = Counter(chain.from_iterable(gccs))
    clang_counts = Counter(clangs.values())
    instructions = {}
    for instruction, effect in clangs.items():
        if gcc_counts[effect] == 1 and clang_counts[effect] == 1:
            instructions[effect] = instruction
    for block in gccs:
        in_both = [effect for effect in block if effect in instructions]
        for earlier, later in pairwise(in_both):
            first = instructions[earlier]
            second = instructions[later]
            is_swapped = first.block is second.block and first.line_index > second.line_index
            if is_swapped and (effects.has_any(first) or effects.has_any(second)):
                yield earlier.line


def _effects_in_ir(function: Function, module: Module) -> dict[Value, _Effect]:
    found = {}
    for instruction in function.instructions():
        if instruction.opcode == "call":
            location = module.location_of(instruction)
            found[instruction] = _Effect(_EffectKind.CALL, location.line, column=location.column)
        elif instruction.opcode in ("load", "store") and module.is_volatile(instruction):
            found[instruction] = _effect_of_access(instruction, module)
    return found


def _effect_of_access(access: Value, module: Module) -> _Effect:
    line = module.location_of(access).line
    if access.opcode == "load":
        return _Effect(_EffectKind.LOAD, line, size=module.layout.of(access.type).size)
    return _Effect(_EffectKind.STORE, line, size=module.layout.of(access.stored_value.type).size)


def _effects_in_rtl(rtl: str) -> dict[str, _EffectsByBlock]:
    """By function."""
    _, *names_and_dumps = _FUNCTION_HEADING.split(rtl)
    names = names_and_dumps[::2]
    dumps = names_and_dumps[1::2]
    return {name: _effects_in_dump(dump) for name, dump in zip(names, dumps, strict=True)}


def _effects_in_dump(dump: str) -> _EffectsByBlock:
    _, _, listing = dump.partition(";; Full RTL generated")
    blocks: _EffectsByBlock = [[]]
    for insn in listing.split("\n("):
        if "NOTE_INSN_BASIC_BLOCK" in insn:
            blocks.append([])
        elif "call_insn" in insn or "mem/" in insn:
            without_notes = _NOTES.split(insn)[0]
            blocks[-1] += _effects_of_insn(without_notes)
    return blocks


def _effects_of_insn(insn: str) -> Iterator[_Effect]:
    if "asm_operands" in insn or "asm_input" in insn:
        return
    location = _LOCATION.search(insn)
    line = int(location["line"]) if location else 0
    for is_set, mode in reversed(_VOLATILE_MEMORY.findall(insn)):  # a source is read before its target is written
        if mode == "BLK":
            continue
        kind = _EffectKind.STORE if is_set else _EffectKind.LOAD
        yield _Effect(kind, line, size=_MODE_BYTES.get(mode, 0))
    if insn.startswith("call_insn") and location:
        yield _Effect(_EffectKind.CALL, line, column=int(location["column"]))
