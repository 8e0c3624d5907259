"""firmsight check"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import (
    deliver,
    progress_bar,
    protect_inputs,
    require_distinct,
)
from firmsight.files import write_file

_PLOT_TYPES = ("png", "svg", "pdf")


def command(
    measurements: Annotated[Path, typer.Argument(help="A CSV file with the columns program and cycles.")],
    board: options.MeasuredBoard,
    model: options.Model = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")] = None,
    jobs: options.Jobs = None,
    output_format: options.OutputFormat = "text",
    output: options.Output = None,
) -> None:
    """Compare a model with cycle counts measured on a chip."""
    plot_type = plot.suffix.lower().removeprefix(".") if plot else ""
    if plot and plot_type not in _PLOT_TYPES:
        raise typer.BadParameter("its name must end in .png, .svg or .pdf.", param_hint="--plot")
    protect_inputs(output, [measurements, Path(board)])
    protect_inputs(plot, [], "--plot")
    require_distinct(output, plot, "--plot")
    with progress_bar("{task.completed}/{task.total}") as bar:
        from firmsight.analysis.check.accuracy import check
        from firmsight.report.check import check_plot, check_text
        from firmsight.report.formatting import as_json

        task = bar.add_task("Running", total=1)
        checked = check(
            measurements, board, model, jobs, lambda done, total: bar.update(task, completed=done, total=total)
        )
    result = as_json("firmsight.check/1", asdict(checked)) if output_format == "json" else check_text(checked)
    deliver(result, output, checked.warnings)
    if plot:
        write_file(plot, check_plot(checked, plot_type))
