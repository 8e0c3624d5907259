"""firmsight stores"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from firmsight.cli import options
from firmsight.cli.output import Level, Problem, check_destination, deliver, end_with, progress_bar, protect_inputs
from firmsight.cli.running import given_flags, level_of, observing, takes_options
from firmsight.report.formatting import printable
from firmsight.run.options import RunOptions, TargetOptions

if TYPE_CHECKING:
    from firmsight.analysis.stores.emulated_run import Measurement
    from firmsight.analysis.stores.result import PredictionOptions, Stores

Format = Literal["text", "json", "csv", "html", "sarif", "lines"]

_COUNTS_SUFFIX = ".jsonl"


@takes_options(without=("cc",))
def command(
    program: Annotated[
        list[Path],
        typer.Argument(help="C files, LLVM IR, a compile_commands.json, an ELF to measure, or recorded counts."),
    ],
    *,
    measure: Annotated[bool, typer.Option("--measure", help="Run it in the emulator, and count.")] = False,
    nvm: Annotated[
        list[str] | None,
        typer.Option(metavar="SECTION|SYMBOL|RANGE", help="Count only writes to this memory. Repeat it."),
    ] = None,
    junk: Annotated[bool, typer.Option("--junk", help="The heap and stack always start with junk.")] = False,
    precision: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Flag so few that this share, from 0 to 1, is right.")
    ] = None,
    recall: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Flag so many that this share of silent stores is found.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each store is flagged.")] = False,
    model: options.StoreModel = None,
    compile_commands: Annotated[
        Path | None,
        typer.Option(
            "--compile-commands", "-p", metavar="FILE|DIR", help="Default: the nearest compile_commands.json."
        ),
    ] = None,
    cc: Annotated[
        str | None, typer.Option(metavar="COMPILER", help="Whose target and headers count; gcc for this computer's.")
    ] = None,
    run: RunOptions,
    target: TargetOptions,
    top: options.Top = 20,
    output_format: Annotated[Format, options.FORMAT] = "text",
    output: options.Output = None,
) -> None:
    """List the stores likely to write what memory already holds, or count them in a run.

    Flags after -- go to the compiler, as in: firmsight stores src/*.c -- -Os -Iinclude
    """
    from firmsight.analysis.stores.result import PredictionOptions

    if not measure:
        _refuse_run_options(run, target, nvm, junk)
    protect_inputs(output, [*program, compile_commands] if compile_commands else program)
    check_destination(output_format, output)
    target = replace(target, cc=cc)
    prediction = PredictionOptions(model, precision, recall, explain, compile_commands)
    is_page = output_format == "html"
    measurement = None
    if any(map(_holds_counts, program)):
        stores = _recorded(program, asks_for_more=measure or explain)
    elif measure:
        with observing() as observer:
            from firmsight.analysis.stores.measured import count_stores

            memories = tuple(nvm or ())
            stores, measurement = count_stores(program, run, target, memories, prediction, observer, in_detail=is_page)
    else:
        stores = _predicted(program, target, replace(prediction, explain=explain or is_page))
    deliver(_written(stores, measurement, output_format, top), output, stores.warnings)
    end_with(_problems(stores, output_format))


def _refuse_run_options(run: RunOptions, target: TargetOptions, nvm: list[str] | None, junk: bool) -> None:
    flags = given_flags(run, target)
    if nvm:
        flags.add("--nvm")
    if junk:
        flags.add("--junk")
    if flags:
        raise typer.BadParameter("it is about a run, so add --measure.", param_hint=min(flags))


def _holds_counts(path: Path) -> bool:
    return path.suffix.lower() == _COUNTS_SUFFIX


def _recorded(program: list[Path], asks_for_more: bool) -> "Stores":
    if asks_for_more or not all(map(_holds_counts, program)):
        raise typer.BadParameter("give recorded counts alone, with no other files, --measure or --explain.")
    from firmsight.analysis.stores.recorded import recorded_stores

    return recorded_stores(program)


def _predicted(program: list[Path], target: TargetOptions, prediction: "PredictionOptions") -> "Stores":
    with progress_bar("{task.fields[file]}") as bar:
        task = bar.add_task("Analysing", total=None, file="")
        from rich.markup import escape

        from firmsight.analysis.stores.predicted import predict

        return predict(program, target, prediction, lambda name: bar.update(task, file=escape(printable(name))))


def _written(stores: "Stores", measurement: "Measurement | None", output_format: Format, top: int) -> str:
    from firmsight.report.stores.data import stores_csv, stores_json
    from firmsight.report.stores.findings import stores_lines, stores_sarif
    from firmsight.report.stores.text import stores_text

    match output_format:
        case "text":
            return stores_text(stores, top)
        case "json":
            return stores_json(stores)
        case "csv":
            return stores_csv(stores)
        case "sarif":
            return stores_sarif(stores)
        case "lines":
            return stores_lines(stores)
        case "html":
            from firmsight.report.html.pages import stores_html

            return stores_html(stores, measurement)


def _problems(stores: "Stores", output_format: Format) -> Iterator[Problem]:
    needs_lines = output_format in ("lines", "sarif")
    if needs_lines and stores.stores and not any(each.line for each in stores.stores):
        yield Level.WARNING, "No store has a source line, so none is listed. Build with -g."
    for failure in stores.failures:
        yield Level.ERROR, failure.message
    if stores.error:
        yield level_of(stores.stop), stores.error
