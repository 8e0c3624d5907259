"""Dense layers for an instruction, an LSTM for a block, and a Transformer-XL (Dai and others, 2019) over blocks.

The attributes of these modules name the weights in a stored model.
"""

from itertools import accumulate, chain

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from firmsight.lab.timing.lstm import Stage, last_steps
from firmsight.lab.timing.settings import Settings
from firmsight.timing.learned.branch_history import FEATURES

OUTCOME_WIDTH = FEATURES.shape[1]  # the numbers that tell of the branch that led to a block

_TOTALS = 4  # a block's time depends on how the pipeline stood, such as whether its first instruction can pair
_COST_WIDTH = 64
_HEADS = 4
_LARGEST_GAP = 4.0
_OUTCOME_GAIN = 4.0  # so that an outcome is not lost among a block's many features
_ESTIMATES = 2  # the median and the mean
_INTERVAL_ENDS = 2


class InstructionStage(nn.Module):
    """These tokens name their own roles, so their sum loses little, and costs a tenth of an LSTM."""

    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, settings.embedding)
        nn.init.normal_(self.embedding.weight, std=0.3)
        width = settings.instruction_width
        self.dense = nn.Sequential(nn.ReLU(), nn.Linear(settings.embedding, width), nn.LayerNorm(width))

    def of_each(self, instructions: list[tuple[int, ...]]) -> Tensor:
        weight = self.embedding.weight
        tokens = torch.tensor(list(chain.from_iterable(instructions)), device=weight.device)
        lengths = [len(each) for each in instructions]
        starts = torch.tensor([0, *accumulate(lengths[:-1])], device=weight.device)
        sums = nn.functional.embedding_bag(tokens, weight, starts, mode="sum")
        vectors: Tensor = self.dense(sums)
        return vectors

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """The same for padded columns. This is what is exported."""
        is_token = torch.arange(steps.shape[0])[:, None] < lengths
        masked = self.embedding(steps) * is_token[..., None]
        vectors: Tensor = self.dense(masked.sum(0))
        return vectors


class BlockStage(Stage):
    """Beside its summary, it adds up a cost for each instruction, which an LSTM alone does badly on long blocks."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.instruction_width, settings.block_width)
        self.costs = nn.Sequential(
            nn.Linear(settings.block_width, _COST_WIDTH),
            nn.ReLU(),
            nn.Linear(_COST_WIDTH, _TOTALS),
        )

    def states(self, inputs: Tensor) -> Tensor:
        summaries = self.norm(super().states(inputs))
        totals = softplus(self.costs(summaries)).cumsum(0)
        return torch.cat([summaries, totals], dim=-1)

    def finish(self, states: Tensor, inputs: Tensor) -> Tensor:
        return states


class TransformerLayer(nn.Module):
    """Each step attends to itself and to a memory of the `span` before it, by content and by relative position.

    The first `span` steps are only memory, so it gives that many fewer.
    """

    def __init__(self, width: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.head_width = width // _HEADS
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.joined = nn.Linear(width, width)
        self.positions = nn.Parameter(torch.randn(span + 1, 1, 1, _HEADS, self.head_width))
        self.content_bias = nn.Parameter(torch.randn(_HEADS, self.head_width) / 10)
        self.position_bias = nn.Parameter(torch.randn(_HEADS, self.head_width) / 10)
        self.dense = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
        )

    def forward(self, steps: Tensor) -> Tensor:
        normal = self.norm(steps)
        query = self._by_head(self.query(normal[self.span :]))
        keys = _windows(self._by_head(self.key(normal)), self.span)
        values = _windows(self._by_head(self.value(normal)), self.span)
        by_content = (query + self.content_bias) * keys
        by_position = (query + self.position_bias) * self.positions
        scores = (by_content + by_position).sum(-1, keepdim=True) / self.head_width**0.5
        weights = scores.softmax(0)
        residual = steps[self.span :]
        attended = (weights * values).sum(0).flatten(2)
        mixed = residual + self.joined(attended)
        result: Tensor = mixed + self.dense(mixed)
        return result

    def _by_head(self, steps: Tensor) -> Tensor:
        return steps.reshape(steps.shape[0], -1, _HEADS, self.head_width)


class WindowLstm(nn.Module):
    """Takes the place of the attention layers, over the same blocks, to measure what they add."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.context = context
        self.lstm = nn.LSTM(width, width)

    def forward(self, steps: Tensor) -> Tensor:
        windows = _windows(steps, self.context)
        states, _ = self.lstm(windows.flatten(1, 2))
        last: Tensor = states[-1]
        return steps[self.context :] + last.reshape(windows.shape[1:])


class SequenceStage(nn.Module):
    """From blocks and branch outcomes to cycles: the median, the mean, and how far the interval reaches each way."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.sequence_width
        self.context = settings.context
        self.block_width = settings.block_width
        self.outcome_gain = _OUTCOME_GAIN if settings.sees_arrivals else 0.0
        self.entry = nn.Linear(settings.block_width + 2 * _TOTALS + OUTCOME_WIDTH, width)
        # These are made in either case, so that a seed starts the layers after them alike.
        layers = [TransformerLayer(width, settings.span) for _ in range(settings.layers)]
        self.layers: nn.Module
        if settings.transformer:
            self.layers = nn.Sequential(*layers)
        else:
            self.layers = WindowLstm(width, self.context)
        self.dense = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, settings.dense_width), nn.ReLU())
        self.choice = nn.Linear(settings.dense_width, _ESTIMATES * _TOTALS)
        self.output = nn.Linear(settings.dense_width, _ESTIMATES + _INTERVAL_ENDS)

    def every_step(self, steps: Tensor) -> Tensor:
        """For all but the first `context` steps."""
        summary, totals, outcome = torch.split(steps, [self.block_width, _TOTALS, OUTCOME_WIDTH], dim=-1)
        gaps = totals - totals.mean(-1, keepdim=True)
        gaps = gaps.clamp(-_LARGEST_GAP, _LARGEST_GAP)
        inputs = torch.cat([summary, (1 + totals).log(), gaps, self.outcome_gain * outcome], dim=-1)
        hidden = self.dense(self.layers(self.entry(inputs)))

        # Each estimate is its own blend of the block's totals, plus a term.
        totals = totals[self.context :]
        outputs = self.output(hidden)
        for_median, for_mean = self.choice(hidden).split(_TOTALS, dim=-1)
        median = _blend(totals, for_median)
        mean = _blend(totals, for_mean)
        reach = softplus(outputs[..., _ESTIMATES:]) * (1 + median.detach()).sqrt()
        estimates = torch.cat([median, mean], dim=-1) + outputs[..., :_ESTIMATES]
        return torch.cat([estimates, reach], dim=-1)

    def forward(self, steps: Tensor) -> Tensor:
        """For the last step of each window. This is what is exported."""
        return self.every_step(steps)[0]


class Transformer(nn.Module):
    def __init__(self, tokens: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.instruction = InstructionStage(tokens, settings)
        self.block = BlockStage(settings)
        self.sequence = SequenceStage(settings)

    def forward(
        self, instructions: list[tuple[int, ...]], blocks: list[list[int]], paths: Tensor, outcomes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs, and the totals after each instruction of each block.

        `paths` has one in each column, as places in `blocks`; -1 is for no block.
        """
        states = self.block.every_step(blocks, self.instruction.of_each(instructions))
        vectors = nn.functional.pad(last_steps(states, blocks), (0, 0, 1, 0))  # a first row of zeros, for no block
        steps = nn.functional.embedding(paths + 1, vectors)
        outputs = self.sequence.every_step(torch.cat([steps, outcomes], dim=-1))
        return outputs, states[:, -_TOTALS:]

    def examples(self) -> tuple[dict[str, Tensor], ...]:
        """What each stage takes, for the exporter to trace."""
        settings = self.settings
        lengths = torch.tensor([3, 2])
        return (
            {"steps": torch.zeros(3, 2, dtype=torch.int64), "lengths": lengths},
            {"steps": torch.zeros(3, 2, settings.instruction_width), "lengths": lengths},
            {"steps": torch.zeros(settings.context + 1, 2, settings.block_width + _TOTALS + OUTCOME_WIDTH)},
        )


def _windows(steps: Tensor, span: int) -> Tensor:
    """Each step that has `span` before it, along with those: a new first axis goes from the oldest to itself."""
    earlier = [steps[first : first - span] for first in range(span)]
    return torch.stack([*earlier, steps[span:]])


def _blend(totals: Tensor, scores: Tensor) -> Tensor:
    return (scores.softmax(-1) * totals).sum(-1, keepdim=True)
