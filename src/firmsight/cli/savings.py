"""firmsight savings"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import ExitCode, deliver, protect_inputs
from firmsight.cli.running import observing, takes_options
from firmsight.run.options import RunOptions, TargetOptions


@takes_options(without=("base",))
def command(
    source: Annotated[list[Path], typer.Argument(help="C files, and any assembly or object files that they need.")],
    *,
    nvm: options.Nvm = None,
    memory: options.Memory = None,
    write_cost: options.WriteCost = None,
    cycle_cost: Annotated[
        float | None, typer.Option(metavar="RATIO", help="The energy of a cycle, in reads. Default: 64 pJ's worth.")
    ] = None,
    profile: options.StoreProfile = None,
    model: options.StoreModel = None,
    run: RunOptions,
    target: TargetOptions,
    output_format: options.OutputFormat = "text",
    output: options.Output = None,
) -> None:
    """Build a program under each policy of firmsight cc, run each build in the emulator, and compare them.

    Flags after -- go to the compiler, as in: firmsight savings src/*.c --nvm .mram -- -Os -Iinclude
    """
    protect_inputs(output, [*source, profile] if profile else source)
    with observing() as observer:
        from firmsight.analysis.stores.savings import SavingsOptions, compare_policies
        from firmsight.report.formatting import as_json
        from firmsight.report.savings import savings_text

        settings = SavingsOptions(tuple(nvm or ()), memory, write_cost, cycle_cost, profile, model)
        savings = compare_policies(source, run, target, settings, observer)
    result = as_json("firmsight.savings/1", asdict(savings)) if output_format == "json" else savings_text(savings)
    deliver(result, output, savings.warnings)
    if not all(build.same_result for build in savings.builds):
        raise typer.Exit(ExitCode.FAILED)
