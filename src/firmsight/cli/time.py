"""firmsight time"""

from pathlib import Path
from typing import Annotated

import typer

from firmsight.analysis.budget import Budget, parse_budget
from firmsight.cli import options, running
from firmsight.cli.options import ExitCode, Format, complain
from firmsight.errors import FirmsightError


def _budget(text: str) -> Budget:
    try:
        return parse_budget(text)
    except FirmsightError as error:
        raise typer.BadParameter(str(error)) from error


def command(
    context: typer.Context,
    program: Annotated[list[Path], typer.Argument(help="An ELF file, or C and assembly files to build.")],
    board: options.Board = None,
    clock: running.Clock = None,
    call: running.Call = "main",
    arg: running.Arguments = None,
    setup: running.Setup = None,
    load: running.Load = None,
    warm_up: running.WarmUp = 0,
    max_instructions: running.MaxInstructions = None,
    model: options.Model = "pipeline",
    budget: Annotated[
        Budget | None, typer.Option(parser=_budget, metavar="CYCLES|TIME", help="Exit 3 past this: 50000, 20us, 1ms.")
    ] = None,
    cc: options.Compiler = None,
    top: options.Top = 10,
    output_format: options.OutputFormat = Format.TEXT,
    output: options.Output = None,
) -> None:
    """Run a program, and report its cycles by function and source line.

    Flags after -- go to the compiler, as in: firmsight time fir.c -- -Os -DTAPS=64
    """
    buffers = running.buffers(load)
    options.protect_inputs(output, [*program, *buffers.values()])
    with running.progress() as on_progress, running.program_output() as on_output:
        from firmsight.analysis.profile import time_program

        profile = time_program(
            program,
            call=call,
            args=arg or (),
            setup=setup,
            load=buffers,
            warm_up=warm_up,
            board=board,
            clock_mhz=clock,
            model=model,
            max_instructions=max_instructions,
            cc=cc,
            cflags=context.obj or (),
            on_output=on_output,
            on_progress=on_progress,
        )
    from firmsight.report.json_format import profile_json
    from firmsight.report.text import profile_text

    result = profile_json(profile) if output_format is Format.JSON else profile_text(profile, top)
    options.deliver(result, output, profile.warnings)
    running.end_with(profile.stop, profile.error)
    if budget and profile.cycles > (allowed := budget.cycles_at(profile.clock_mhz)):
        complain("over budget", f"{profile.cycles:,} cycles, where {budget.text} allows {allowed:,}.")
        raise typer.Exit(ExitCode.OVER_BUDGET)
