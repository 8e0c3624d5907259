"""Runs a CATREEN model. Each distinct instruction and block is encoded once, however often it recurs."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.boards.cores import Core
from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.instruction import Block, Instruction
from firmsight.firmware.isa import Kind
from firmsight.native import with_room
from firmsight.timing.learned.batches import rectangles
from firmsight.timing.learned.card import STAGES, model_folder, read_card
from firmsight.timing.learned.history import history
from firmsight.timing.learned.tokens import Vocabulary, tokens_of
from firmsight.timing.model import Passage

MEDIAN, MEAN = 0, 1  # the two outputs: the paper's label, and the one that adds up over a run

Vectors = NDArray[np.float32]
_MOST_STAGE_BYTES = 256 << 20
_PADDING = 1.25


class _Stage:
    """One LSTM: from sequences of the stage before to one vector each."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # three sessions share the cores
        options.log_severity_level = 4
        content = read_file(path, _MOST_STAGE_BYTES)
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error
        self.input_width: int = self._session.get_inputs()[0].shape[-1]
        self.width: int = self._session.get_outputs()[0].shape[1]

    def run(self, sequences: Sequence[Sequence[int]], vectors: Vectors | None, depth: int = 0) -> Vectors:
        """`depth` is that of the history."""
        result = np.empty((len(sequences), self.width), np.float32)
        for each in rectangles(sequences, _PADDING):
            steps: NDArray[np.generic] = each.steps if vectors is None else vectors[each.steps]
            if depth:
                steps = np.concatenate([steps, history(each.steps, depth)], axis=-1)
            result[each.members] = self._session.run(None, {"steps": steps, "lengths": each.lengths})[0]
        return result


class _Encodings:
    """The vectors of all sequences seen so far."""

    def __init__(self, stage: _Stage, inputs: Callable[[], Vectors | None]) -> None:
        self.vectors: Vectors = np.zeros((0, stage.width), np.float32)
        self._stage = stage
        self._inputs = inputs
        self._rows: dict[tuple[int, ...], int] = {}

    def rows(self, sequences: Sequence[tuple[int, ...]]) -> list[int]:
        first = len(self._rows)
        new = [sequence for sequence in dict.fromkeys(sequences) if sequence not in self._rows]
        self._rows.update((sequence, row) for row, sequence in enumerate(new, first))
        self.vectors = with_room(self.vectors, len(self._rows))
        self.vectors[first : len(self._rows)] = self._stage.run(new, self._inputs())
        return [self._rows[sequence] for sequence in sequences]


class Network:
    """A PassageTimer, and the engine of a LearnedRun."""

    def __init__(self, model: str | PathLike[str], core: Core) -> None:
        self.name, self.folder = str(model), model_folder(model, core)
        folder = self.folder
        self.card = read_card(folder)
        self._vocabulary = Vocabulary(self.card.vocabulary)
        self.stages = [_Stage(folder / f"{stage}.onnx") for stage in STAGES]
        instruction, block, self._sequence = self.stages
        if (block.input_width, self._sequence.input_width) != (instruction.width, block.width + self.card.history):
            raise FirmsightError(f"{folder} holds parts of different models. Train or copy the model again.")
        self._instructions = _Encodings(instruction, lambda: None)
        self._blocks = _Encodings(block, lambda: self._instructions.vectors)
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

    def estimate(self, passages: Sequence[Passage], rounded: bool = True) -> list[float]:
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

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        found = []
        operations = {
            each.operation for block in blocks for each in block.instructions if each.kind is not Kind.UNKNOWN
        }
        if board.name != self.card.board and board.learned_model != self.folder:
            found.append(f"The model {self.name} was trained for {self.card.board}, and knows nothing of {board.name}.")
        names = ", ".join(sorted(name for name in operations if name not in self._vocabulary))
        if names and not self.card.is_correction:  # under a correction, the pipeline model does know them
            found.append(
                f"The model {self.name} was never trained on {names}. It takes each for a similar instruction."
            )
        return found

    def token_numbers(self, instruction: Instruction) -> tuple[int, ...]:
        operation, *rest = tokens_of(instruction)
        if operation not in self._vocabulary:
            operation = self._vocabulary.stand_in(instruction)
        return self._vocabulary.numbers([operation, *rest])
