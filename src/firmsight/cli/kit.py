"""firmsight kit"""

import os
from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import options
from firmsight.errors import FirmsightError
from firmsight.files import write_file


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    programs: Annotated[int, typer.Option(min=0, max=200, metavar="N", help="Generated programs to time.")] = 12,
    sweep_kb: Annotated[
        int, typer.Option(min=1, max=64, metavar="KB", help="The largest loop and table: twice the cache, or more.")
    ] = 16,
    seed: options.Seed = 0,
) -> None:
    """Write C that times test programs on your board, and prints a measurements file for calibrate."""
    from firmsight.calibrate.kit.sources import kit_sources

    sources = kit_sources(programs, sweep_kb * 1024, seed)
    present = [name for name in sources if os.path.lexists(output / name)]
    if others := [name for name in present if not _holds(output / name, sources[name])]:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        raise FirmsightError(
            f"the kit would overwrite {output / others[0]}{more}, which may have been edited. "
            "Name another folder, or move the earlier kit away."
        )
    for name, source in sources.items():
        if name not in present:
            write_file(output / name, source)
    typer.echo(f"Wrote the kit to {output}. The top of kit.c says how to run it.")


def _holds(path: Path, source: str) -> bool:
    try:
        return path.is_file() and path.read_text(encoding="utf-8") == source
    except (OSError, UnicodeDecodeError):
        return False
