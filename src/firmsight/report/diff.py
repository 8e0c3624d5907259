"""The difference between two profiles, as text and as Markdown."""

from firmsight.analysis.gates.diff import Diff
from firmsight.report.markdown import code, markdown_table
from firmsight.report.plain import Table, page, printable

_HEADINGS = ("old self", "new self", "change", "", "with callees", "calls", "function")
_HANDLER_HEADINGS = ("old longest", "new longest", "change", "lost", "", "exception", "handler")
_UNCHANGED = "No function changed."


def diff_text(diff: Diff, top: int) -> str:
    title = printable(f"{diff.old} -> {diff.new}")
    functions = _functions(diff).lines(top) or [_UNCHANGED]
    return page([title, _total(diff), *_verdict(diff)], _handlers(diff).lines(top), functions)


def diff_markdown(diff: Diff, top: int) -> str:
    """For a pull request, where standard error is not seen."""
    notes = [f"- **Warning:** {code(each)}" for each in filter(None, [diff.error, *diff.warnings])]
    verdict = [f"**{each}**" if diff.over_budget else each for each in _verdict(diff)]
    functions = markdown_table(_functions(diff), top) or [_UNCHANGED]
    return page([f"### {_total(diff)}"], verdict, notes, markdown_table(_handlers(diff), 0), functions)


def excesses(diff: Diff) -> list[str]:
    found = [_total(diff)] if diff.total_over_budget else []
    for each in diff.handlers:
        if each.is_too_slow:
            found.append(
                f"the longest call of {each.name} rose from {each.old_max_cycles:,} to {each.new_max_cycles:,} cycles"
            )
        if each.loses_more:
            found.append(f"the lost requests of {each.exception} rose from {each.old_lost:,} to {each.new_lost:,}")
    return [f"{each}, where --max-increase allows {_allowed(diff)}." for each in found]


def _total(diff: Diff) -> str:
    share = "" if diff.change is None else f", {diff.change:+.2%}"
    unit = "busy cycles" if diff.leaves_out_idle else "cycles"
    return f"{diff.old_cycles:,} -> {diff.new_cycles:,} {unit} ({diff.new_cycles - diff.old_cycles:+,}{share})"


def _allowed(diff: Diff) -> str:
    return f"{100 * (diff.max_increase or 0):+g}%"


def _verdict(diff: Diff) -> list[str]:
    if diff.max_increase is None or diff.error:
        return []
    if diff.over_budget and not diff.total_over_budget:
        return [f"The total is within the limit of {_allowed(diff)}, and a handler is over it."]
    return [f"{'Over' if diff.over_budget else 'Within'} the limit of {_allowed(diff)}."]


def _handlers(diff: Diff) -> Table:
    rows = []
    for each in diff.handlers:
        old = each.old_max_cycles
        new = each.new_max_cycles
        longest = ["-" if cycles is None else f"{cycles:,}" for cycles in (old, new)]
        share = f"{new / old - 1:+.1%}" if old and new else "-"
        lost = f"{each.old_lost:,} -> {each.new_lost:,}" if each.old_lost != each.new_lost else f"{each.new_lost:,}"
        mark = "OVER" if each.is_too_slow or each.loses_more else ""
        rows.append((*longest, share, lost, mark, each.exception, each.name))
    return Table("Handlers", _HANDLER_HEADINGS, rows, 2, is_whole=True)


def _functions(diff: Diff) -> Table:
    rows = []
    for each in diff.functions:
        old, new = each.old_self_cycles, each.new_self_cycles
        share = f"{new / old - 1:+.1%}" if old and each.status == "changed" else each.status
        calls = f"{each.old_calls:,} -> " * (each.old_calls != each.new_calls) + f"{each.new_calls:,}"
        total = f"{each.new_cycles - each.old_cycles:+,}"
        rows.append((f"{old:,}", f"{new:,}", f"{new - old:+,}", share, total, calls, each.name))
    return Table("Functions", _HEADINGS, rows)
