"""Silent stores as text, JSON and CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from firmsight.analysis.stores.result import COUNTS, RegionWrites, StoreEntry, Stores, by_line
from firmsight.report.json_format import as_json
from firmsight.report.plain import for_spreadsheet, page, place, printable, top_rows
from firmsight.stores.features.catalogue import CODES
from firmsight.stores.rules import PRECISION, in_words

_OFTEN = 0.5
_DESKTOP = "That code ran on a desktop processor. Expect less on firmware, and use --measure where you can."
_ALWAYS_THERE = ("file", "line", "function")
_NO_COLUMN = ("features", "attributions")
_STRONGEST = 3
_IMPLIED = {"Ozr": "Rzr", "Hpr": "Hsm", "Kas": "Ksm"}  # the second says nothing that the first does not
_COUNT_HEADINGS = ("executions", "silent", "share", "bytes", "silent bytes")


def stores_text(result: Stores, top: int) -> str:
    if result.regions is not None:
        paragraphs = _measured(result, top)
    else:
        paragraphs = _predicted(result, top) if result.model else _recorded(result, top)
    if result.base_probability is not None:
        paragraphs += _reasons(result, top)
    return page(*paragraphs, map(printable, result.assumptions))


def stores_json(result: Stores) -> str:
    """A field that does not apply is left out."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return value if not value or isinstance(value[0], str) else list(map(plain, value))
        if hasattr(value, "__dict__"):
            return {
                name: plain(each) for name, each in vars(value).items() if each is not None or name in _ALWAYS_THERE
            }
        return value

    return as_json("firmsight.stores/1", plain(result))


def stores_csv(result: Stores) -> str:
    """A row for each store, and a column for each feature. With counts, `lab train stores` can learn from it."""
    fields = (
        [name for name in vars(result.stores[0]) if name not in _NO_COLUMN] if result.stores else list(_ALWAYS_THERE)
    )
    fields = [name for name in fields if name in _ALWAYS_THERE or any(vars(e)[name] is not None for e in result.stores)]
    codes = CODES if result.model else ()
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*fields, *codes])
    for entry in result.stores:
        features = set(entry.features)
        writer.writerow([*(_cell(vars(entry)[name]) for name in fields), *(int(code in features) for code in codes)])
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return " and ".join(value)
    return int(value) if isinstance(value, bool) else for_spreadsheet(value)


def _predicted(result: Stores, top: int) -> list[Iterable[str]]:
    likely = _flagged(result)
    often = [each for each in result.stores if not each.likely_silent and (each.silent_share or 0) >= _OFTEN]
    often.sort(key=lambda each: -(each.silent_share or 0))
    total = _count(len(result.stores), "store")
    trust = [
        f"Flagged from P = {result.threshold:.2f}. On code that the model had not seen, that was right for",
        f"{result.expected_precision:.0%} of the stores flagged, and found {result.expected_recall:.0%} of the silent.",
    ]
    return [
        [f"{_name(result)}: {len(likely):,} of {total} flagged as always silent; not run"],
        _prediction_rows(likely, top),
        ["Less sure, but expected to be silent on most runs:", *_prediction_rows(often, top)] if often else [],
        [" ".join(trust), *([_DESKTOP] if result.model == "shipped" else [])],
    ]


def _flagged(result: Stores) -> list[StoreEntry]:
    return sorted((each for each in result.stores if each.likely_silent), key=lambda each: -(each.probability or 0))


def _without_copies(entries: Iterable[StoreEntry]) -> list[StoreEntry]:
    """Inlining and unrolling make copies of a store. The first of a line stands for all."""
    first: dict[object, StoreEntry] = {}
    for each in entries:
        first.setdefault((each.file, each.line, each.function), each)
    return list(first.values())


def _prediction_rows(entries: Iterable[StoreEntry], top: int) -> list[str]:
    rows = [
        (*_prediction(each), place(each.file, each.line), each.function, each.kind or "")
        for each in _without_copies(entries)
    ]
    return top_rows(("P(always)", "silent share", "line", "function", "kind"), rows, top, names=3)


def _reasons(result: Stores, top: int) -> list[Iterable[str]]:
    paragraphs: list[Iterable[str]] = []
    for each in _without_copies(_flagged(result))[: top or None]:
        where = f"{place(each.file, each.line)}, in {each.function}"
        strongest = _strongest(each.attributions or {})
        paragraphs.append(
            [
                printable(
                    f"{where}: P = {each.probability:.2f}, against {result.base_probability:.2f} for a typical store"
                ),
                *(f"  {value:+.2f}  it {in_words(term)}" for term, value in strongest),
                f"  rule:  {_rule(each)}",
                f"  hint:  {each.advice}",
            ]
        )
    return paragraphs or [["No store is flagged, so there is nothing to explain. --recall 0.8 flags more."]]


def _strongest(attributions: dict[str, float]) -> list[tuple[str, float]]:
    merged = dict(attributions)
    for term in _IMPLIED.keys() & attributions.keys():
        merged[term] += merged.pop(_IMPLIED[term], 0)
    return sorted(merged.items(), key=lambda item: -item[1])[:_STRONGEST]


def _rule(each: StoreEntry) -> str:
    if not each.rule:
        return "None of the model's rules fits it."
    is_weak = (each.rule_precision or 0) < PRECISION
    weakness = f" (A weak rule: the model flags only {each.rule_precision:.1%} of such stores.)" * is_weak
    return f"It {'; '.join(map(in_words, each.rule))}.{weakness}"


def _measured(result: Stores, top: int) -> list[Iterable[str]]:
    regions, lines = result.regions or (), result.lines or ()
    where = f" to {', '.join(result.nvm)}" if result.nvm else ""
    sizes = f"{_sum(regions, 'silent_bytes'):,} of {_sum(regions, 'bytes'):,} bytes"
    summary = [
        f"{_name(result)}: {result.call} on {result.board}",
        f"{_silent_writes(regions, where)}: {sizes}",
        *([f"PARTIAL: stopped early ({result.stop}); these figures cover only what ran"] if result.partial else []),
    ]
    stores = by_line(result.stores) if result.model else []
    others = _count_rows(by_line(lines, less=stores), top)
    return [
        map(printable, summary),
        top_rows((*_COUNT_HEADINGS, "region"), [(*_counts(each), each.region) for each in regions], 0),
        _count_rows(stores, top, "predicted share", "P(always)"),
        ["Other writes, such as pushes, spills and those of libraries:", *others]
        if result.model and others
        else others,
    ]


def _count_rows(entries: Iterable[StoreEntry], top: int, *predicted: str) -> list[str]:
    cells = [
        (*_counts(each), *(_prediction(each)[::-1] if predicted else ()), place(each.file, each.line), each.function)
        for each in sorted(entries, key=lambda each: (-(each.silent_bytes or 0), -(each.bytes or 0)))
    ]
    return top_rows((*_COUNT_HEADINGS, *predicted, "line", "function"), cells, top, names=2)


def _recorded(result: Stores, top: int) -> list[Iterable[str]]:
    entries, lines = result.stores, sorted(by_line(result.stores), key=lambda each: -(each.silent or 0))
    always = sum(each.silent == each.executions for each in entries)
    cells = [(*_counts(each)[:3], place(each.file, each.line), each.function) for each in lines]
    summary = [
        f"{_name(result)}: {_silent_writes(entries)}",
        f"{always:,} of the {_count(len(entries), 'store')} that ran were always silent",
    ]
    return [summary, top_rows((*_COUNT_HEADINGS[:3], "line", "function"), cells, top, names=2)]


def _silent_writes(entries: Sequence[StoreEntry | RegionWrites], where: str = "") -> str:
    executions, silent = _sum(entries, "executions"), _sum(entries, "silent")
    return f"{silent:,} of {_count(executions, 'write')}{where} were silent ({silent / max(executions, 1):.1%})"


def _sum(entries: Sequence[StoreEntry | RegionWrites], name: str) -> int:
    return sum(getattr(each, name) for each in entries)


def _counts(each: StoreEntry | RegionWrites) -> Sequence[str]:
    executions, silent, size, silent_size = (f"{vars(each)[name] or 0:,}" for name in COUNTS)
    return executions, silent, _share(each), size, silent_size


def _share(each: StoreEntry | RegionWrites) -> str:
    return f"{(each.silent or 0) / (each.executions or 1):.1%}"


def _prediction(each: StoreEntry) -> tuple[str, str]:
    return f"{each.probability:.2f}", f"{each.silent_share:.0%}"


def _name(result: Stores) -> str:
    return printable(result.program if len(result.program) <= 80 else f"{result.program[:77].rpartition(' ')[0]} ...")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
