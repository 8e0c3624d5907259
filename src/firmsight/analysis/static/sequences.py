"""Prices blocks that a compiler holds, with no file around them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from os import fspath

from firmsight.boards.catalogue import BoardName, load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.assembly import parse
from firmsight.firmware.decode import decode
from firmsight.firmware.instruction import Block, Instruction, Shift
from firmsight.timing.model import BlockSequence
from firmsight.timing.selection import Model, model_for_runs, sequence_timer, unknown_instruction_warnings

Code = str | bytes | Sequence[str]

_CONTEXT = 32  # blocks; more than any model looks at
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
    timer = _timer(fspath(model_for_runs(model, target)), target)
    path = tuple(lay_out(blocks, target.code_memory.start))
    cycles = timer.estimate(
        [BlockSequence(path[max(0, at - _CONTEXT) : at], (block,)) for at, block in enumerate(path)]
    )
    return cycles, [*unknown_instruction_warnings(path), *timer.warnings(target, path)]


def lay_out(blocks: Sequence[Code], start: int = 0) -> list[Block]:
    """Give the blocks made-up addresses. Equal ones are one block, as in a loop."""
    placed: dict[tuple[Instruction, ...], Block] = {}
    path, end = [], start
    for number, code in enumerate(blocks):
        instructions = _instructions(code)
        if not instructions:
            raise FirmsightError(f"block {number} has no instructions.")
        if instructions not in placed:
            *addresses, end = accumulate(map(_likely_size, instructions), initial=end)
            placed[instructions] = Block(instructions, tuple(addresses), end)
        path.append(placed[instructions])
    return path


def _likely_size(instruction: Instruction) -> int:
    """Text does not always tell. Most that an assembler makes 16 bits set the flags, or are among a few operations."""
    if instruction.text.split()[0].endswith(".w") or any(isinstance(each, Shift) for each in instruction.operands):
        return 4
    return 2 if instruction.sets_flags or _SHORT.fullmatch(instruction.operation) else 4


def _instructions(code: Code) -> tuple[Instruction, ...]:
    if isinstance(code, bytes | bytearray):
        decoded = list(decode(bytes(code), 0))
        if sum(size for _, size, _ in decoded) != len(code):
            raise FirmsightError(f"the block {code.hex()} ends in the middle of an instruction.")
        return tuple(instruction for _, _, instruction in decoded)
    text = _COMMENT.sub("", code if isinstance(code, str) else "\n".join(code))
    lines = (_LABEL.sub("", line).strip() for line in re.split(r"[\n;]", text))
    return tuple(parse(line) for line in lines if line and (not line.startswith(".") or line.startswith(".inst")))
