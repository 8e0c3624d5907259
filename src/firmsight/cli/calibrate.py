"""firmsight calibrate"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import (
    Level,
    command_line,
    complain,
    deliver,
    needing_lab,
    progress_bar,
    protect_folder,
)
from firmsight.errors import FirmsightError
from firmsight.run.options import TargetOptions

if TYPE_CHECKING:
    from firmsight.calibrate.correction import Correction
    from firmsight.calibrate.result import Calibration

_SCRATCH = "scratch"


def command(
    files: Annotated[list[Path], typer.Argument(help="Measurements files; or traces, with the ELF that was traced.")],
    board: options.MeasuredBoard,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="It then serves as --board.")],
    clock: options.Clock = None,
    parameters_only: Annotated[
        bool, typer.Option("--parameters-only", help="From counts: try no learned model, which needs [lab].")
    ] = False,
    start_from: Annotated[
        str, typer.Option("--from", metavar="NAME|DIR", help="From traces: the model to fine-tune, or scratch.")
    ] = "catreen",
    warm_up: Annotated[
        int, typer.Option(min=0, metavar="N", help="From traces: leave out each block's first N executions.")
    ] = 1,
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="From traces. Default: by their size.")] = None,
    jobs: options.Jobs = None,
    output_format: options.OutputFormat = "text",
) -> None:
    """Make a board that matches your chip, from its cycle counts or its instruction traces."""
    from rich.markup import escape

    from firmsight.calibrate.inputs import sort_inputs
    from firmsight.calibrate.result import calibration_json, calibration_text, staging
    from firmsight.report.formatting import printable

    inputs = sort_inputs(files)
    with progress_bar() as bar, staging(output, board) as draft:
        task = bar.add_task("Starting", total=None)

        def report(step: str) -> None:
            bar.update(task, description=escape(printable(step)))

        if inputs.measurements:
            result = _from_counts(inputs.measurements, board, clock, draft, parameters_only, jobs, report)
        else:
            target = TargetOptions(board=board, clock_mhz=clock)
            start = None if start_from == _SCRATCH else start_from
            result = _from_traces(inputs.traces, target, draft, output, start, warm_up, epochs, report)
    if output_format == "json":
        deliver(calibration_json(result, output), None, result.warnings)
    else:
        deliver(calibration_text(result, output), None, result.warnings)


def _from_counts(
    files: list[Path],
    board: str,
    clock: float | None,
    draft: Path,
    parameters_only: bool,
    jobs: int | None,
    report: Callable[[str], None],
) -> "Calibration":
    from firmsight.analysis.check.measurements import read_measurements
    from firmsight.boards.catalogue import load_board
    from firmsight.calibrate.counts import calibrate_from_counts

    rows = [row for path in files for row in read_measurements(path)]
    target = load_board(board, clock)
    correction = None if parameters_only else _correction()
    return calibrate_from_counts(rows, target, draft, correction, jobs, command_line(), report)


def _correction() -> "type[Correction] | None":
    try:
        with needing_lab("fine-tuning"):
            from firmsight.calibrate.correction import Correction
    except FirmsightError as error:
        complain(Level.WARNING, f"Only the parameters are fitted: {error}")
        return None
    return Correction


def _from_traces(
    traces: list[tuple[Path, Path | None]],
    target: TargetOptions,
    draft: Path,
    output: Path,
    start_from: str | None,
    warm_up: int,
    epochs: int | None,
    report: Callable[[str], None],
) -> "Calibration":
    with needing_lab():
        from firmsight.calibrate.traces import calibrate_from_traces
    from firmsight.analysis.profile.traced import open_recording
    from firmsight.timing.learned.card import model_folder

    opened = [open_recording(trace, program, target) for trace, program in traces]
    recordings = [recording for recording, _ in opened]
    _, board = opened[0]
    if start_from:
        protect_folder(output, model_folder(start_from, board.core))
    return calibrate_from_traces(recordings, board, draft, start_from, warm_up, epochs, command_line(), report)
