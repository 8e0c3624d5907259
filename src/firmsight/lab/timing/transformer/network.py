"""Dense layers for an instruction, an LSTM for a block, and a Transformer-XL (Dai and others, 2019) over blocks."""

from itertools import accumulate, chain

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from firmsight.lab.timing.catreen.network import Stage, last_steps
from firmsight.lab.timing.settings import Settings
from firmsight.timing.learned.branch_history import FEATURES

_TOTALS = 4  # a block's time depends on how the pipeline stood, such as whether its first instruction can pair
_HEADS = 4
_LARGEST_GAP = 4.0


class InstructionStage(nn.Module):
    """Rich tokens name their own roles, so their sum loses little, and costs a tenth of an LSTM."""

    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, settings.embedding)
        nn.init.normal_(self.embedding.weight, std=0.3)
        width = settings.instruction_width
        self.dense = nn.Sequential(nn.ReLU(), nn.Linear(settings.embedding, width), nn.LayerNorm(width))

    def of_each(self, instructions: list[tuple[int, ...]]) -> Tensor:
        weight = self.embedding.weight
        tokens = torch.tensor(list(chain.from_iterable(instructions)), device=weight.device)
        starts = torch.tensor([0, *accumulate(map(len, instructions[:-1]))], device=weight.device)
        vectors: Tensor = self.dense(nn.functional.embedding_bag(tokens, weight, starts, mode="sum"))
        return vectors

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """The same for padded columns. This is what is exported."""
        is_token = torch.arange(steps.shape[0])[:, None] < lengths
        vectors: Tensor = self.dense((self.embedding(steps) * is_token[..., None]).sum(0))
        return vectors


class BlockStage(Stage):
    """Beside its summary, it adds up a cost for each instruction, which an LSTM alone does badly on long blocks."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.instruction_width, settings.block_width)
        self.costs = nn.Sequential(nn.Linear(settings.block_width, 64), nn.ReLU(), nn.Linear(64, _TOTALS))

    def states(self, inputs: Tensor) -> Tensor:
        states = self.norm(super().states(inputs))
        return torch.cat([states, softplus(self.costs(states)).cumsum(0)], dim=-1)

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        return states


class TransformerLayer(nn.Module):
    """Each step attends to itself and to a memory of the `span` before it, by content and by relative position.

    The first `span` steps are only memory, so it gives that many fewer.
    """

    def __init__(self, width: int, span: int) -> None:
        super().__init__()
        self.span, self.head_shape = span, (_HEADS, width // _HEADS)
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.joined = (nn.Linear(width, width) for _ in range(4))
        self.positions = nn.Parameter(torch.randn(span + 1, 1, 1, *self.head_shape))
        self.content_bias, self.position_bias = (nn.Parameter(torch.randn(self.head_shape) / 10) for _ in range(2))
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, steps: Tensor) -> Tensor:
        normal = self.norm(steps)
        query = self._by_head(self.query(normal[self.span :]))
        keys, values = (self._by_distance(self._by_head(layer(normal))) for layer in (self.key, self.value))
        scores = (query + self.content_bias) * keys + (query + self.position_bias) * self.positions
        weights = (scores.sum(-1, keepdim=True) / self.head_shape[1] ** 0.5).softmax(0)
        steps = steps[self.span :] + self.joined((weights * values).sum(0).flatten(2))
        result: Tensor = steps + self.dense(steps)
        return result

    def _by_head(self, steps: Tensor) -> Tensor:
        return steps.reshape(steps.shape[0], -1, *self.head_shape)

    def _by_distance(self, steps: Tensor) -> Tensor:
        return torch.stack([steps[first : first - self.span or None] for first in range(self.span + 1)])


class WindowLstm(nn.Module):
    """Stands in for the Transformer, over the same blocks, to measure what that adds."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.context, self.lstm = context, nn.LSTM(width, width)

    def forward(self, steps: Tensor) -> Tensor:
        windows = torch.stack([steps[first : first - self.context or None] for first in range(self.context + 1)])
        last: Tensor = self.lstm(windows.flatten(1, 2))[0][-1]
        return steps[self.context :] + last.reshape(windows.shape[1:])


class SequenceStage(nn.Module):
    """From blocks and their arrivals to cycles: the median, the mean, and how far the interval reaches each way."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.sequence_width
        self.context = settings.context
        self.block_width = settings.block_width
        self.loudness = 4.0 * settings.sees_arrivals  # so that they are heard beside a block's many features
        self.entry = nn.Linear(settings.block_width + 2 * _TOTALS + FEATURES.shape[1], width)
        layers = [TransformerLayer(width, settings.span) for _ in range(settings.layers)]
        self.layers = nn.Sequential(*layers) if settings.transformer else WindowLstm(width, self.context)
        self.dense = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, settings.dense_width), nn.ReLU())
        self.choice = nn.Linear(settings.dense_width, 2 * _TOTALS)
        self.output = nn.Linear(settings.dense_width, 4)

    def every_step(self, steps: Tensor) -> Tensor:
        """For all but the first `context` steps."""
        summary, totals, arrival = torch.split(steps, [self.block_width, _TOTALS, FEATURES.shape[1]], dim=-1)
        gaps = (totals - totals.mean(-1, keepdim=True)).clamp(-_LARGEST_GAP, _LARGEST_GAP)
        inputs = torch.cat([summary, (1 + totals).log(), gaps, self.loudness * arrival], -1)
        hidden = self.dense(self.layers(self.entry(inputs)))
        totals, outputs = totals[self.context :], self.output(hidden)
        chosen = [(each.softmax(-1) * totals).sum(-1, keepdim=True) for each in self.choice(hidden).split(_TOTALS, -1)]
        reach = softplus(outputs[..., 2:]) * (1 + chosen[0].detach()).sqrt()
        return torch.cat([torch.cat(chosen, -1) + outputs[..., :2], reach], dim=-1)

    def forward(self, steps: Tensor) -> Tensor:
        """For the last step of each window. This is what is exported."""
        return self.every_step(steps)[0]


class RichModel(nn.Module):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.instruction = InstructionStage(tokens, settings)
        self.block = BlockStage(settings)
        self.sequence = SequenceStage(settings)

    def forward(
        self, instructions: list[tuple[int, ...]], blocks: list[list[int]], rows: Tensor, arrivals: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs, and the totals after each instruction of each block.

        `rows` has a path in each column, as places in `blocks`; -1 is for no block.
        """
        states = self.block.every_step(blocks, self.instruction.of_each(instructions))
        steps = nn.functional.embedding(rows + 1, nn.functional.pad(last_steps(states, blocks), (0, 0, 1, 0)))
        return self.sequence.every_step(torch.cat([steps, arrivals], dim=-1)), states[:, -_TOTALS:]

    def examples(self) -> tuple[dict[str, Tensor], ...]:
        """What each stage takes."""
        settings, lengths = self.settings, torch.tensor([3, 2])
        return (
            {"steps": torch.zeros(3, 2, dtype=torch.int64), "lengths": lengths},
            {"steps": torch.zeros(3, 2, settings.instruction_width), "lengths": lengths},
            {"steps": torch.zeros(settings.context + 1, 2, settings.block_width + _TOTALS + FEATURES.shape[1])},
        )
