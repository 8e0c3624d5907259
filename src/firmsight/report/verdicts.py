"""Benchmarks against their budgets, as text, Markdown and JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from firmsight.analysis.gates.budgets import Limit, Status, Verdict
from firmsight.report.markdown import code, markdown_table
from firmsight.report.plain import Table, counted, duration, page, printable


def verdicts_text(verdicts: Sequence[Verdict]) -> str:
    return page(_table(verdicts).lines(0), [_summary(verdicts)])


def verdicts_markdown(verdicts: Sequence[Verdict]) -> str:
    notes = [f"- {code(each.name)}: {code(note)}" for each in verdicts for note in (each.error, *each.warnings) if note]
    return page([f"### {_summary(verdicts)}"], markdown_table(_table(verdicts)), notes)


def verdicts_junit(verdicts: Sequence[Verdict], file: str) -> str:
    """A test case for each benchmark."""
    counts, root = Counter(each.status for each in verdicts), Element("testsuites")
    totals = {"tests": str(len(verdicts)), "failures": str(counts[Status.OVER]), "errors": str(counts[Status.ERROR])}
    suite = SubElement(root, "testsuite", {"name": printable(file), **totals})
    for each in verdicts:
        case = SubElement(suite, "testcase", classname="firmsight", name=printable(each.name))
        if each.status is not Status.PASSED:
            problem = printable(each.error or excess(each))
            SubElement(case, "error" if each.error else "failure", message=problem).text = problem
        SubElement(case, "system-out").text = "\n".join([*map(_in_words, each.limits), *map(printable, each.warnings)])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)).decode() + "\n"


def excess(verdict: Verdict) -> str:
    return "; ".join(_in_words(each) for each in verdict.limits if each.over) + "."


def _in_words(limit: Limit) -> str:
    used, budget = _figures(limit)
    return f"{limit.measure} {used}, where the budget is {budget}"


def _figures(limit: Limit) -> tuple[str, str]:
    if limit.measure != "time":
        return f"{limit.used:,}", f"{limit.budget:,}"
    used, budget = duration(limit.used), duration(limit.budget)
    return f"over {used}" if limit.over and used == budget else used, budget


def _summary(verdicts: Sequence[Verdict]) -> str:
    counts = Counter(each.status for each in verdicts)
    problems = {"over budget": counts[Status.OVER], "could not be measured": counts[Status.ERROR]}
    listed = ", ".join(f"{count:,} {problem}" for problem, count in problems.items() if count)
    return f"{counted(len(verdicts), 'benchmark')}: {listed or 'all within budget'}"


def _table(verdicts: Sequence[Verdict]) -> Table:
    rows = []
    for each in verdicts:
        where = each.name, each.board or ""
        for limit in each.limits:
            share = f"{limit.used / limit.budget:.1%}" if limit.budget else ""
            rows.append((*_figures(limit), share, "OVER" if limit.over else "ok", limit.measure, *where))
        if each.error:
            rows.append(("", "", "", "ERROR", "", *where))
    return Table("Budgets", ("used", "budget", "share", "", "measure", "benchmark", "board"), rows, names=3)
