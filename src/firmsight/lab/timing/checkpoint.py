"""Saves training after each epoch, so that it can go on after an interruption."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from firmsight.errors import FirmsightError
from firmsight.files import replacing
from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import set_weights, widened

FORMAT = "firmsight.checkpoint/1"
CHECKPOINT_FILE = "checkpoint.safetensors"


def save_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, job: dict[str, Any], errors: list[float]
) -> None:
    """`job` says what is being trained; `errors` has the validation error of each finished epoch."""
    tensors = {f"network/{name}": tensor.clone() for name, tensor in network.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
    with replacing(path) as draft:
        save_file(tensors, draft, {"format": FORMAT, "job": json.dumps(job), "errors": json.dumps(errors)})


def resume(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, job: dict[str, Any]) -> list[float]:
    """Restore both, and return the errors of the epochs that are already done."""
    try:
        with safe_open(path, "pt") as file:
            notes, names = file.metadata() or {}, file.keys()
            tensors = {tuple(name.split("/")): file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise FirmsightError(f"{path} is damaged. Delete it to train from the start.") from error
    if notes.get("format") != FORMAT or not _is_same_job(json.loads(notes["job"]), job):
        raise FirmsightError(f"{path} belongs to other data or settings. Delete it, or train into another folder.")
    set_weights(network, {key[1]: tensor for key, tensor in tensors.items() if key[0] == "network"})
    state: dict[int, dict[str, torch.Tensor]] = {}
    parameters = list(network.parameters())
    for key, tensor in tensors.items():
        if key[0] == "optimiser":
            state.setdefault(int(key[1]), {})[key[2]] = widened(tensor, parameters[int(key[1])])
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    errors: list[float] = json.loads(notes["errors"])
    return errors


def _is_same_job(stored: dict[str, Any], job: dict[str, Any]) -> bool:
    """A setting that is newer than the checkpoint had its default."""
    defaults = {"settings": asdict(Settings()), "data": {"assembly": 0}}
    return stored | {name: values | stored[name] for name, values in defaults.items()} == job
