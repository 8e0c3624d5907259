"""firmsight blocks"""

from pathlib import Path
from typing import Annotated

import typer

from firmsight.analysis.collection import stop_collecting
from firmsight.cli import options
from firmsight.cli.options import Format


def command(
    context: typer.Context,
    program: Annotated[list[Path], typer.Argument(help="An ELF, object, C or assembly file.")],
    board: options.Board = None,
    model: options.Model = None,
    function: Annotated[str | None, typer.Option(metavar="FUNC", help="Only this function.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Share out each block's cycles among its instructions.")
    ] = False,
    cc: options.Compiler = None,
    top: options.Top = 40,
    output_format: options.OutputFormat = Format.TEXT,
    output: options.Output = None,
) -> None:
    """Predict the cycles of each basic block and loop, without running anything.

    Flags after -- go to the compiler, as in: firmsight blocks fir.c -- -Os
    """
    options.protect_inputs(output, program)
    stop_collecting()
    with options.progress_bar() as bar:
        bar.add_task("Estimating", total=None)
        from firmsight.analysis.estimates import estimate_blocks

        estimates = estimate_blocks(
            program, function=function, board=board, model=model, explain=explain, cc=cc, cflags=context.obj or ()
        )
    from firmsight.report.json_format import estimates_json
    from firmsight.report.text import estimates_text

    result = estimates_json(estimates) if output_format is Format.JSON else estimates_text(estimates, top)
    options.deliver(result, output, estimates.warnings)
