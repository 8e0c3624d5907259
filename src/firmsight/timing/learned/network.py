"""What all learned models do alike. Each has three stages: for an instruction, a block, and the blocks before it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block, Instruction
from firmsight.firmware.isa import Kind
from firmsight.timing.learned.card import STAGES, Card
from firmsight.timing.learned.run import LearnedRun, PathTimer
from firmsight.timing.learned.stages import Encodings, Stage
from firmsight.timing.learned.tokens import Vocabulary
from firmsight.timing.model import BlockSequence, RunTimer

MEDIAN, MEAN = 0, 1  # the first two outputs: the paper's label, and the one that adds up over a run


class Network(ABC):
    """A PassageTimer, and the maker of a RunTimer."""

    def __init__(self, name: str, folder: Path, card: Card) -> None:
        self.name, self.folder, self.card = name, folder, card
        self.stages = [Stage(folder / f"{stage}.onnx") for stage in STAGES]
        instruction, block, self._sequence = self.stages
        if (block.input_width, self._sequence.input_width) != (instruction.width, block.width + card.history):
            raise FirmsightError(f"{folder} holds parts of different models. Train or copy the model again.")
        self._vocabulary = Vocabulary(card.vocabulary)
        self._instructions = Encodings(instruction)
        self._blocks = Encodings(block, self._instructions)

    @abstractmethod
    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]: ...

    @abstractmethod
    def path_timer(self) -> PathTimer: ...

    @abstractmethod
    def knows(self, instruction: Instruction) -> bool: ...

    def run_timer(self, firmware: Firmware) -> RunTimer:
        return LearnedRun(self.path_timer(), firmware, self.card.hazard_cycles)

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        found = []
        met = {each for block in blocks for each in block.instructions if each.kind is not Kind.UNKNOWN}
        if board.name != self.card.board and board.learned_model != self.folder:
            found.append(f"The model {self.name} was trained for {self.card.board}, and knows nothing of {board.name}.")
        names = ", ".join(sorted({each.operation for each in met if not self.knows(each)}))
        if names and not self.card.is_correction:  # under a correction, the pipeline model does know them
            found.append(
                f"The model {self.name} was never trained on {names}. It takes each for a similar instruction."
            )
        return found
