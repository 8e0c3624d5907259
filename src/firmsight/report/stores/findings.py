"""The stores that are worth a look, each at its place in the source: for an editor, and as SARIF."""

import codecs
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

from firmsight.analysis.stores.result import StoreEntry, Stores
from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.machine.outcome import FAILURES
from firmsight.report.formatting import counted, printable, source_location
from firmsight.report.stores.text import OFTEN, reasons_for

_ROOT = "SRCROOT"
_MOST_SOURCE_BYTES = 64 << 20


@dataclass(frozen=True)
class Rule:
    """A kind of finding, in SARIF's terms."""

    id: str
    level: str
    description: str


_MEASURED = Rule("silent-store", "warning", "In a run, this store mostly wrote the value that memory already held.")
_PREDICTED = Rule(
    "likely-silent-store", "note", "A model expects this store always to write the value that memory already holds."
)


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    column: int | None
    function: str
    rule: Rule
    message: str
    reasons: list[str]


def findings_of(result: Stores, least_share: float = OFTEN) -> list[Finding]:
    """Counts overrule a prediction. The copies that inlining and unrolling make of a store are one finding."""
    by_place = defaultdict(list)
    for store in result.stores:
        if store.file and store.line:
            by_place[store.file, store.line, store.column or 0].append(store)
    findings = []
    for (file, line, column), copies in sorted(by_place.items()):
        likeliest = max(copies, key=lambda store: store.probability or 0)
        if result.is_only_predicted:
            rule = _PREDICTED
            message = _prediction_message(likeliest)
        else:
            rule = _MEASURED
            message = _count_message(copies, least_share)
        if message is None:
            continue
        finding = Finding(
            file=file,
            line=line,
            column=column or None,
            function=likeliest.function,
            rule=rule,
            message=message,
            reasons=reasons_for(likeliest),
        )
        findings.append(finding)
    return findings


def stores_lines(result: Stores) -> str:
    """As a compiler warns."""
    lines = []
    for finding in findings_of(result):
        where = f"{source_location(finding.file, finding.line)}:{finding.column or 1}"
        warning = f"{where}: warning: {finding.message}, in {finding.function} [{finding.rule.id}]"
        lines.append(f"{printable(warning)}\n")
    return "".join(lines)


def stores_sarif(result: Stores) -> str:
    rules = [_sarif_rule(_MEASURED), _sarif_rule(_PREDICTED)]
    errors = [failure.message for failure in result.failures]
    if result.error and result.stop in FAILURES:
        errors.append(result.error)
    notifications = [{"level": "error", "message": _sarif_message(error)} for error in errors]
    results = []
    for file, findings in groupby(findings_of(result), lambda finding: finding.file):
        lines = _source_lines(file)
        results += [_sarif_result(finding, lines) for finding in findings]
    root_uri = Path.cwd().as_uri().rstrip("/") + "/"
    run = {
        "tool": {"driver": {"name": "firmsight", "version": version("firmsight"), "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": notifications}],
        "originalUriBaseIds": {_ROOT: {"uri": root_uri}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _prediction_message(store: StoreEntry) -> str | None:
    if not store.likely_silent:
        return None
    return f"{store.kind} is likely always silent (P = {store.probability:.2f})"


def _count_message(copies: list[StoreEntry], least_share: float) -> str | None:
    executions = sum(store.executions or 0 for store in copies)
    silent = sum(store.silent or 0 for store in copies)
    if not silent or silent < least_share * executions:
        return None
    return f"{copies[0].kind or 'store'} was silent in {silent:,} of {counted(executions, 'execution')}"


def _source_lines(file: str) -> list[bytes]:
    try:
        return read_file(Path(file), _MOST_SOURCE_BYTES).splitlines()
    except (FirmsightError, OSError):
        return []


def _character_column(finding: Finding, lines: list[bytes]) -> int | None:
    """Compilers count bytes. SARIF counts characters, and no byte order mark. Without the source it is unknown."""
    if finding.column is None or finding.line > len(lines):
        return None
    line = lines[finding.line - 1]
    if finding.column > len(line) + 1:
        return None
    before = line[: finding.column - 1]
    if finding.line == 1:
        before = before.removeprefix(codecs.BOM_UTF8)
    return len(before.decode(errors="surrogateescape")) + 1  # in a code page, each byte is a character


def _sarif_rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.description},
        "defaultConfiguration": {"level": rule.level},
    }


def _sarif_result(finding: Finding, lines: list[bytes]) -> dict[str, Any]:
    region = {"startLine": finding.line}
    if column := _character_column(finding, lines):
        region["startColumn"] = column
    location = {
        "physicalLocation": {"artifactLocation": _sarif_artifact(finding.file), "region": region},
        "logicalLocations": [{"name": finding.function, "kind": "function"}],
    }
    message = _sarif_message(f"This {finding.message}, in {finding.function}.", *finding.reasons)
    return {"ruleId": finding.rule.id, "level": finding.rule.level, "message": message, "locations": [location]}


def _sarif_artifact(file: str) -> dict[str, str]:
    path = source_location(file, None)
    is_absolute = path.startswith("/") or PureWindowsPath(path).drive  # the ELF may come from another system
    if is_absolute:
        return {"uri": "file:///" + quote(path.lstrip("/"), safe="/:", errors="surrogateescape")}
    return {"uri": quote(Path(path).as_posix(), errors="surrogateescape"), "uriBaseId": _ROOT}


def _sarif_message(*lines: str) -> dict[str, str]:
    """SARIF reads square brackets as a link."""
    escaped = [re.sub(r"[][\\]", r"\\\g<0>", printable(line)) for line in lines]
    return {"text": "\n".join(escaped)}
