"""Runs a program in the emulator, and counts its writes by source line, by region and by tagged store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from firmsight.analysis.profile.timing import Timing, timing_of
from firmsight.analysis.stores.nvm import nvm_spans
from firmsight.analysis.stores.write_counter import OPENING, REGIONS, WriteCounter, Writes
from firmsight.firmware.debug.lines import SourceLine, source_lines
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import address_of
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
    """What an instruction, or the few of one store, wrote to one region."""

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
    # The caveats that matter most, which a report may set apart:
    peripheral_caveat: str | None  # which is among the assumptions
    compiler_notes: Sequence[str] = ()  # what built the program, if the caller knows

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
    tags = _tags_by_origin(target.firmware) if is_tagged else {}
    spans = nvm_spans(target.firmware, target.board, nvm)
    counter = WriteCounter(target.board, spans, site_of=lambda origin: tags.get(origin, origin))
    observer = replace(observer, on_start=counter.start, on_trace=counter.add, watch_writes=True)
    execution = execute(target, run, observer)
    timing = None
    if detail is not Detail.NONE:
        timing = timing_of(execution, run, is_listed=detail is Detail.LISTING)
    execution.flush_console()
    counts = counter.counts()
    regions = dict.fromkeys(REGIONS, Writes())
    for (_, region), writes in counts.items():
        regions[region] += writes
    return Measurement(
        stop=execution.outcome.stop.value,
        error=execution.error,
        result=execution.outcome.result,
        regions=regions,
        sites=_sites(execution.firmware, counts),
        assumptions=[*execution.warnings, *execution.machine.assumptions],
        timing=timing,
        peripheral_caveat=execution.machine.devices.peripheral_caveat,
    )


def _tags_by_origin(firmware: Firmware) -> dict[int, Tag]:
    halfwords: list[int] = []
    for section in firmware.sections:
        if section.executable:
            halfwords += range(section.origin, section.origin + section.size, 2)
    lines = source_lines(firmware, halfwords)
    return {origin: (each.line, each.column) for origin, each in lines.items() if each.column >= FIRST_COLUMN}


def _sites(firmware: Firmware, counts: dict[tuple[int, str], Writes]) -> list[Site]:
    lines = _lines_of_sites(firmware, {origin for origin, _ in counts})
    sites = []
    for (origin, _), writes in counts.items():
        function = firmware.symbols.function_at(origin)
        site = Site(
            address=address_of(origin) & ~OPENING,
            function=function.label if function else UNNAMED,
            source=lines.get(origin),
            writes=writes,
        )
        sites.append(site)
    return sites


def _lines_of_sites(firmware: Firmware, origins: set[int]) -> dict[int, SourceLine]:
    lines = dict(source_lines(firmware, origins))
    functions = {origin - OPENING for origin in origins if origin & OPENING}
    for origin, line in source_lines(firmware, functions, opening=True).items():
        lines[origin + OPENING] = line
    return lines
