"""CATREEN (Amalou, Fromont and Puaut, 2022): three stacked LSTMs, over tokens, instructions and blocks.

The attributes of these modules name the weights in a stored model.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from firmsight.lab.timing.lstm import Stage, last_steps
from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import load_weights, stored_settings
from firmsight.timing.learned.card import read_card

_OUTPUTS = 2  # the median and the mean
_PROBE_READINGS = 4  # see instruction_loss in trainer.py
_LARGEST_LOG = 6.0


@dataclass(frozen=True)
class Batch:
    """Each level lists its distinct members once, as indices into the level before."""

    instructions: list[tuple[int, ...]]
    blocks: list[tuple[int, ...]]
    sequences: list[tuple[int, ...]]


class InstructionStage(Stage):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__(settings.embedding, settings.instruction_width)
        self.embedding = nn.Embedding(tokens, settings.embedding)
        self.embedding.requires_grad_(settings.tune_embedding)

    def embed(self, steps: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(steps)
        return vectors

    def of_each(self, instructions: list[tuple[int, ...]]) -> Tensor:
        """What `forward` gives, at a third of the cost: instructions with a common prefix share its steps.

        It is the LSTM written out. Each turn takes all the distinct prefixes of one length a token further.
        """
        input_weight, state_weight, input_bias, state_bias = self.lstm.parameters()
        gates_of_token = nn.functional.linear(self.embedding.weight, input_weight, input_bias + state_bias)
        device = gates_of_token.device
        state = gates_of_token.new_zeros(1, self.lstm.hidden_size)
        cell = torch.zeros_like(state)
        states = [state]
        rows: dict[tuple[int, ...], int] = {(): 0}  # of each prefix, in all of `states` together
        longest = max(map(len, instructions))
        for length in range(1, longest + 1):
            prefixes = dict.fromkeys(each[:length] for each in instructions if len(each) >= length)
            first_row = len(rows) - len(state)
            parents = torch.tensor([rows[prefix[:-1]] - first_row for prefix in prefixes], device=device)
            tokens = torch.tensor([prefix[-1] for prefix in prefixes], device=device)
            with self.half_precision():
                gates_of_state = nn.functional.linear(state.index_select(0, parents), state_weight)
            gates = gates_of_state + gates_of_token.index_select(0, tokens)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
            kept = forget_gate.sigmoid() * cell.index_select(0, parents)
            cell = kept + input_gate.sigmoid() * candidate.tanh()
            state = output_gate.sigmoid() * cell.tanh()
            states.append(state)
            for prefix in prefixes:
                rows[prefix] = len(rows)
        ends = torch.tensor([rows[each] for each in instructions], device=device)
        vectors: Tensor = self.norm(torch.cat(states).index_select(0, ends))
        return vectors


class SequenceStage(Stage):
    """Joins the context to the block under analysis, and gives its median and mean cycles per instruction."""

    def __init__(self, settings: Settings) -> None:
        inputs = settings.block_width + settings.history
        super().__init__(inputs, settings.sequence_width)
        widths = [settings.sequence_width + inputs] + [settings.dense_width] * settings.dense_layers
        layers = [nn.Sequential(nn.Linear(before, after), nn.ReLU()) for before, after in pairwise(widths)]
        self.dense = nn.Sequential(*layers)
        self.output = nn.Linear(settings.dense_width, _OUTPUTS)
        self.is_linear = False  # as a correction is, which may be negative

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        joined = torch.cat([self.norm(states), inputs], dim=-1)
        outputs: Tensor = self.output(self.dense(joined))
        if self.is_linear:
            return outputs
        return _positive(outputs)


class IthemalStage(Stage):
    """Ithemal (Mendis and others, 2019) has no third LSTM: one linear layer reads the block's summary."""

    def __init__(self, settings: Settings) -> None:
        nn.Module.__init__(self)
        self.output = nn.Linear(settings.block_width, _OUTPUTS)

    def states(self, inputs: Tensor) -> Tensor:
        return inputs

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        return _positive(self.output(inputs))


class Catreen(nn.Module):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.instruction = InstructionStage(tokens, settings)
        self.block = Stage(settings.instruction_width, settings.block_width)
        self.sequence: SequenceStage | IthemalStage
        if settings.sequence_width:
            self.sequence = SequenceStage(settings)
        else:
            self.sequence = IthemalStage(settings)
        self.probe = nn.Linear(settings.block_width, _PROBE_READINGS)  # for training only

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The prediction for each block of each sequence, and the probe's after each instruction of each block."""
        instructions = self.instruction.of_each(batch.instructions)
        block_states = self.block.every_step(batch.blocks, instructions)
        blocks = last_steps(block_states, batch.blocks)
        cycles = self.sequence.every_step(batch.sequences, blocks, self.settings.history)
        return cycles, self.probe(block_states)

    def examples(self) -> tuple[dict[str, Tensor], ...]:
        """What each stage takes, for the exporter to trace."""
        settings = self.settings
        lengths = torch.tensor([3, 2])
        return (
            {"steps": torch.zeros(3, 2, dtype=torch.int64), "lengths": lengths},
            {"steps": torch.zeros(3, 2, settings.instruction_width), "lengths": lengths},
            {"steps": torch.zeros(3, 2, settings.block_width + settings.history), "lengths": lengths},
        )


def load_network(folder: Path, settings: Settings) -> Catreen:
    """A stored model, to be trained on with `settings`, though with its own sizes."""
    tokens = len(read_card(folder).vocabulary)
    network = Catreen(tokens, stored_settings(folder, settings))
    load_weights(network, folder)
    return network


def _positive(outputs: Tensor) -> Tensor:
    """Through exp, so that a relative error also weighs the same at any size."""
    return torch.exp(outputs.clamp(max=_LARGEST_LOG))
