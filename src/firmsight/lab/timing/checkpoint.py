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

Job = dict[str, Any]  # what is being trained, as JSON


def save_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, job: Job, errors: list[float]
) -> None:
    """`errors` has the validation error of each finished epoch."""
    tensors = {}
    for name, tensor in network.state_dict().items():
        tensors[f"network/{name}"] = tensor.clone()
    for number, state in optimiser.state_dict()["state"].items():
        for name, tensor in state.items():
            tensors[f"optimiser/{number}/{name}"] = tensor
    metadata = {"format": FORMAT, "job": json.dumps(job), "errors": json.dumps(errors)}
    with replacing(path) as draft:
        save_file(tensors, draft, metadata)


def resume(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, job: Job) -> list[float]:
    """Restore both, and return the errors of the epochs that are already done."""
    metadata, tensors = _read(path)
    if metadata.get("format") != FORMAT or not _is_same_job(json.loads(metadata["job"]), job):
        raise FirmsightError(f"{path} belongs to other data or settings. Delete it, or train into another folder.")
    parameters = list(network.parameters())
    weights = {}
    states: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        match key.split("/"):
            case ["network", name]:
                weights[name] = tensor
            case ["optimiser", number, name]:
                state = states.setdefault(int(number), {})
                state[name] = widened(tensor, like=parameters[int(number)])
    set_weights(network, weights)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
    errors: list[float] = json.loads(metadata["errors"])
    return errors


def _read(path: Path) -> tuple[dict[str, str], dict[str, torch.Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            keys = file.keys()
            tensors = {key: file.get_tensor(key) for key in keys}
            return file.metadata() or {}, tensors
    except SafetensorError as error:
        raise FirmsightError(f"{path} is damaged. Delete it to train from the start.") from error


def _is_same_job(stored: Job, job: Job) -> bool:
    """A setting that is newer than the checkpoint had its default."""
    settings = asdict(Settings()) | stored["settings"]
    data = {"assembly": 0} | stored["data"]
    return stored | {"settings": settings, "data": data} == job
