"""Picks the timing model that the user named, or the one that suits the board."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from firmsight.boards.board import Board
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Kind
from firmsight.timing.learned.card import model_folder, read_card
from firmsight.timing.model import BlockSequence, SequenceTimer
from firmsight.timing.pipeline.sequences import PipelineSequenceTimer

if TYPE_CHECKING:
    from firmsight.timing.learned.network import Network

PIPELINE = "pipeline"
Model = str | PathLike[str]

_MOST_NAMED = 5


def model_for_runs(model: Model | None, board: Board) -> Model:
    """Also for code that is not run: no shipped network is as near to silicon there as the pipeline model."""
    return model or board.learned_model or PIPELINE


def load_network(model: Model, board: Board) -> "Network | None":
    """The learned model of this name or in this folder; None for the pipeline model."""
    if model == PIPELINE:
        return None
    from firmsight.timing.learned.catreen import CatreenNetwork  # ONNX Runtime is slow to import
    from firmsight.timing.learned.transformer import TransformerNetwork

    card = read_card(folder := model_folder(model, board.core))
    return (CatreenNetwork if card.interval_scale is None else TransformerNetwork)(str(model), folder, card)


def model_name(network: "Network | None", board: Board) -> str:
    """A board's own model goes by the board's name."""
    if network is None:
        return PIPELINE
    return board.name if network.folder == board.learned_model else network.name


def sequence_timer(model: Model, board: Board) -> SequenceTimer:
    network = load_network(model, board)
    if network and network.card.is_correction:
        return _CorrectedPassages(PipelineSequenceTimer(board), network)
    return network or PipelineSequenceTimer(board)


@dataclass(frozen=True)
class _CorrectedPassages:
    pipeline: SequenceTimer
    correction: SequenceTimer

    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        """Never rounded, since a correction is a fraction of a cycle."""
        parts = zip(self.pipeline.estimate(passages), self.correction.estimate(passages, rounded=False), strict=True)
        return [max(cycles + change, 0) for cycles, change in parts]

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        return self.correction.warnings(board, blocks)


def unknown_instruction_warnings(blocks: Iterable[Block]) -> list[str]:
    unknown = sorted({each.text for block in blocks for each in block.instructions if each.kind is Kind.UNKNOWN})
    more = f" and {len(unknown) - _MOST_NAMED} more" if len(unknown) > _MOST_NAMED else ""
    return (
        [f"Unknown instruction, so its time is a guess: {'; '.join(unknown[:_MOST_NAMED])}{more}."] if unknown else []
    )
