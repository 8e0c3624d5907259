"""Runs a model of rich tokens and arrivals, such as `learned`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block, Instruction
from firmsight.native import with_room
from firmsight.timing.learned.branch_history import FEATURES, NO_BRANCH, BranchHistory
from firmsight.timing.learned.network import MEAN, MEDIAN, Network
from firmsight.timing.learned.stages import Vectors
from firmsight.timing.learned.transformer_tokens import rich_tokens
from firmsight.timing.learned.windows import NO_BLOCK, WindowMemo, distinct_rows, window_hashes
from firmsight.timing.model import BlockSequence

BELOW, ABOVE = 2, 3  # the outputs after MEDIAN and MEAN: how far the interval reaches, before scaling

Pair = tuple[Block | None, Block]  # a block, after the one before it
_WINDOWS_AT_ONCE = 256  # so that their vectors stay in the processor's cache


class TransformerNetwork(Network):
    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        outputs, owners = self.outputs(passages)
        cycles = outputs[:, MEDIAN]
        totals: list[float] = np.bincount(owners, cycles.round() if rounded else cycles, len(passages)).tolist()
        return totals

    def intervals(self, passages: Sequence[BlockSequence]) -> list[tuple[float, ...]]:
        outputs, owners = self.outputs(passages)
        low, high = interval(outputs, self.card.interval_scale or 0)
        # The network is as sure of a strange instruction as of any, so each adds a cycle both ways.
        count_strange = cache(lambda block: sum(not self.knows(each) for each in block.instructions))
        strange = [count_strange(block) for each in passages for block in each.body]
        columns = outputs[:, MEDIAN].round(), (low - strange).clip(min=0), high + strange
        return list(zip(*(np.bincount(owners, each, len(passages)).tolist() for each in columns), strict=True))

    def path_timer(self) -> "_Path":
        return _Path(self)

    def knows(self, instruction: Instruction) -> bool:
        return instruction.operation in self.card.data.get("operations", self._vocabulary)

    def encode(self, pairs: Sequence[Pair]) -> Vectors:
        blocks = [rich_tokens(*pair) for pair in pairs]
        distinct = list(dict.fromkeys(chain.from_iterable(blocks)))
        rows = self._instructions.rows(list(map(self._vocabulary.numbers, distinct)))
        row_of = dict(zip(distinct, rows, strict=True))
        block_rows = self._blocks.rows([tuple(row_of[each] for each in block) for block in blocks])
        return self._blocks.vectors[block_rows]

    def sum_up(self, vectors: Vectors, windows: NDArray[np.intp], arrivals: NDArray[np.int16]) -> Vectors:
        """The outputs for the last block of each window, which is a row of indices into `vectors`."""
        outputs = np.empty((len(windows), self._sequence.width), np.float32)

        def fill(start: int) -> None:
            part = slice(start, start + _WINDOWS_AT_ONCE)
            steps = np.concatenate([vectors[windows[part].T], FEATURES[arrivals[part].T, : self.card.history]], axis=-1)
            outputs[part] = self._sequence.call(steps=steps)

        with ThreadPoolExecutor(os.cpu_count()) as pool:  # ONNX Runtime's own threads gain little on so small a network
            list(pool.map(fill, range(0, len(windows), _WINDOWS_AT_ONCE)))
        return outputs.clip(min=0)

    def outputs(self, passages: Sequence[BlockSequence]) -> tuple[Vectors, NDArray[np.intp]]:
        """For each block of each body, with the number of its passage."""
        rows: dict[Block, int] = {}
        steps = (block for each in passages for block in (*each.context, *each.body))
        path = np.fromiter((rows.setdefault(block, len(rows)) for block in steps), np.int32)
        contexts = np.array([len(each.context) for each in passages], np.intp)
        lengths = contexts + np.array([len(each.body) for each in passages], np.intp)
        owners = np.repeat(np.arange(len(passages)), lengths)
        places = np.arange(len(path)) - (np.cumsum(lengths) - lengths)[owners]  # each within its passage
        ends = np.flatnonzero(places >= contexts[owners])
        arrivals = BranchHistory().within(list(rows), path, places == 0)
        return Predictor(self).predict(list(rows), path, arrivals, ends, places[ends]), owners[ends]


def interval(outputs: Vectors, scale: float) -> tuple[Vectors, Vectors]:
    """In whole cycles."""
    low, high = outputs[:, MEDIAN] - scale * outputs[:, BELOW], outputs[:, MEDIAN] + scale * outputs[:, ABOVE]
    return low.clip(min=0).round(), high.round()


class Predictor:
    """Predicts for the blocks of one table, which may grow. It encodes each pair of them once."""

    def __init__(self, network: TransformerNetwork) -> None:
        self._network = network
        self._rows: dict[tuple[int, int], int] = {(NO_BLOCK, NO_BLOCK): 0}
        self._vectors = with_room(network.encode([]), 1)  # row 0 stays empty

    def predict(
        self,
        table: Sequence[Block],
        path: NDArray[np.int32],
        arrivals: NDArray[np.int16],
        ends: NDArray[np.intp],
        visible: NDArray[np.intp] | None = None,
    ) -> Vectors:
        """For these steps of the path. Each may look back no further than `visible` steps."""
        back = np.arange(self._network.card.context + 1, -1, -1)  # one more, to pair with the first
        places = (ends[:, None] - back).clip(min=0)
        is_hidden = back > (ends if visible is None else visible)[:, None]
        blocks = np.where(is_hidden, NO_BLOCK, path[places])
        arrived = np.where(is_hidden, NO_BRANCH, arrivals[places])[:, 1:]
        firsts, groups = distinct_rows(np.hstack([blocks, arrived]))
        rows = self._rows_of(table, blocks[firsts, :-1], blocks[firsts, 1:])
        return self._network.sum_up(self._vectors, rows, arrived[firsts])[groups]

    def _rows_of(
        self, table: Sequence[Block], before: NDArray[np.int32], blocks: NDArray[np.int32]
    ) -> NDArray[np.intp]:
        keys = before.astype(np.int64) << 32 | blocks - NO_BLOCK
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        pairs = zip(before.flat[firsts].tolist(), blocks.flat[firsts].tolist(), strict=True)
        known = len(self._rows)
        rows = np.array([self._rows.setdefault(pair, len(self._rows)) for pair in pairs], np.intp)
        new = [
            (None if one == NO_BLOCK else table[one], table[other]) for one, other in islice(self._rows, known, None)
        ]
        self._vectors = with_room(self._vectors, len(self._rows))
        self._vectors[known : len(self._rows)] = self._network.encode(new)
        return rows[groups].reshape(blocks.shape)


class _Path:
    """A PathTimer."""

    def __init__(self, network: TransformerNetwork) -> None:
        self._predictor, self._memo, self._arrivals = Predictor(network), WindowMemo(), BranchHistory()
        self._last_blocks = np.full(network.card.context + 1, NO_BLOCK, np.int32)
        self._last_arrivals = np.full(network.card.context + 1, NO_BRANCH, np.int16)

    def price(self, table: Sequence[Block], blocks: NDArray[np.int32]) -> NDArray[np.float32]:
        path, context = np.concatenate([self._last_blocks, blocks]), len(self._last_blocks)
        arrivals = np.concatenate([self._last_arrivals, self._arrivals.along(table, blocks)])
        self._last_blocks, self._last_arrivals = path[len(blocks) :], arrivals[len(blocks) :]
        hashes = window_hashes(path.astype(np.int64) * len(FEATURES) + arrivals, context)
        return self._memo.values(
            hashes, lambda at: self._predictor.predict(table, path, arrivals, at + context)[:, MEAN]
        )
