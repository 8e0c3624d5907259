"""Tells measurements, traces and firmware apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from firmsight.delimited import find_header
from firmsight.errors import FirmsightError
from firmsight.toolchain.program import is_linked
from firmsight.trace.hardware.steps import first_lines

_MOST_TITLE_LINES = 100
_MEASUREMENT_COLUMNS = {"program", "cycles", "group"}
_ADDRESS_WORDS = {"address", "addr", "pc"}


@dataclass(frozen=True)
class Inputs:
    measurements: list[Path]
    traces: list[tuple[Path, Path | None]]  # each with its firmware, if that was named


def sort_inputs(paths: Sequence[Path]) -> Inputs:
    """One firmware serves every trace. Of several, each serves the traces that have its name."""
    programs = [path for path in paths if is_linked(path)]
    measurements = [path for path in paths if path not in programs and _lists_runs(path)]
    traces = [path for path in paths if path not in programs + measurements]
    has_only_measurements = measurements and not (traces or programs)
    has_only_traces = traces and not measurements
    if not (has_only_measurements or has_only_traces):
        raise FirmsightError(
            "these files do not go together. Give either measurements files alone, or traces with their firmware."
        )
    if len(programs) == 1:
        return Inputs(measurements, [(each, programs[0]) for each in traces])
    by_name = {each.stem: each for each in programs}
    return Inputs(measurements, [(each, by_name.get(each.stem)) for each in traces])


def _lists_runs(path: Path) -> bool:
    """A measurements file with a mistake in its header should still be refused as one."""
    lines = first_lines(path)[:_MOST_TITLE_LINES]
    header = find_header(lines, lambda names: not _MEASUREMENT_COLUMNS.isdisjoint(names))
    if header is None:
        return False
    words = {word for name in header.names for word in name.split("_")}
    return "program" in header.names or words.isdisjoint(_ADDRESS_WORDS)
