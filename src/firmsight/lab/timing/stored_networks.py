"""Writes a network's three stages as ONNX, and reads their weights back."""

import io
import warnings
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch

from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.timing.settings import Settings
from firmsight.timing.learned.card import STAGES, read_card

_WIDTHS = ("embedding", "instruction_width", "block_width", "sequence_width", "dense_width")
_SHAPE = (*_WIDTHS, "dense_layers", "history", "sees_arrivals", "transformer", "layers", "span")


def export(network: Any, folder: Path) -> None:
    for name, inputs in zip(STAGES, network.examples(), strict=True):
        content = io.BytesIO()
        axes = {"steps": {0: "length", 1: "count"}, "lengths": {0: "count"}} if "lengths" in inputs else {}
        with warnings.catch_warnings(action="ignore"):  # of the exporter's age, and of batch sizes that do work
            torch.onnx.export(
                deepcopy(network.get_submodule(name)).cpu(),
                tuple(inputs.values()),
                content,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=["result"],
                dynamic_axes={"steps": {1: "count"}, "result": {0: "count"}} | axes,
                do_constant_folding=False,  # weights then keep their names and shapes, and can be read back
                opset_version=17,
                dynamo=False,
            )
        write_file(folder / f"{name}.onnx", content.getvalue())


def stored_settings(folder: Path, settings: Settings) -> Settings:
    """To train on from a stored model with `settings`, though with its own shape."""
    card = read_card(folder)
    if card.is_correction:
        raise FirmsightError(
            f"{folder} only corrects the pipeline model, so training cannot start from it. Name another model."
        )
    return replace(settings, **{name: card.settings[name] for name in _SHAPE if name in card.settings})


def load_weights(network: torch.nn.Module, folder: Path) -> None:
    for name in STAGES:
        stored = onnx.load(folder / f"{name}.onnx", load_external_data=False).graph.initializer
        weights = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored}
        set_weights(network.get_submodule(name), weights)


def set_weights(network: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    network.load_state_dict({name: widened(weights[name], own) for name, own in network.state_dict().items()})


def widened(stored: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A network from before the arrivals had counters is one that gives them no weight."""
    return torch.nn.functional.pad(stored, (0, like.shape[1] - stored.shape[1])) if stored.ndim == 2 else stored
