"""Each function's source and instructions, in the form that code.js shows side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firmsight.analysis.profile.listing import ListedInstruction
from firmsight.analysis.stores.result import StoreEntry
from firmsight.report.html.sources import Sources
from firmsight.report.plain import place, printable
from firmsight.report.stores.findings import Finding


@dataclass
class _Line:
    cycles: float = 0
    stalls: Counter[str] = field(default_factory=Counter)
    findings: list[list[str]] = field(default_factory=list)  # each a message, then its reasons


def code_by_function(
    instructions: Iterable[ListedInstruction],
    findings: Iterable[Finding],
    remarks: Mapping[tuple[str, int], str],
    stores: Iterable[StoreEntry] = (),
) -> dict[str, Any]:
    """`remarks` go beside instructions, by function and address. `stores` add their lines to those shown."""
    listed = defaultdict(list)
    lines: dict[str, dict[tuple[str, int], _Line]] = defaultdict(lambda: defaultdict(_Line))
    holders = defaultdict(set)  # the functions that a line was compiled or inlined into
    for each in instructions:
        listed[each.function].append(each)
        if each.source:
            line = lines[each.function][each.source.file, each.source.line]
            line.cycles += each.cycles
            line.stalls.update(each.stalls)
            holders[each.source.file, each.source.line].add(each.function)
    for store in stores:
        if store.file and store.line:
            lines[store.function].setdefault((store.file, store.line), _Line())
    for found in findings:
        for function in holders.get((found.file, found.line)) or [found.function]:
            lines[function][found.file, found.line].findings.append([found.message, *found.reasons])
    sources = Sources()
    return {
        printable(name): _function(listed[name], lines[name], remarks, sources) for name in sorted({*listed, *lines})
    }


def _function(
    instructions: Sequence[ListedInstruction],
    lines: dict[tuple[str, int], _Line],
    remarks: Mapping[tuple[str, int], str],
    sources: Sources,
) -> dict[str, Any]:
    files = list(dict.fromkeys(file for file, _ in lines))
    rows = [
        (
            each.address,
            each.text,
            round(each.cycles, 1),
            each.runs,
            each.stalls,
            files.index(each.source.file) if each.source else None,
            each.source.line if each.source else None,
            remarks.get((each.function, each.address)),
        )
        for each in instructions
    ]
    return {"files": [_file(file, lines, sources) for file in files], "instructions": rows}


def _file(file: str, all_lines: dict[tuple[str, int], _Line], sources: Sources) -> dict[str, Any]:
    lines = {number: line for (other, number), line in all_lines.items() if other == file}
    excerpt = sources.excerpt(file, lines)
    shown = ((number, lines.get(number, _Line())) for number in sorted({*lines, *excerpt}))
    rows = [(at, excerpt.get(at, []), round(each.cycles, 1), each.stalls, each.findings) for at, each in shown]
    found, _ = sources.read(file)
    remark = "" if found == Path(file) else f"not there, so ./{found} is shown, which may be another file"
    remark = remark if found else "not found: make the report in the project's folder"
    return {"name": printable(place(file, None)), "remark": printable(remark), "isFound": bool(found), "lines": rows}
