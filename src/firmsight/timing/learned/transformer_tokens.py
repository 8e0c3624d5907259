"""Tokens that keep what timing depends on and the code shows: dependences, alignment and kinds of address.

Register numbers go, since only their reuse matters. A block is read together with the end of the one before it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from firmsight.firmware.instruction import (
    Address,
    Bank,
    Block,
    Immediate,
    Instruction,
    Operand,
    Register,
    RegisterList,
    Shift,
)
from firmsight.firmware.isa import LR, PC, SP, Flow, Kind
from firmsight.timing.learned.tokens import Tokens
from firmsight.timing.pipeline import effects
from firmsight.timing.pipeline.effects import FIRST_SINGLE, FLAGS, FPU_FLAGS

KIND, OPERATION = 0, 1  # their places in an instruction's tokens

_REACH, _FPU_REACH = 6, 12  # in instructions: a dependence on an older one is left out
_ADDRESS_KINDS = {PC: "<literal>", SP: "<stack>", 7: "<frame>"}
_READ_CARRY = ("adc", "sbc", "rrx", "sel")

Word = tuple[int, int, int]  # a base register, the place where it was last written, and a number of words from it


@dataclass(frozen=True)
class _Traits:
    """What an instruction is by itself."""

    tokens: Tokens
    reads: tuple[tuple[str, int], ...]  # the role and the number of each register
    writes: tuple[tuple[str, int], ...]  # likewise, with the kind of result
    memory: Address | None  # of a single access at a constant offset
    is_store: bool


def rich_tokens(previous: Block | None, block: Block) -> list[Tokens]:
    """One tuple for each instruction of `block`."""
    before = list(zip(previous.instructions, previous.addresses, strict=True))[-_FPU_REACH:] if previous else []
    writers: dict[int, tuple[str, int]] = {}  # by register: the kind of result, and the place
    accesses: list[tuple[int, Word, bool]] = []  # the place, and whether it is a store
    found = []
    for place, (instruction, address) in enumerate([*before, *zip(block.instructions, block.addresses, strict=True)]):
        traits = _traits(instruction)
        word = _word(traits.memory, address, writers) if traits.memory else None
        if place >= len(before):
            neighbours = _neighbours(word, place, accesses[-_REACH:]) if word else ()
            found.append([*traits.tokens, *_dependences(traits, writers, place), *neighbours])
        if word:
            accesses.append((place, word, traits.is_store))
        for result, register in traits.writes:
            writers[register] = result, place
    for tokens, address, size in zip(found, block.addresses, block.sizes, strict=True):
        tokens.append(f"<{size} bytes at {address & 2}>")
    found[0] += _entry(previous, block)
    return list(map(tuple, found))


def _dependences(traits: _Traits, writers: dict[int, tuple[str, int]], place: int) -> Iterator[str]:
    for role, register in traits.reads:
        if register in writers:
            result, written = writers[register]
            if place - written <= (_FPU_REACH if register >= FIRST_SINGLE else _REACH):
                yield f"<{role} from {place - written} back>"
                yield f"<{result} {place - written} back>"
                yield f"<{role}: {result}>"


def _word(memory: Address, address: int, writers: dict[int, tuple[str, int]]) -> Word:
    base = memory.base.number
    if base == PC:
        return PC, -1, (address + 4 >> 2) + (memory.offset >> 2)
    return base, writers[base][1] if base in writers else -1, memory.offset >> 2


def _neighbours(word: Word, place: int, accesses: list[tuple[int, Word, bool]]) -> Iterator[str]:
    yield "<odd word>" if word[2] & 1 else "<even word>"
    if accesses and accesses[-1][1][:2] == word[:2] and place - accesses[-1][0] <= 2:
        words_on = word[2] - accesses[-1][1][2]
        yield "<odd words on>" if words_on & 1 else "<even words on>" if words_on else "<same word>"
    stored = [place - at for at, other, is_store in accesses if is_store and other == word and place - at <= _REACH]
    if stored:
        yield f"<stored {stored[-1]} back>"


def _entry(previous: Block | None, block: Block) -> list[str]:
    if previous is None:
        return ["<first>"]
    branch = previous.last
    if branch.flow is Flow.NEXT:
        return ["<fallen into>"]
    is_taken = previous.end != block.address or not branch.is_conditional
    is_backward = (block.address if branch.target is None else branch.target) <= previous.addresses[-1]
    way = f"<{'backward' if is_backward else 'forward'}, {'taken' if is_taken else 'not taken'}>"
    return [f"<after {branch.flow.name.lower()}{' if' * branch.is_conditional}>", way]


@lru_cache(maxsize=1 << 17)
def _traits(instruction: Instruction) -> _Traits:
    kind, memory = instruction.kind, instruction.memory
    modifiers = ["s" * instruction.sets_flags, "if" * bool(instruction.condition), instruction.data_type]
    operands = (token for operand in instruction.operands for token in _operand_tokens(operand))
    tokens = (f"<{kind.name.lower()}>", instruction.operation, *(f".{each}" for each in modifiers if each), *operands)
    is_single = kind in (Kind.LOAD, Kind.STORE) and memory and not memory.index
    reads, writes = tuple(_reads(instruction)), tuple(_writes(instruction))
    return _Traits(tokens, reads, writes, memory if is_single else None, kind in effects.STORES)


def _reads(instruction: Instruction) -> Iterator[tuple[str, int]]:
    for place, register in enumerate(effects.written_and_read(instruction)[1][:4]):
        yield f"source {place}", _numbers(register)[-1]
    if memory := instruction.memory:
        yield "base", memory.base.number
        yield from [("index", memory.index.number)] if memory.index else []
    if instruction.condition or instruction.operation in _READ_CARRY:
        yield "flags", FLAGS
    if instruction.operation == "vmrs":
        yield "flags", FPU_FLAGS


def _writes(instruction: Instruction) -> Iterator[tuple[str, int]]:
    kind, memory = instruction.kind, instruction.memory
    is_narrow = kind is Kind.LOAD and effects.access_bytes(instruction) < 4
    result = "narrow " * is_narrow + kind.name.lower()
    for register in effects.written_and_read(instruction)[0]:
        yield from ((result, number) for number in _numbers(register) if register != Register(PC))
    if memory and memory.writeback:
        yield "writeback", memory.base.number
    if instruction.sets_flags or kind is Kind.COMPARE or instruction.operation == "vmrs":
        yield "flags", FLAGS
    if kind is Kind.FLOAT_COMPARE:
        yield "flags", FPU_FLAGS


def _numbers(register: Register) -> list[int]:
    if register.bank is Bank.DOUBLE:
        return [FIRST_SINGLE + 2 * register.number + half for half in (0, 1)]
    return [register.number + FIRST_SINGLE * (register.bank is Bank.SINGLE)]


def _operand_tokens(operand: Operand) -> Iterator[str]:
    match operand:
        case Register(number, bank):
            yield str(operand) if bank is Bank.CORE and number in (SP, LR, PC) else bank.value
        case RegisterList(registers):
            yield f"<{len(registers)} of {registers[0].bank.value}>" if registers else "<0>"
            yield from ["r15"] if Register(PC) in registers else []
        case Immediate(value):
            yield "<byte>" if 0 <= (value or 0) < 256 else "<immediate>"
        case Shift():
            yield "<shift>"
        case Address(base, index, offset, writeback):
            yield "<indexed>" if index else _ADDRESS_KINDS.get(base.number, "<pointer>")
            yield f"<offset {offset & 3} past a word>" if offset else "<no offset>"
            yield from ["!"] if writeback else []
