"""Each function's source and instructions, in the form that code.js shows side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firmsight.analysis.profile.listing import ListedInstruction
from firmsight.analysis.stores.result import StoreEntry
from firmsight.report.formatting import printable, source_location
from firmsight.report.html.sources import Sources
from firmsight.report.stores.findings import Finding

Remarks = Mapping[tuple[str, int], str]  # to go beside instructions, by function and address


@dataclass
class _Line:
    cycles: float = 0
    stalls: Counter[str] = field(default_factory=Counter)
    findings: list[list[str]] = field(default_factory=list)  # each a message, then its reasons


@dataclass
class _Function:
    instructions: list[ListedInstruction] = field(default_factory=list)
    files: dict[str, dict[int, _Line]] = field(default_factory=dict)  # each one's lines, by number

    def line(self, file: str, number: int) -> _Line:
        """Asking for one adds it to those that are shown."""
        lines = self.files.setdefault(file, {})
        if number not in lines:
            lines[number] = _Line()
        return lines[number]


def code_by_function(
    instructions: Iterable[ListedInstruction],
    findings: Iterable[Finding],
    remarks: Remarks,
    stores: Iterable[StoreEntry] = (),
) -> dict[str, Any]:
    """`stores` add their lines to those shown."""
    functions: dict[str, _Function] = defaultdict(_Function)
    holders = defaultdict(set)  # the functions that a line was compiled or inlined into
    for instruction in instructions:
        function = functions[instruction.function]
        function.instructions.append(instruction)
        if source := instruction.source:
            line = function.line(source.file, source.line)
            line.cycles += instruction.cycles
            line.stalls.update(instruction.stalls)
            holders[source.file, source.line].add(instruction.function)
    for store in stores:
        if store.file and store.line:
            functions[store.function].line(store.file, store.line)
    for finding in findings:
        for name in holders.get((finding.file, finding.line)) or [finding.function]:
            line = functions[name].line(finding.file, finding.line)
            line.findings.append([finding.message, *finding.reasons])
    sources = Sources()
    return {printable(name): _function_data(functions[name], remarks, sources) for name in sorted(functions)}


def _function_data(function: _Function, remarks: Remarks, sources: Sources) -> dict[str, Any]:
    files = list(function.files)
    return {
        "files": [_file_data(file, lines, sources) for file, lines in function.files.items()],
        "instructions": [_instruction_row(each, files, remarks) for each in function.instructions],
    }


def _instruction_row(instruction: ListedInstruction, files: Sequence[str], remarks: Remarks) -> tuple[object, ...]:
    """Rows are lists and not objects, since a page may have hundreds of thousands."""
    file_index = None
    line = None
    if instruction.source:
        file_index = files.index(instruction.source.file)
        line = instruction.source.line
    return (
        instruction.address,
        instruction.text,
        round(instruction.cycles, 1),
        instruction.runs,
        instruction.stalls,
        file_index,
        line,
        remarks.get((instruction.function, instruction.address)),
    )


def _file_data(file: str, lines: Mapping[int, _Line], sources: Sources) -> dict[str, Any]:
    excerpt = sources.excerpt(file, lines)
    rows = []
    for number in sorted({*lines, *excerpt}):
        line = lines.get(number) or _Line()
        tokens = excerpt.get(number, [])
        rows.append((number, tokens, round(line.cycles, 1), line.stalls, line.findings))
    found, _ = sources.read(file)
    return {
        "name": printable(source_location(file, None)),
        "remark": printable(_remark_on_file(file, found)),
        "isFound": found is not None,
        "lines": rows,
    }


def _remark_on_file(file: str, found: Path | None) -> str:
    if found is None:
        return "not found: make the report in the project's folder"
    if found != Path(file):
        return f"not there, so ./{found} is shown, which may be another file"
    return ""
