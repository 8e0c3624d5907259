"""A check against measurements, as text and as a picture."""

from __future__ import annotations

import io
from statistics import median
from typing import TYPE_CHECKING

from firmsight.report.plain import counted, page, printable, table

if TYPE_CHECKING:
    from firmsight.analysis.check.accuracy import Check

_ARM = 10  # characters on each side of zero
_LEAST_SCALE = 0.05


def check_text(check: Check) -> str:
    scale = max(check.worst_error, _LEAST_SCALE)
    rows = [
        (f"{row.measured:,.0f}", f"{row.predicted:,}", f"{row.error:+z.1%}", _bar(row.error / scale), name)
        for row in check.rows
        for name in [f"{row.program} {row.call or ''}"]
    ]
    axis = f"{-scale:<+{_ARM}.0%}0{scale:>+{_ARM}.0%}"
    return page([_title(check)], table(("measured", "predicted", "error", axis, "program"), rows, 2), [_summary(check)])


def check_plot(check: Check, file_type: str) -> bytes:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure((10, 4.4), dpi=120, layout="constrained")
    figure.suptitle(f"{_title(check)}\n{_summary(check)}", parse_math=False, wrap=True)
    cycles, errors = figure.subplots(1, 2)
    measured = [row.measured for row in check.rows]
    cycles.axline((1, 1), (10, 10), color="grey", linewidth=1)
    cycles.scatter(measured, [max(row.predicted, 1) for row in check.rows], 16)
    limits = min(measured) / 2, max(measured) * 2
    cycles.set(xscale="log", yscale="log", xlim=limits, xlabel="measured cycles", ylabel="predicted cycles")
    cycles.set_ylim(
        min(limits[0], *(max(row.predicted, 1) / 2 for row in check.rows)), limits[1] * (1 + check.worst_error)
    )
    cycles.tick_params(which="minor", labelbottom=False, labelleft=False)
    errors.axhline(0, color="grey", linewidth=1)
    rates = [row.measured / max(row.instructions, 1) for row in check.rows]
    errors.scatter(rates, [100 * row.error for row in check.rows], 16)
    rate, worst = max(zip(rates, check.rows, strict=True), key=lambda each: abs(each[1].error))
    label, side = printable(worst.call or worst.program)[-40:], "right" if rate > median(rates) else "left"
    errors.annotate(f"  {label}  ", (rate, 100 * worst.error), ha=side, va="center", fontsize=8, parse_math=False)
    errors.set(xlabel="measured cycles per instruction", ylabel="error (%)")
    content = io.BytesIO()
    figure.savefig(content, format=file_type)
    return content.getvalue()


def _title(check: Check) -> str:
    return printable(f"{check.measurements} against {check.board}, {check.model} model")


def _summary(check: Check) -> str:
    rows = counted(len(check.rows), "row")
    return f"Mean error {check.mean_error:.2%}, worst {check.worst_error:.2%}, over {rows}."


def _bar(share: float) -> str:
    length = round(abs(share) * _ARM)
    return f"{'#' * length * (share < 0):>{_ARM}}|{'#' * length * (share > 0)}"
