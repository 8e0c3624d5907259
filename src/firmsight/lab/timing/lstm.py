"""The LSTM stage that both networks are built from."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from firmsight.timing.learned.stages import Rectangle, history, rectangles

_HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_NARROWEST_FOR_BFLOAT16 = 128

_CPU_PADDING = 1.6  # a few large rectangles train faster than many tight ones
_GPU_PADDING = 12.0  # there, each rectangle costs more than its padding does
_GPU_STEPS = 1 << 20


class Stage(nn.Module):
    """One LSTM. It reads sequences, one in each column, and sums each up in a vector."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width)
        self.norm = nn.LayerNorm(width)  # an LSTM's output is faint, and more layers stand on it
        forget_gate = slice(width, 2 * width)
        with torch.no_grad():  # start by remembering
            self.lstm.get_parameter("bias_ih_l0")[forget_gate] += 1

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
        last_rows = lengths - 1
        columns = torch.arange(lengths.shape[0])
        states = self.states(inputs)
        return self.finish(states[last_rows, columns], inputs[last_rows, columns])

    def every_step(self, sequences: Sequence[Sequence[int]], vectors: Tensor, history_depth: int = 0) -> Tensor:
        """The result after each step of each sequence, one sequence after another. A step is a row of `vectors`."""
        device = device_of(self)
        results = []
        places = []
        for rectangle in _rectangles_for(device, sequences):
            steps = torch.from_numpy(rectangle.steps).to(device)
            inputs = nn.functional.embedding(steps, vectors)
            if history_depth:
                branches = torch.from_numpy(history(rectangle.steps, history_depth)).to(device)
                inputs = torch.cat([inputs, branches], dim=-1)
            result = self.finish(self.states(inputs), inputs)
            results.append(result.flatten(0, 1))
            places.append(rectangle.places)
        rows = torch.from_numpy(_unpadded_rows(places)).to(device)
        return torch.cat(results).index_select(0, rows)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def last_steps(results: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
    """Of what `every_step` gives, the result at the end of each sequence."""
    lengths = torch.tensor([len(each) for each in sequences], device=results.device)
    return results.index_select(0, lengths.cumsum(0) - 1)


def _rectangles_for(device: torch.device, sequences: Sequence[Sequence[int]]) -> Iterator[Rectangle]:
    if device.type == "cpu":
        return rectangles(sequences, _CPU_PADDING)
    return rectangles(sequences, _GPU_PADDING, _GPU_STEPS)


def _unpadded_rows(places: list[NDArray[np.int64]]) -> NDArray[np.intp]:
    """Where each step is among the flattened rectangles. Padding repeats a sequence's last place."""
    changes = [np.diff(each, axis=0, prepend=-1).ravel() for each in places]
    rows = np.flatnonzero(np.concatenate(changes))
    flat_places = np.concatenate([each.ravel() for each in places])
    return rows[np.argsort(flat_places[rows])]
