"""firmsight kit"""

from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import options


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    programs: Annotated[int, typer.Option(min=0, max=200, metavar="N", help="Generated programs to time.")] = 12,
    sweep_kb: Annotated[
        int, typer.Option(min=1, max=64, metavar="KB", help="The largest loop and table: twice the cache, or more.")
    ] = 16,
    seed: options.Seed = 0,
) -> None:
    """Write C that times test programs on your board, and prints a measurements file for calibrate."""
    from firmsight.calibrate.kit.sources import kit_sources, write_kit

    write_kit(output, kit_sources(programs, sweep_kb * 1024, seed))
    typer.echo(f"Wrote the kit to {output}. The top of kit.c says how to run it.")
