"""CATREEN (Amalou, Fromont and Puaut, 2022): three stacked LSTMs, over tokens, instructions and blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import load_weights, stored_settings
from firmsight.timing.learned.batches import rectangles
from firmsight.timing.learned.card import read_card
from firmsight.timing.learned.history import history

_PADDING = 1.6  # a few large rectangles train faster than many tight ones
_LARGEST_LOG = 6.0
_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_NARROWEST_FOR_BFLOAT16 = 128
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

    def half_precision(self) -> torch.autocast:
        """For training alone, where it doubles the speed."""
        pays = _HAS_BFLOAT16 and self.lstm.hidden_size >= _NARROWEST_FOR_BFLOAT16
        return torch.autocast("cpu", enabled=pays and self.training and torch.is_grad_enabled())

    def embed(self, steps: Tensor) -> Tensor:
        return steps

    def states(self, inputs: Tensor) -> Tensor:
        with self.half_precision():
            states: Tensor = self.lstm(inputs)[0]
        return states.float()

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        result: Tensor = self.norm(states)
        return result

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """The result at the end of each sequence. This is what is exported."""
        inputs = self.embed(steps)
        ends = (lengths - 1, torch.arange(lengths.shape[0]))
        return self.finish(self.states(inputs)[ends], inputs[ends])

    def every_step(self, sequences: Sequence[Sequence[int]], vectors: Tensor, depth: int = 0) -> Tensor:
        """The result after each step of each sequence, one sequence after another. `depth` is that of the history."""
        results = []
        places = []
        device = next(self.parameters()).device
        packing = (_PADDING,) if device.type == "cpu" else (_GPU_PADDING, _GPU_STEPS)
        for each in rectangles(sequences, *packing):
            inputs = nn.functional.embedding(torch.from_numpy(each.steps).to(device), vectors)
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

    def of_each(self, instructions: list[tuple[int, ...]]) -> Tensor:
        """What `forward` gives, at a third of the cost: instructions that begin alike share those steps."""
        input_weight, state_weight, *biases = self.lstm.parameters()
        gates_of_token = nn.functional.linear(self.embedding.weight, input_weight, biases[0] + biases[1])
        state = cell = gates_of_token.new_zeros(1, self.lstm.hidden_size)
        states = [state]
        rows: dict[tuple[int, ...], int] = {(): 0}
        for length in range(1, max(map(len, instructions)) + 1):
            beginnings = list(dict.fromkeys(each[:length] for each in instructions if len(each) >= length))
            first_row = len(rows) - len(state)
            steps = [(rows[each[:-1]] - first_row, each[-1]) for each in beginnings]
            before, tokens = torch.tensor(steps, device=state.device).T
            with self.half_precision():
                gates = nn.functional.linear(state.index_select(0, before), state_weight)
            enter, keep, new, show = (gates + gates_of_token.index_select(0, tokens)).chunk(4, dim=1)
            cell = keep.sigmoid() * cell.index_select(0, before) + enter.sigmoid() * new.tanh()
            state = show.sigmoid() * cell.tanh()
            states.append(state)
            rows |= {each: row for row, each in enumerate(beginnings, len(rows))}
        ends = torch.tensor([rows[each] for each in instructions], device=state.device)
        vectors: Tensor = self.norm(torch.cat(states).index_select(0, ends))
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
        blocks = self.block.every_step(batch.blocks, self.instruction.of_each(batch.instructions))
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
