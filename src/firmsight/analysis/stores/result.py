"""What `firmsight stores` reports. The fields are those of the JSON, which docs/reference.md describes."""

from dataclasses import dataclass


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
