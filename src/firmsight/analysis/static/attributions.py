"""Shares out a block's predicted cycles among its instructions and its context, as Shapley values.

An instruction is taken away by deleting it. The context is taken away by putting the block in an idle loop, where it
waits for no earlier result and no branch is a surprise.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from firmsight.explain.shapley import Rows, shapley_values
from firmsight.firmware.assembly import parse
from firmsight.firmware.instruction import Block
from firmsight.timing.model import BlockSequence, SequenceTimer

_ORDERS = 16  # over all of a block's contexts
_MOST_GROUPS = 128  # a longer block is explained in runs of instructions, as the work grows with the square
_IDLE_ADDRESSES = range(0xFFFF_0000, 0xFFFF_000C, 2)
_NOP = parse("nop")
_IDLE = Block((*[_NOP] * 5, parse("b .L1")), tuple(_IDLE_ADDRESSES), _IDLE_ADDRESSES.stop)
_IDLE_TRIPS = 10


def share_out(block: Block, contexts: Sequence[tuple[Block, ...]], timer: SequenceTimer) -> NDArray[np.float64]:
    """The cycles of each instruction, then those of the context. They sum to the mean estimate over the contexts."""
    length = len(block.instructions)
    groups = np.arange(length) * min(length, _MOST_GROUPS) // length
    everything = np.ones(groups[-1] + 2, bool)
    nothing = np.zeros((2 * -(-_ORDERS // (2 * len(contexts))), len(everything)), bool)
    values = np.mean(
        [
            shapley_values(partial(_cycles, block, groups, context, timer), everything, nothing, seed)
            for seed, context in enumerate(contexts)
        ],
        axis=0,
    )
    return np.append(values[groups] / np.bincount(groups)[groups], values[-1])


def _cycles(
    block: Block, groups: NDArray[np.int64], context: tuple[Block, ...], timer: SequenceTimer, rows: Rows
) -> NDArray[np.float64]:
    """Each row says which groups of instructions stay, and last whether the context does."""
    passages = []
    for row in rows:
        kept = row[groups]
        part = Block(tuple(compress(block.instructions, kept)), tuple(compress(block.addresses, kept)), block.end)
        part = part if kept.any() else Block((_NOP,), (block.address,), block.end)
        # In a loop, the block is in its own context, and must stay the same block there.
        real = tuple(part if each is block else each for each in context)
        passages.append(BlockSequence(real if row[-1] else (_IDLE, part) * _IDLE_TRIPS + (_IDLE,), (part,)))
    cycles = np.array(timer.estimate(passages, rounded=False))
    cycles[~rows[:, :-1].any(axis=1)] -= cycles[~rows.any(axis=1)][0]  # the cost of that NOP itself
    cycles[rows.all(axis=1)] = timer.estimate([BlockSequence(context, (block,))])
    return cycles
