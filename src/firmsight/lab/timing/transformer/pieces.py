"""Cuts a dataset's stretches into short pieces of numbers, which the network trains on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block
from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.lab.timing.excerpts import LEAD_IN
from firmsight.timing.learned.branch_history import FEATURES, NO_BRANCH, BranchHistory
from firmsight.timing.learned.tokens import UNKNOWN, Tokens, Vocabulary
from firmsight.timing.learned.transformer_tokens import rich_tokens
from firmsight.timing.learned.windows import NO_BLOCK, window_hashes

BODY = 24  # the blocks of a piece that are scored; its context comes before them
_NOVEL_CONTEXT = 6
_RAREST_TOKEN = 10  # in distinct instructions
_SHORT_SIGHTED_EVERY = 4

PIECE_STEP = np.dtype([("block", "i4"), ("arrival", "i2"), ("cycles", "i2"), ("weight", "f4")])


@dataclass(frozen=True)
class Pieces:
    instructions: list[Tokens]
    blocks: list[NDArray[np.int32]]  # as places in `instructions`. Each is read after a certain other.
    instruction_cycles: list[list[float]]  # for each of `blocks`
    steps: NDArray[np.void]  # a row of PIECE_STEP for each piece

    def vocabulary(self) -> Vocabulary:
        counts = Counter(token for each in self.instructions for token in each)
        return Vocabulary([UNKNOWN, *sorted(token for token, count in counts.items() if count >= _RAREST_TOKEN)])


def cut_into_pieces(programs: Sequence[ProgramSamples], context: int) -> Pieces:
    instructions: dict[Tokens, int] = {}
    blocks: list[NDArray[np.int32]] = []
    parts, instruction_cycles = [], []
    for program in (each for each in programs if each.stretches):
        table = program.placed_blocks()
        steps = _pieces_of(program, table, context)
        pairs = np.stack([steps["block"][:, :-1], steps["block"][:, 1:]], -1)
        is_block = steps["block"][:, 1:] >= 0
        distinct, groups = np.unique(pairs[is_block].view(np.int64), return_inverse=True)
        steps = steps[:, 1:]
        steps["block"][is_block] = len(blocks) + groups.ravel()
        for before, block in distinct.view(np.int32).reshape(-1, 2).tolist():
            tokens = rich_tokens(None if before == NO_BLOCK else table[before], table[block])
            blocks.append(np.array([instructions.setdefault(each, len(instructions)) for each in tokens], np.int32))
            instruction_cycles.append(program.instruction_cycles[block])
        parts.append(steps)
    return Pieces(list(instructions), blocks, instruction_cycles, np.concatenate(parts))


def _pieces_of(program: ProgramSamples, table: list[Block], context: int) -> NDArray[np.void]:
    """Each has one step more, before its context. All executions of one short sequence share a weight of 1."""
    run = np.zeros(sum(map(len, program.stretches)), PIECE_STEP)
    run["block"], run["arrival"] = np.concatenate(program.stretches), np.concatenate(program.stretch_arrivals)
    run["cycles"] = np.concatenate(program.stretch_cycles).clip(max=np.iinfo(np.int16).max)
    places = np.concatenate([np.arange(len(each)) for each in program.stretches])
    scored = np.flatnonzero(places >= LEAD_IN)
    hashes = window_hashes(run["block"].astype(np.int64) * len(FEATURES) + run["arrival"], _NOVEL_CONTEXT)
    _, groups, counts = np.unique(hashes[scored - _NOVEL_CONTEXT], return_inverse=True, return_counts=True)
    run["weight"][scored] = 1 / counts[groups]
    starts = scored[(places[scored] - LEAD_IN) % BODY == 0]
    # The last piece of a stretch may run on into the lead-in of the next, which weighs nothing.
    pieces: NDArray[np.void] = np.pad(run, (0, BODY))[starts[:, None] + np.arange(-context - 1, BODY)]
    _hide_history(pieces[1::_SHORT_SIGHTED_EVERY], table, context + 1)
    return pieces


def _hide_history(pieces: NDArray[np.void], table: list[Block], lead_in: int) -> None:
    """Teach it the view that it has without a run, where nothing is known of what came before a passage."""
    is_first = np.broadcast_to(np.arange(pieces.shape[1]) == lead_in, pieces.shape).ravel()
    arrivals = BranchHistory().within(table, pieces["block"].ravel(), is_first)
    pieces["arrival"] = arrivals.reshape(pieces.shape)
    pieces["block"][:, :lead_in], pieces["arrival"][:, :lead_in] = NO_BLOCK, NO_BRANCH
