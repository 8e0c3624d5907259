"""The timing dataset on disk: basic blocks, the contexts they ran in, and their steady-state cycles."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from firmsight.errors import FirmsightError
from firmsight.files import replacing, require_file
from firmsight.firmware.assembly import parse
from firmsight.firmware.instruction import Block
from firmsight.timing.learned.branch_history import with_surprises

FORMAT = "firmsight.timing-dataset/3"
_SECOND_FORMAT = "firmsight.timing-dataset/2"  # it has no hazards, and its arrivals no counters
_FIRST_FORMAT = "firmsight.timing-dataset/1"  # it lacks the fields that have defaults
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class ProgramSamples:
    """One row of the file. `sequences` and the three fields after it have an entry for each distinct sequence."""

    name: str
    compiler: str
    optimisation: str
    split: str
    blocks: list[list[str]]  # assembly text
    instruction_cycles: list[list[float]]  # the mean of each instruction in `blocks`, over all contexts
    sequences: list[list[int]]  # indices into `blocks`: the context, then the block under analysis
    median_cycles: list[float]
    mean_cycles: list[float]
    executions: list[int]
    package: str = ""  # of a real program
    addresses: list[list[int]] = field(default_factory=list)  # of each block's instructions, and its end
    # Parts of the run as it went (see stretches.py), with the cycles and the arrival of each executed block:
    stretches: list[list[int]] = field(default_factory=list)
    stretch_cycles: list[list[int]] = field(default_factory=list)
    stretch_arrivals: list[list[int]] = field(default_factory=list)
    stretch_hazards: list[list[int]] = field(default_factory=list)  # each is its step * len(hazards.KINDS) + its kind

    def placed_blocks(self) -> list[Block]:
        """At the addresses where they ran."""
        placed = zip(self.blocks, self.addresses, strict=True)
        return [Block(tuple(map(parse, texts)), tuple(addresses), end) for texts, (*addresses, end) in placed]


@dataclass(frozen=True)
class Recipe:
    """How a dataset was made."""

    board: str
    programs: int
    seed: int
    context: int
    mix: dict[str, float]
    assembly: int = 0  # programs of random assembly, beside those of C


@dataclass(frozen=True)
class TimingDataset:
    recipe: Recipe
    programs: Sequence[ProgramSamples]

    def split(self, name: str) -> list[ProgramSamples]:
        return [program for program in self.programs if program.split == name]


_COLUMNS = {
    "name": pa.string(),
    "compiler": pa.string(),
    "optimisation": pa.string(),
    "split": pa.string(),
    "blocks": pa.list_(pa.list_(pa.string())),
    "instruction_cycles": pa.list_(pa.list_(pa.float32())),
    "sequences": pa.list_(pa.list_(pa.int32())),
    "median_cycles": pa.list_(pa.float32()),
    "mean_cycles": pa.list_(pa.float32()),
    "executions": pa.list_(pa.int32()),
    "package": pa.string(),
    "addresses": pa.list_(pa.list_(pa.uint32())),
    "stretches": pa.list_(pa.list_(pa.int32())),
    "stretch_cycles": pa.list_(pa.list_(pa.int32())),
    "stretch_arrivals": pa.list_(pa.list_(pa.int32())),
    "stretch_hazards": pa.list_(pa.list_(pa.int32())),
}


def save_dataset(dataset: TimingDataset, path: Path) -> None:
    with replacing(path) as draft:
        write_dataset(dataset, draft)


def write_dataset(dataset: TimingDataset, file: Path | BinaryIO) -> None:
    columns = [(each.name, _COLUMNS[each.name]) for each in fields(ProgramSamples)]
    schema = pa.schema(columns, metadata={"format": FORMAT, "recipe": json.dumps(asdict(dataset.recipe))})
    pq.write_table(pa.Table.from_pylist(list(map(vars, dataset.programs)), schema), file, compression="zstd")


def load_dataset(path: Path) -> TimingDataset:
    require_file(path)
    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise FirmsightError(
            f"{path} is damaged, or no dataset. Make one with firmsight lab dataset timing."
        ) from error
    metadata = table.schema.metadata or {}
    found = metadata.get(b"format", b"none").decode(errors="replace")
    if found not in (FORMAT, _SECOND_FORMAT, _FIRST_FORMAT):
        raise FirmsightError(f"{path} has the format {found}, and this release reads {FORMAT}. Make it again.")
    programs = [ProgramSamples(**row) for row in table.to_pylist()]
    if found == _SECOND_FORMAT:
        programs = list(map(_with_counters, programs))
    return TimingDataset(Recipe(**json.loads(metadata[b"recipe"])), programs)


def _with_counters(program: ProgramSamples) -> ProgramSamples:
    table = program.placed_blocks()
    stretches = zip(program.stretch_arrivals, program.stretches, strict=True)
    arrivals = [with_surprises(np.array(older, np.int16), table, np.array(path, np.int32)) for older, path in stretches]
    return replace(program, stretch_arrivals=[each.tolist() for each in arrivals])
