"""Runs a program in the emulator, and counts its writes by source line, by region and by tagged store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from firmsight.analysis.profile.timing import Timing, timing_of
from firmsight.analysis.stores.nvm import nvm_spans
from firmsight.analysis.stores.writes import OPENING, REGIONS, WriteCounter, Writes
from firmsight.firmware.dwarf import SourceLine, source_lines
from firmsight.firmware.elf import Firmware
from firmsight.firmware.origins import address_of
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions
from firmsight.run.profiler.call_stack import UNNAMED
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget
from firmsight.stores.tags import FIRST_COLUMN, Tag


class Detail(Enum):
    """What is also wanted of the run's cycles."""

    NONE = auto()
    PROFILE = auto()
    LISTING = auto()


@dataclass(frozen=True)
class Site:
    address: int
    function: str
    source: SourceLine | None
    writes: Writes


@dataclass(frozen=True)
class Measurement:
    stop: str
    error: str | None  # if it stopped before the call's end
    result: int
    regions: dict[str, Writes]
    sites: list[Site]
    assumptions: list[str]
    timing: Timing | None  # if it was asked for

    def by_tag(self) -> dict[Tag, Writes]:
        totals: dict[Tag, Writes] = defaultdict(Writes)
        for site in self.sites:
            if site.source and site.source.column >= FIRST_COLUMN:
                totals[site.source.line, site.source.column] += site.writes
        return totals


def measure(
    target: LoadedTarget,
    run: RunOptions,
    observer: RunObserver,
    *,
    nvm: Sequence[str] = (),
    is_tagged: bool = False,
    detail: Detail = Detail.NONE,
) -> Measurement:
    firmware = target.firmware
    tags = _tags(firmware) if is_tagged else {}
    spans = nvm_spans(firmware, target.board, nvm)
    counter = WriteCounter(target.board, spans, lambda origin: tags.get(origin, origin))
    execution = execute(target, run, replace(observer, on_start=counter.start, on_trace=counter.add, watch_writes=True))
    firmware = execution.firmware
    timing = timing_of(execution, run, is_listed=detail is Detail.LISTING) if detail is not Detail.NONE else None
    execution.flush_console()
    counts = counter.counts()
    sources = source_lines(firmware, {origin for origin, _ in counts})
    openings = source_lines(firmware, {origin - OPENING for origin, _ in counts if origin & OPENING}, opening=True)
    sources |= {origin + OPENING: line for origin, line in openings.items()}
    regions, sites = dict.fromkeys(REGIONS, Writes()), []
    for (origin, region), writes in counts.items():
        regions[region] += writes
        function = firmware.symbols.function_at(origin)
        address = address_of(origin) & ~OPENING
        sites.append(Site(address, function.label if function else UNNAMED, sources.get(origin), writes))
    outcome, notes = execution.outcome, [*execution.warnings, *execution.machine.assumptions]
    return Measurement(outcome.stop.value, execution.error, outcome.result, regions, sites, notes, timing)


def _tags(firmware: Firmware) -> dict[int, Tag]:
    code = [
        at for each in firmware.sections if each.executable for at in range(each.origin, each.origin + each.size, 2)
    ]
    lines = source_lines(firmware, code)
    return {origin: (each.line, each.column) for origin, each in lines.items() if each.column >= FIRST_COLUMN}
