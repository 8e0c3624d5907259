"""What an engineer would count in a block, reading it with the few instructions before it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise

from firmsight.firmware.instruction import Block, Instruction
from firmsight.firmware.isa import Flow, Kind
from firmsight.timing.model import BlockSequence
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.dual_issue.ops import op_of
from firmsight.timing.pipeline.dual_issue.vocabulary import Role

_SOON = 4  # instructions
_PRODUCTS = (Kind.MULTIPLY, Kind.LONG_MULTIPLY, Kind.LONG_ACCUMULATE)
_FLOAT_ARITHMETIC = (Kind.FLOAT_ADD, Kind.FLOAT_MULTIPLY, Kind.FLOAT_FUSED, Kind.FLOAT_CHAINED)


class Trait(Enum):
    """Its name for a reader, and the stall that it points to."""

    INSTRUCTIONS = "instructions", Cause.ISSUE
    LOAD_USE = "load-use pairs of words", Cause.LOAD_USE
    NARROW_LOAD_USE = "load-use pairs of bytes or halfwords", Cause.LOAD_USE
    LOADED_ADDRESS = "loads used as addresses", Cause.LOAD_USE
    CHAIN = "ALU results used at once", Cause.DEPENDENCY
    COMPUTED_ADDRESS = "ALU results shifted or used as addresses", Cause.DEPENDENCY
    PRODUCT_USE = "products used at once", Cause.MULTIPLY
    DIVIDES = "divides", Cause.DIVIDE
    FLOAT_USE = "FPU results used soon", Cause.FPU
    FLOAT_DIVIDES = "FPU divides and roots", Cause.FPU
    DOUBLES = "double arithmetic", Cause.FPU
    TRANSFERS = "registers in LDM, STM, PUSH, POP", Cause.MULTIPLE_TRANSFER
    RELOADS = "loads of what was just stored", Cause.STORE_TO_LOAD
    NARROW_STORES = "byte and halfword stores", Cause.STORE_BUFFER
    AFTER_CONDITION = "conditional branch before it", Cause.BRANCH
    AFTER_INDIRECT = "return or indirect branch before it", Cause.BRANCH
    SURPRISE = "change of direction before it", Cause.BRANCH

    def __init__(self, title: str, cause: Cause) -> None:
        self.title, self.cause = title, cause


def traits_of(passage: BlockSequence) -> list[int]:
    (block,) = passage.body
    earlier = [each for before in passage.context[-_SOON:] for each in before.instructions][-_SOON:]
    found = Counter(_of_entry(passage.context, block))
    for instruction in block.instructions:
        found.update(_of_instruction(instruction))
        found.update(set(_of_waits(instruction, earlier[-_SOON:])))
        earlier.append(instruction)
    return [found[trait] for trait in Trait]


def _of_entry(context: Sequence[Block], block: Block) -> Iterator[Trait]:
    if not context:
        return
    if context[-1].last.is_conditional:
        yield Trait.AFTER_CONDITION
    if context[-1].last.flow in (Flow.RETURN, Flow.INDIRECT, Flow.TABLE):
        yield Trait.AFTER_INDIRECT
    successors = [after for before, after in pairwise(context) if before is context[-1]]
    if successors and successors[-1] != block:
        yield Trait.SURPRISE


def _of_instruction(instruction: Instruction) -> Iterator[Trait]:
    kind = instruction.kind
    yield Trait.INSTRUCTIONS
    if kind is Kind.DIVIDE:
        yield Trait.DIVIDES
    elif kind is Kind.FLOAT_DIVIDE:
        yield Trait.FLOAT_DIVIDES
    elif kind in _FLOAT_ARITHMETIC and instruction.data_type == "f64":
        yield Trait.DOUBLES
    elif kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE):
        yield from [Trait.TRANSFERS] * len(instruction.registers)
    elif instruction.operation in ("strb", "strh"):
        yield Trait.NARROW_STORES


def _of_waits(instruction: Instruction, earlier: Sequence[Instruction]) -> Iterator[Trait]:
    reads, overwritten = op_of(instruction)["reads"], 0
    for distance, producer in enumerate(reversed(earlier), 1):
        if (producer.kind, instruction.kind) == (Kind.STORE, Kind.LOAD) and producer.memory == instruction.memory:
            yield Trait.RELOADS
        written = int(op_of(producer)["writes"])
        roles = {role for role in Role if int(reads[role]) & written & ~overwritten} - {Role.BRANCH_CONDITION}
        overwritten |= written
        if roles and (trait := _wait_for(producer, distance, not roles.isdisjoint((Role.EARLY, Role.INDEX)))):
            yield trait


def _wait_for(producer: Instruction, distance: int, is_needed_early: bool) -> Trait | None:
    if producer.kind.name.startswith("FLOAT"):
        return Trait.FLOAT_USE
    if producer.kind is Kind.LOAD and is_needed_early:
        return Trait.LOADED_ADDRESS
    if distance > 2:
        return None
    if producer.kind is Kind.LOAD:
        is_narrow = op_of(producer)["access_bytes"] < 4
        return Trait.NARROW_LOAD_USE if is_narrow else Trait.LOAD_USE if distance == 1 else None
    if producer.kind in _PRODUCTS:
        return Trait.PRODUCT_USE
    return Trait.COMPUTED_ADDRESS if is_needed_early else Trait.CHAIN if distance == 1 else None
