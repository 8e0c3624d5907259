"""Runs a CATREEN model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block, Instruction
from firmsight.native import with_room
from firmsight.timing.learned.card import Card
from firmsight.timing.learned.network import MEAN, MEDIAN, Network
from firmsight.timing.learned.stages import Vectors
from firmsight.timing.learned.tokens import tokens_of
from firmsight.timing.learned.windows import NO_BLOCK, WindowMemo, window_hashes
from firmsight.timing.model import BlockSequence


class CatreenNetwork(Network):
    def __init__(self, name: str, folder: Path, card: Card) -> None:
        super().__init__(name, folder, card)
        self._instruction_rows: dict[Instruction, int] = {}

    def encode(self, blocks: Sequence[Sequence[Instruction]]) -> Vectors:
        known = self._instruction_rows
        new = list(dict.fromkeys(each for block in blocks for each in block if each not in known))
        known.update(zip(new, self._instructions.rows([self.token_numbers(each) for each in new]), strict=True))
        rows = self._blocks.rows([tuple(known[each] for each in block) for block in blocks])
        return self._blocks.vectors[rows]

    def cycles_per_instruction(self, sequences: Sequence[Sequence[int]], blocks: Vectors) -> Vectors:
        """For the last block of each sequence of indices into `blocks`: a column for MEDIAN, and one for MEAN."""
        return self._sequence.run(sequences, blocks, self.card.history)

    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        rows: dict[Block, int] = {}
        sequences: dict[tuple[int, ...], int] = {}
        owners, numbers, sizes = [], [], []
        for owner, passage in enumerate(passages):
            path = tuple(rows.setdefault(block, len(rows)) for block in (*passage.context, *passage.body))
            for end, block in enumerate(passage.body, len(passage.context) + 1):
                owners.append(owner)
                numbers.append(sequences.setdefault(path[max(0, end - 1 - self.card.context) : end], len(sequences)))
                sizes.append(len(block.instructions))
        vectors = self.encode([block.instructions for block in rows])
        cycles = self.cycles_per_instruction(list(sequences), vectors)[numbers, MEDIAN] * sizes
        totals = np.bincount(np.array(owners, np.intp), cycles, len(passages))
        return [float(round(total) if rounded else total) for total in totals]

    def path_timer(self) -> "_Path":
        return _Path(self)

    def knows(self, instruction: Instruction) -> bool:
        return instruction.operation in self._vocabulary

    def token_numbers(self, instruction: Instruction) -> tuple[int, ...]:
        operation, *rest = tokens_of(instruction)
        if operation not in self._vocabulary:
            operation = self._vocabulary.stand_in(instruction)
        return self._vocabulary.numbers([operation, *rest])


class _Path:
    """A PathTimer."""

    def __init__(self, network: CatreenNetwork) -> None:
        self._network, self._memo = network, WindowMemo()
        self._context = np.full(network.card.context, NO_BLOCK, np.int32)
        self._known = 0
        self._vectors = network.encode([])  # by block

    def price(self, table: Sequence[Block], blocks: NDArray[np.int32]) -> NDArray[np.float32]:
        new = [each.instructions for each in table[self._known :]]
        self._vectors = with_room(self._vectors, len(table))
        self._vectors[self._known : len(table)] = self._network.encode(new)
        path, context = np.concatenate([self._context, blocks]), len(self._context)
        self._context, self._known = path[len(blocks) :], len(table)

        def predict(starts: NDArray[np.int64]) -> NDArray[np.float32]:
            windows = path[starts[:, None] + np.arange(context + 1)].tolist()
            sequences = [[block for block in window if block != NO_BLOCK] for window in windows]
            sizes = np.array([len(table[window[-1]].instructions) for window in windows], np.float32)
            return self._network.cycles_per_instruction(sequences, self._vectors)[:, MEAN] * sizes

        return self._memo.values(window_hashes(path, context), predict)
