"""What `firmsight stores` reports. The fields are those of the JSON, which docs/reference.md describes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

COUNTS = ("executions", "silent", "bytes", "silent_bytes")


Folder = str | PathLike[str]


@dataclass(frozen=True)
class PredictionOptions:
    model: Folder | None = None
    precision: float | None = None
    recall: float | None = None
    explain: bool = False
    compile_commands: Folder | None = None


@dataclass(frozen=True)
class StoreEntry:
    """A store in the IR; or, from an ELF file, all the stores of a line. What does not apply is None."""

    file: str | None
    line: int | None
    function: str
    column: int | None = None
    kind: str | None = None
    features: tuple[str, ...] = ()
    probability: float | None = None
    silent_share: float | None = None
    likely_silent: bool | None = None
    executions: int | None = None
    silent: int | None = None
    bytes: int | None = None
    silent_bytes: int | None = None
    # When explained:
    rule: tuple[str, ...] | None = None
    rule_precision: float | None = None
    attributions: dict[str, float] | None = field(default=None, hash=False)
    advice: str | None = None


@dataclass(frozen=True)
class RegionWrites:
    region: str
    executions: int
    silent: int
    bytes: int
    silent_bytes: int


@dataclass(frozen=True)
class Failure:
    file: str
    message: str


@dataclass(frozen=True)
class Stores:
    program: str
    stores: tuple[StoreEntry, ...]
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    # From C:
    optimisation: tuple[str, ...] | None = None
    # With a prediction:
    model: str | None = None
    threshold: float | None = None
    expected_precision: float | None = None
    expected_recall: float | None = None
    # With a run in the emulator:
    call: str | None = None
    board: str | None = None
    nvm: tuple[str, ...] | None = None
    stop: str | None = None
    partial: bool | None = None
    error: str | None = None
    result: int | None = None
    lines: tuple[StoreEntry, ...] | None = None
    regions: tuple[RegionWrites, ...] | None = None
    sources: dict[str, str] | None = field(default=None, hash=False)
    # When explained:
    base_probability: float | None = None


def by_line(entries: Iterable[StoreEntry], less: Iterable[StoreEntry] = ()) -> list[StoreEntry]:
    """The sums of each line that ran, with the counts of `less` taken off, and its mean prediction."""
    taken, sums = _on_each_line(less), []
    for line, group in _on_each_line(entries).items():
        counts = {name: _total(group, name) - _total(taken[line], name) for name in COUNTS}
        if counts["executions"] > 0:
            sums.append(StoreEntry(group[0].file, group[0].line, group[0].function, **counts, **mean_prediction(group)))
    return sums


def mean_prediction(entries: list[StoreEntry]) -> dict[str, Any]:
    """Over their executions; nothing if they have no prediction, or never ran."""
    ran = [each for each in entries if each.executions and each.probability is not None]
    return {
        name: round(sum(vars(each)[name] * each.executions for each in ran) / _total(ran, "executions"), 4)
        for name in ("probability", "silent_share")
        if ran
    }


def _on_each_line(entries: Iterable[StoreEntry]) -> dict[object, list[StoreEntry]]:
    lines: dict[object, list[StoreEntry]] = defaultdict(list)
    for each in entries:
        lines[each.file, each.line or each.function].append(each)
    return lines


def _total(entries: list[StoreEntry], name: str) -> Any:
    return sum(vars(each)[name] or 0 for each in entries)
