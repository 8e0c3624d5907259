"""Counts silent stores in the emulator. From source, each count stands beside its prediction."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from firmsight.analysis.stores.measured_build import build_to_measure
from firmsight.analysis.stores.measurement import Detail, Measurement, measure
from firmsight.analysis.stores.predicted import Predictor
from firmsight.analysis.stores.project import C_SUFFIXES, Project
from firmsight.analysis.stores.result import (
    PredictionOptions,
    RegionWrites,
    StoreEntry,
    Stores,
    mean_prediction,
)
from firmsight.analysis.stores.writes import Writes
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.option_names import option
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.target import LoadedTarget, choose_board, named_symbols, with_overrides
from firmsight.stores.counts import source_digests
from firmsight.stores.tags import Tag
from firmsight.toolchain.build import Paths, as_flags, as_paths

_JUNK = "The heap and the stack start with arbitrary bytes, as SRAM does at power-on."


def count_stores(
    program: Paths,
    run: RunOptions,
    target: TargetOptions,
    nvm: tuple[str, ...],
    prediction: PredictionOptions,
    observer: RunObserver,
    in_detail: bool = False,
) -> tuple[Stores, Measurement]:
    """`in_detail`, the run is also timed, and any prediction explained."""
    paths = as_paths(program)
    project = Project(load_board(target.board, target.clock_mhz), target.cc, as_flags(target.cflags))
    project.add(paths, Path(prediction.compile_commands) if prediction.compile_commands else None)
    predictor = _predictor(project, prediction, in_detail)
    name = " ".join(map(str, paths))
    named = named_symbols(run, with_overrides(project.board, target).overrides, nvm)
    built = build_to_measure(project, predictor, name, target.base, named)
    firmware = built.firmware
    board = project.board
    if not predictor:
        board, _ = choose_board(firmware, firmware.core, target)
    loaded = LoadedTarget(firmware, with_overrides(board, target))
    detail = Detail.LISTING if in_detail else Detail.NONE
    counted = measure(loaded, run, observer, nvm=nvm, is_tagged=built.tags is not None, detail=detail)
    entries = (
        _by_tag(built.entries, built.tags, counted) if built.tags is not None else _by_column(built.entries, counted)
    )
    lines = _lines(counted, entries)
    no_lines = ["No source lines: build with -g."] if lines and not any(each.line for each in lines) else []
    result = Stores(
        program=name,
        stores=tuple(entries) if predictor else lines,
        assumptions=(
            *project.assumptions,
            *built.assumptions,
            *no_lines,
            _JUNK,
            *counted.assumptions,
        ),
        warnings=(*project.warnings, *([_unwritten(firmware)] if nvm and not lines else [])),
        failures=tuple(built.failures),
        optimisation=project.optimisation,
        call=run.call,
        board=board.name,
        nvm=nvm,
        stop=counted.stop,
        partial=counted.error is not None,
        error=counted.error,
        result=counted.result,
        lines=lines,
        regions=tuple(RegionWrites(region, **vars(writes)) for region, writes in counted.regions.items()),
        sources=source_digests(each.file for each in (*entries, *lines)),
    )
    return predictor.signed(result) if predictor else result, counted


def _predictor(project: Project, options: PredictionOptions, in_detail: bool) -> Predictor | None:
    if any(each.source.suffix.lower() in C_SUFFIXES for each in project.compilations):
        return Predictor(replace(options, explain=options.explain or in_detail))
    if options.explain or any(each is not None for each in (options.model, options.precision, options.recall)):
        names = f"{option('--explain')}, {option('--model')}, {option('--precision')} and {option('--recall')}"
        raise FirmsightError(f"{names} are about predictions, which need C files.")
    return None


def _unwritten(firmware: Firmware) -> str:
    writable = (f"{each.name} ({each.address:#x}-{each.end:#x})" for each in firmware.sections if each.holds_variables)
    return f"Nothing was written to that memory. The variables are in: {', '.join(writable) or 'no section'}."


def _by_tag(entries: list[StoreEntry], tags: list[Tag | None], counted: Measurement) -> list[StoreEntry]:
    totals = counted.by_tag()
    return [replace(each, **vars(totals[tag])) if tag else each for each, tag in zip(entries, tags, strict=True)]


def _by_column(entries: list[StoreEntry], counted: Measurement) -> list[StoreEntry]:
    """For another compiler's code: each instruction goes to the nearest store on its line."""
    on_line = defaultdict(list)
    for number, entry in enumerate(entries):
        on_line[entry.file, entry.line].append(number)
    totals = [Writes()] * len(entries)
    for site in counted.sites:
        if (source := site.source) and (numbers := on_line.get((source.file, source.line))):
            totals[min((abs((entries[n].column or 0) - source.column), n) for n in numbers)[1]] += site.writes
    return [replace(entry, **vars(writes)) for entry, writes in zip(entries, totals, strict=True)]


def _lines(counted: Measurement, entries: list[StoreEntry]) -> tuple[StoreEntry, ...]:
    """Most silent bytes first. A line's prediction is the mean over its stores' executions."""
    totals: dict[tuple[str | None, int | None, str], Writes] = defaultdict(Writes)
    for site in counted.sites:
        file, line = (site.source.file, site.source.line) if site.source else (None, None)
        totals[file, line, site.function] += site.writes
    on_line = defaultdict(list)
    for entry in entries:
        on_line[entry.file, entry.line].append(entry)
    ordered = sorted(totals.items(), key=lambda item: (-item[1].silent_bytes, -item[1].bytes))
    return tuple(
        StoreEntry(file, line, function, **vars(writes), **mean_prediction(on_line[file, line]))
        for (file, line, function), writes in ordered
    )
