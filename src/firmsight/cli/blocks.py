"""firmsight blocks"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from firmsight.analysis.garbage_collection import stop_collecting
from firmsight.cli import options
from firmsight.cli.output import check_destination, deliver, progress_bar, protect_inputs
from firmsight.cli.running import takes_options
from firmsight.run.options import TargetOptions

if TYPE_CHECKING:
    from firmsight.analysis.profile.listing import Listing
    from firmsight.analysis.static.estimates import Estimates

Format = Literal["text", "json", "csv", "html"]


@takes_options(only=("board", "cc", "cflags"))
def command(
    program: Annotated[list[Path], typer.Argument(help="An ELF, object, C or assembly file.")],
    *,
    target: TargetOptions,
    model: options.Model = None,
    function: Annotated[str | None, typer.Option(metavar="FUNC", help="Only this function.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Share out each block's cycles among its instructions.")
    ] = False,
    top: options.Top = 40,
    output_format: Annotated[Format, options.FORMAT] = "text",
    output: options.Output = None,
) -> None:
    """Predict the cycles of each basic block and loop, without running anything.

    Flags after -- go to the compiler, as in: firmsight blocks fir.c -- -Os
    """
    protect_inputs(output, program)
    check_destination(output_format, output)
    stop_collecting()
    with progress_bar() as bar:
        bar.add_task("Estimating", total=None)
        from firmsight.analysis.static.estimates import estimate

        estimates, listing = estimate(program, target, model, function, explain, is_listed=output_format == "html")
        result = _written(estimates, listing, output_format, top)
    deliver(result, output, estimates.warnings)


def _written(estimates: "Estimates", listing: "Listing", output_format: Format, top: int) -> str:
    from firmsight.report.estimates import estimates_csv, estimates_json, estimates_text

    match output_format:
        case "text":
            return estimates_text(estimates, top)
        case "json":
            return estimates_json(estimates)
        case "csv":
            return estimates_csv(estimates)
        case "html":
            from firmsight.report.html.pages import estimates_html

            return estimates_html(estimates, listing)
