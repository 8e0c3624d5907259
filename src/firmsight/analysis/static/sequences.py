"""Prices blocks that a compiler holds, with no file around them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from os import fspath

from firmsight.boards.catalogue import BoardName, load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.instructions.assembly import parse
from firmsight.firmware.instructions.decode import decode
from firmsight.firmware.instructions.instruction import Block, Instruction, Shift
from firmsight.timing.model import BlockSequence, unknown_instruction_warnings
from firmsight.timing.selection import Model, model_or_default, sequence_timer

Code = str | bytes | Sequence[str]

_CONTEXT_BLOCKS = 32  # more than any model looks at
_COMMENT = re.compile(r"(@|//).*")
_LABEL = re.compile(r"^\s*[\w.$]+:")
_SHORT = re.compile(r"mov|add|sub|cm[pn]|tst|adr|b|bl?x|cbn?z|nop|push|pop|ldm|stm|[su]xt[bh]|(ld|st)rs?[bh]?|it[te]*")
_timer = lru_cache(maxsize=4)(sequence_timer)  # a compiler calls again and again


def cycles_in_order(
    blocks: Sequence[Code], model: Model | None, board: BoardName | None
) -> tuple[list[float], list[str]]:
    """The steady-state cycles of each block, and any warnings."""
    if isinstance(blocks, str | bytes):
        raise FirmsightError("predict_cycles takes a list of blocks. Put a single block in a list.")
    target = load_board(board)
    timer = _timer(fspath(model_or_default(model, target)), target)
    path = tuple(lay_out(blocks, target.code_memory.start))
    sequences = []
    for index, block in enumerate(path):
        context = path[max(0, index - _CONTEXT_BLOCKS) : index]
        sequences.append(BlockSequence(context, (block,)))
    cycles = timer.estimate(sequences)
    return cycles, [*unknown_instruction_warnings(path), *timer.warnings(target, path)]


def lay_out(blocks: Sequence[Code], start: int = 0) -> list[Block]:
    """Give the blocks made-up addresses. Equal ones are one block, as in a loop."""
    placed: dict[tuple[Instruction, ...], Block] = {}
    path = []
    address = start
    for number, code in enumerate(blocks):
        instructions = _instructions(code)
        if not instructions:
            raise FirmsightError(f"block {number} has no instructions.")
        if instructions not in placed:
            block = _block_at(address, instructions)
            placed[instructions] = block
            address = block.end
        path.append(placed[instructions])
    return path


def _block_at(address: int, instructions: tuple[Instruction, ...]) -> Block:
    addresses = []
    for instruction in instructions:
        addresses.append(address)
        address += _likely_size(instruction)
    return Block(instructions, tuple(addresses), address)


def _likely_size(instruction: Instruction) -> int:
    """Text does not always tell. Most that an assembler makes 16 bits set the flags, or are among a few operations."""
    mnemonic = instruction.text.split()[0]
    if mnemonic.endswith(".w") or any(isinstance(each, Shift) for each in instruction.operands):
        return 4
    if instruction.sets_flags or _SHORT.fullmatch(instruction.operation):
        return 2
    return 4


def _instructions(code: Code) -> tuple[Instruction, ...]:
    if isinstance(code, bytes | bytearray):
        return _decode_block(bytes(code))
    if isinstance(code, str):
        return _parse_block(code)
    return _parse_block("\n".join(code))


def _decode_block(code: bytes) -> tuple[Instruction, ...]:
    decoded = list(decode(code, 0))
    if sum(size for _, size, _ in decoded) != len(code):
        raise FirmsightError(f"the block {code.hex()} ends in the middle of an instruction.")
    return tuple(instruction for _, _, instruction in decoded)


def _parse_block(text: str) -> tuple[Instruction, ...]:
    instructions = []
    for line in re.split(r"[\n;]", _COMMENT.sub("", text)):
        statement = _LABEL.sub("", line).strip()
        is_directive = statement.startswith(".") and not statement.startswith(".inst")
        if statement and not is_directive:
            instructions.append(parse(statement))
    return tuple(instructions)
