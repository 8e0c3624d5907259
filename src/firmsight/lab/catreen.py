"""CATREEN (Amalou, Fromont and Puaut, 2022): three stacked LSTMs, over tokens, instructions and blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from firmsight.lab.settings import Settings
from firmsight.lab.stored_networks import load_weights, stored_settings
from firmsight.timing.learned.batches import rectangles
from firmsight.timing.learned.card import read_card
from firmsight.timing.learned.history import history

_PADDING = 1.6  # a few large rectangles train faster than many tight ones
_LARGEST_LOG = 6.0
_GPU_PADDING, _GPU_STEPS = 12.0, 1 << 20  # there, each rectangle costs more than its padding does


@dataclass(frozen=True)
class Batch:
    """Each level lists its distinct members once, as indices into the level before."""

    instructions: list[tuple[int, ...]]
    blocks: list[tuple[int, ...]]
    sequences: list[tuple[int, ...]]


class Stage(nn.Module):
    """One LSTM. It reads sequences, one in each column, and sums each up in a vector."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width)
        self.norm = nn.LayerNorm(width)  # an LSTM's output is faint, and more layers stand on it
        with torch.no_grad():  # start by remembering: open the forget gate
            self.lstm.get_parameter("bias_ih_l0")[width : 2 * width] += 1

    def embed(self, steps: Tensor) -> Tensor:
        return steps

    def states(self, inputs: Tensor) -> Tensor:
        states: Tensor = self.lstm(inputs)[0]
        return states

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        result: Tensor = self.norm(states)
        return result

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """The result at the end of each sequence. This is what is exported."""
        inputs, ends = self.embed(steps), (lengths - 1, torch.arange(lengths.shape[0]))
        return self.finish(self.states(inputs)[ends], inputs[ends])

    def every_step(self, sequences: Sequence[Sequence[int]], vectors: Tensor | None, depth: int = 0) -> Tensor:
        """The result after each step of each sequence, one sequence after another. `depth` is that of the history."""
        results, places, device = [], [], next(self.parameters()).device
        packing = (_PADDING,) if device.type == "cpu" else (_GPU_PADDING, _GPU_STEPS)
        for each in rectangles(sequences, *packing):
            steps = torch.from_numpy(each.steps).to(device)
            inputs = self.embed(steps if vectors is None else nn.functional.embedding(steps, vectors))
            if depth:
                inputs = torch.cat([inputs, torch.from_numpy(history(each.steps, depth)).to(device)], dim=-1)
            results.append(self.finish(self.states(inputs), inputs).flatten(0, 1))
            places.append(each.places)
        # Padding repeats a sequence's last place, so keep the first row that has each.
        is_new = np.concatenate([np.diff(each, axis=0, prepend=-1).ravel() != 0 for each in places])
        rows = np.flatnonzero(is_new)[np.argsort(np.concatenate([each.ravel() for each in places])[is_new])]
        return torch.cat(results).index_select(0, torch.from_numpy(rows).to(device))


class InstructionStage(Stage):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__(settings.embedding, settings.instruction_width)
        self.embedding = nn.Embedding(tokens, settings.embedding).requires_grad_(settings.tune_embedding)

    def embed(self, steps: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(steps)
        return vectors


class SequenceStage(Stage):
    """Joins the context to the block under analysis, and gives its median and mean cycles per instruction."""

    def __init__(self, settings: Settings) -> None:
        inputs = settings.block_width + settings.history
        super().__init__(inputs, settings.sequence_width)
        widths = [settings.sequence_width + inputs, *[settings.dense_width] * settings.dense_layers]
        self.dense = nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in pairwise(widths)))
        self.output = nn.Linear(settings.dense_width, 2)
        self.is_linear = False  # as a correction is, which may be negative

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        joined = torch.cat([self.norm(states), inputs], dim=-1)
        outputs: Tensor = self.output(self.dense(joined))
        # Through exp, so that a prediction is positive and a relative error weighs the same at any size.
        return outputs if self.is_linear else torch.exp(outputs.clamp(max=_LARGEST_LOG))


class IthemalStage(Stage):
    """Ithemal (Mendis and others, 2019) has no third LSTM: one linear layer reads the block's summary."""

    def __init__(self, settings: Settings) -> None:
        nn.Module.__init__(self)
        self.output = nn.Linear(settings.block_width, 2)

    def states(self, inputs: Tensor) -> Tensor:
        return inputs

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        return torch.exp(self.output(inputs).clamp(max=_LARGEST_LOG))


class Catreen(nn.Module):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.instruction = InstructionStage(tokens, settings)
        self.block = Stage(settings.instruction_width, settings.block_width)
        self.sequence = SequenceStage(settings) if settings.sequence_width else IthemalStage(settings)
        self.probe = nn.Linear(settings.block_width, 4)  # for training only: see losses.instruction_loss

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The prediction for each block of each sequence, and the probe's after each instruction of each block."""
        instructions = last_steps(self.instruction.every_step(batch.instructions, None), batch.instructions)
        blocks = self.block.every_step(batch.blocks, instructions)
        cycles = self.sequence.every_step(batch.sequences, last_steps(blocks, batch.blocks), self.settings.history)
        return cycles, self.probe(blocks)

    def examples(self) -> tuple[dict[str, Tensor], ...]:
        """What each stage takes."""
        settings = self.settings
        steps = (
            torch.zeros(3, 2, dtype=torch.int64),
            torch.zeros(3, 2, settings.instruction_width),
            torch.zeros(3, 2, settings.block_width + settings.history),
        )
        return tuple({"steps": each, "lengths": torch.tensor([3, 2])} for each in steps)


def last_steps(results: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
    return results.index_select(0, torch.tensor(list(map(len, sequences)), device=results.device).cumsum(0) - 1)


def load_network(folder: Path, settings: Settings) -> Catreen:
    """A stored model, to be trained on with `settings`, though with its own sizes."""
    network = Catreen(len(read_card(folder).vocabulary), stored_settings(folder, settings))
    load_weights(network, folder)
    return network
