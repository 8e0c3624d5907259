"""What `firmsight stores` reports. The fields are those of the JSON, which docs/reference.md describes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

FilePath = str | PathLike[str]

_COUNTS = ("executions", "silent", "bytes", "silent_bytes")


@dataclass(frozen=True)
class PredictionOptions:
    model: FilePath | None = None
    precision: float | None = None
    recall: float | None = None
    explain: bool = False
    compile_commands: FilePath | None = None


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

    @property
    def is_measured(self) -> bool:
        """Whether it comes from a run in the emulator."""
        return self.regions is not None

    @property
    def is_only_predicted(self) -> bool:
        return bool(self.model) and not self.is_measured


def sum_by_line(entries: Iterable[StoreEntry], less: Iterable[StoreEntry] = ()) -> list[StoreEntry]:
    """The sums of each line that ran, with the counts of `less` taken off, and its mean prediction."""
    deducted = _group_by_line(less)
    sums = []
    for line, group in _group_by_line(entries).items():
        counts = {name: _total(group, name) - _total(deducted[line], name) for name in _COUNTS}
        if counts["executions"] > 0:
            first = group[0]
            total = StoreEntry(first.file, first.line, first.function, **counts)
            sums.append(with_mean_prediction(total, group))
    return sums


def with_mean_prediction(line: StoreEntry, stores: Sequence[StoreEntry]) -> StoreEntry:
    """Over the stores' executions. A line gets none if they have no prediction, or never ran."""
    ran = [each for each in stores if each.executions and each.probability is not None]
    if not ran:
        return line
    return replace(line, probability=_mean(ran, "probability"), silent_share=_mean(ran, "silent_share"))


def most_silent_bytes_first(entry: StoreEntry) -> tuple[int, int]:
    """A key to sort by."""
    return -(entry.silent_bytes or 0), -(entry.bytes or 0)


def _group_by_line(entries: Iterable[StoreEntry]) -> dict[object, list[StoreEntry]]:
    """With no line, a function counts as one."""
    lines: dict[object, list[StoreEntry]] = defaultdict(list)
    for each in entries:
        lines[each.file, each.line or each.function].append(each)
    return lines


def _total(entries: Sequence[StoreEntry], count: str) -> Any:
    return sum(getattr(each, count) or 0 for each in entries)


def _mean(entries: Sequence[StoreEntry], figure: str) -> float:
    weighted = sum(getattr(each, figure) * each.executions for each in entries)
    return float(round(weighted / _total(entries, "executions"), 4))
