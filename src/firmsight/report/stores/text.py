"""Silent stores as a summary and tables, and why each is silent, in words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from firmsight.analysis.stores.result import RegionWrites, StoreEntry, Stores, most_silent_bytes_first, sum_by_line
from firmsight.report.formatting import Table, counted, join_paragraphs, printable, source_location
from firmsight.stores.rules import PRECISION, advice_for, in_words

OFTEN = 0.5  # a share of silent executions

_SHIPPED_MODEL = "shipped"  # as `Stores.model` has it
_LONGEST_NAME = 80
_STRONGEST_TERMS = 3
_IMPLIED = {"Ozr": "Rzr", "Hpr": "Hsm", "Kas": "Ksm"}  # the second says nothing that the first does not
_EXECUTION_HEADINGS = ("executions", "silent", "share")
_COUNT_HEADINGS = (*_EXECUTION_HEADINGS, "bytes", "silent bytes")
_DESKTOP = "That code ran on a desktop processor. Expect less on firmware, and use --measure where you can."
_LESS_SURE = "Less sure, but expected to be silent on most runs:"
_OTHER_WRITES = "Other writes, such as pushes, spills and those of libraries:"
_NOTHING_TO_EXPLAIN = "No store is flagged, so there is nothing to explain. --recall 0.8 flags more."

_Counts = StoreEntry | RegionWrites


@dataclass(frozen=True)
class Overview:
    summary: list[str]
    tables: list[Table]


def stores_text(result: Stores, top: int) -> str:
    overview = overview_of(result)
    paragraphs = [each.lines(top) for each in overview.tables]
    if not result.is_measured:
        paragraphs.append(trust_in_predictions(result))
    if result.base_probability is not None:
        paragraphs += _explanations(result, top)
    return join_paragraphs(map(printable, overview.summary), *paragraphs, map(printable, result.assumptions))


def overview_of(result: Stores) -> Overview:
    if result.is_measured:
        return _measured_overview(result)
    if result.is_only_predicted:
        return _predicted_overview(result)
    return _recorded_overview(result)


def trust_in_predictions(result: Stores) -> list[str]:
    if not result.model:
        return []
    lines = [
        f"Flagged from P = {result.threshold:.2f}. On code that the model had not seen, that was right for "
        f"{result.expected_precision:.0%} of the stores flagged, and found {result.expected_recall:.0%} of the silent."
    ]
    if result.model == _SHIPPED_MODEL and not result.is_measured:
        lines.append(_DESKTOP)
    return lines


def reasons_for(store: StoreEntry) -> list[str]:
    """One that the model did not explain has only a hint, and that only if its source was analysed."""
    if store.attributions is not None:
        weights = [f"{value:+.2f}  it {in_words(term)}" for term, value in _strongest(store.attributions)]
        return [*weights, f"rule:  {_rule_in_words(store)}", f"hint:  {store.advice}"]
    if store.features:
        return [f"hint:  {advice_for(store.features)}"]
    return []


def _predicted_overview(result: Stores) -> Overview:
    flagged = _flagged(result)
    often = [store for store in result.stores if not store.likely_silent and (store.silent_share or 0) >= OFTEN]
    often.sort(key=lambda store: -(store.silent_share or 0))
    total = counted(len(result.stores), "store")
    summary = [f"{_name(result)}: {len(flagged):,} of {total} flagged as always silent; not run", *_levels(result)]
    tables = [_prediction_table("Flagged stores", flagged), _prediction_table("Other stores", often, _LESS_SURE)]
    return Overview(summary, tables)


def _prediction_table(title: str, stores: Iterable[StoreEntry], caption: str = "") -> Table:
    rows = []
    for store in _without_copies(stores):
        rows.append((f"{store.probability:.2f}", f"{store.silent_share:.0%}", *_where(store), store.kind or ""))
    return Table(title, ("P(always)", "silent share", "line", "function", "kind"), rows, names=3, caption=caption)


def _flagged(result: Stores) -> list[StoreEntry]:
    flagged = [store for store in result.stores if store.likely_silent]
    return sorted(flagged, key=lambda store: -(store.probability or 0))


def _without_copies(stores: Iterable[StoreEntry]) -> list[StoreEntry]:
    """Inlining and unrolling make copies of a store. The first of a line stands for all."""
    first: dict[object, StoreEntry] = {}
    for store in stores:
        first.setdefault((store.file, store.line, store.function), store)
    return list(first.values())


def _explanations(result: Stores, top: int) -> list[list[str]]:
    paragraphs = []
    for store in _without_copies(_flagged(result))[: top or None]:
        where = printable(f"{source_location(store.file, store.line)}, in {store.function}")
        heading = f"{where}: P = {store.probability:.2f}, against {result.base_probability:.2f} for a typical store"
        reasons = [f"  {line}" for line in reasons_for(store)]
        paragraphs.append([heading, *reasons])
    return paragraphs or [[_NOTHING_TO_EXPLAIN]]


def _strongest(attributions: dict[str, float]) -> list[tuple[str, float]]:
    merged = dict(attributions)
    for term, implied in _IMPLIED.items():
        if term in merged:
            merged[term] += merged.pop(implied, 0)
    terms = sorted(merged, key=lambda term: -merged[term])
    return [(term, merged[term]) for term in terms[:_STRONGEST_TERMS]]


def _rule_in_words(store: StoreEntry) -> str:
    if not store.rule:
        return "None of the model's rules fits it."
    text = f"It {'; '.join(map(in_words, store.rule))}."
    if (store.rule_precision or 0) < PRECISION:
        text += f" (A weak rule: the model flags only {store.rule_precision:.1%} of such stores.)"
    return text


def _measured_overview(result: Stores) -> Overview:
    regions = result.regions or ()
    silent_bytes = sum(region.silent_bytes for region in regions)
    all_bytes = sum(region.bytes for region in regions)
    summary = [
        f"{_name(result)}: {result.call} on {result.board}",
        f"{_silent_writes(regions, result.nvm or ())}: {silent_bytes:,} of {all_bytes:,} bytes",
        *_levels(result),
    ]
    if result.partial:
        summary.append(f"PARTIAL: stopped early ({result.stop}); these figures cover only what ran")
    predicted = []
    caption = ""
    if result.model:
        predicted = sum_by_line(result.stores)
        caption = _OTHER_WRITES
    others = sum_by_line(result.lines or (), less=predicted)
    return Overview(summary, [_region_table(regions), _store_table(predicted), _write_table(others, caption)])


def _region_table(regions: Iterable[RegionWrites]) -> Table:
    rows = [(*_count_cells(each), each.region) for each in regions]
    return Table("Regions", (*_COUNT_HEADINGS, "region"), rows, is_whole=True)


def _store_table(lines: Iterable[StoreEntry]) -> Table:
    rows = []
    for line in sorted(lines, key=most_silent_bytes_first):
        rows.append((*_count_cells(line), f"{line.silent_share:.0%}", f"{line.probability:.2f}", *_where(line)))
    return Table("Stores", (*_COUNT_HEADINGS, "predicted share", "P(always)", "line", "function"), rows, names=2)


def _write_table(lines: Iterable[StoreEntry], caption: str) -> Table:
    rows = [(*_count_cells(line), *_where(line)) for line in sorted(lines, key=most_silent_bytes_first)]
    return Table("Writes", (*_COUNT_HEADINGS, "line", "function"), rows, names=2, caption=caption)


def _recorded_overview(result: Stores) -> Overview:
    stores = result.stores
    always_silent = [store for store in stores if store.silent == store.executions]
    summary = [
        f"{_name(result)}: {_silent_writes(stores)}",
        f"{len(always_silent):,} of the {counted(len(stores), 'store')} that ran were always silent",
    ]
    lines = sorted(sum_by_line(stores), key=lambda line: -(line.silent or 0))
    rows = [(*_execution_cells(line), *_where(line)) for line in lines]
    return Overview(summary, [Table("Stores", (*_EXECUTION_HEADINGS, "line", "function"), rows, names=2)])


def _silent_writes(entries: Sequence[_Counts], nvm: Sequence[str] = ()) -> str:
    executions = sum(each.executions or 0 for each in entries)
    silent = sum(each.silent or 0 for each in entries)
    writes = counted(executions, "write")
    if nvm:
        writes += f" to {', '.join(nvm)}"
    return f"{silent:,} of {writes} were silent ({silent / max(executions, 1):.1%})"


def _execution_cells(counts: _Counts) -> tuple[str, ...]:
    executions = counts.executions or 0
    silent = counts.silent or 0
    return f"{executions:,}", f"{silent:,}", f"{silent / max(executions, 1):.1%}"


def _count_cells(counts: _Counts) -> tuple[str, ...]:
    return *_execution_cells(counts), f"{counts.bytes or 0:,}", f"{counts.silent_bytes or 0:,}"


def _where(entry: StoreEntry) -> tuple[str, str]:
    return source_location(entry.file, entry.line), entry.function


def _levels(result: Stores) -> list[str]:
    if not result.optimisation:
        return []
    return [f"judged at {', '.join(result.optimisation)}"]


def _name(result: Stores) -> str:
    """A long list of files is cut between two of them."""
    name = result.program
    if len(name) > _LONGEST_NAME:
        start = name[: _LONGEST_NAME - len("...")]
        name = start.rpartition(" ")[0] + " ..."
    return printable(name)
