"""firmsight lab dataset stores, lab train stores and lab evaluate stores"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli import options
from firmsight.cli.options import ExitCode, complain, needing_lab


class Target(StrEnum):
    HOST = "host"
    CORTEX_M = "cortex-m"


class Level(StrEnum):
    O0 = "O0"
    OS = "Os"


def dataset(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The Parquet file to write.")],
    packages: Annotated[list[str] | None, typer.Argument(help="Default: all that have a recipe.")] = None,
    work: Annotated[
        Path, typer.Option(metavar="DIR", help="For archives and builds. A later start resumes from it.")
    ] = Path("firmsight-corpus"),
    recipes: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own recipes, in place of ours.")] = None,
    target: Annotated[list[Target] | None, typer.Option(help="Repeat it. Default: both.")] = None,
    level: Annotated[list[Level] | None, typer.Option(help="Repeat it. Default: both.")] = None,
    jobs: options.Jobs = None,
) -> None:
    """Download C packages, build them, run their tests on this computer, and label each store that ran."""
    with needing_lab():
        from firmsight.lab.stores.dataset import label_packages, table_of
        from firmsight.lab.stores.recipes import FOLDER, load_recipes
        from firmsight.lab.stores.table import save_table

    chosen = load_recipes(packages or (), recipes or FOLDER)
    ways = [
        (where.value, how.value) for where in dict.fromkeys(target or Target) for how in dict.fromkeys(level or Level)
    ]
    parts, has_failed = [], False
    for result in label_packages(chosen, ways, work, jobs):
        if isinstance(result, Exception):
            complain("error", str(result))
            has_failed = True
            continue
        parts += result
        for part in result:
            name = f"{part.recipe.name}, {part.target} -{part.level}"
            for failure in part.tally.failures:
                complain("warning", f"{name}: {failure}")
            typer.echo(f"{name}: {sum(part.tally.runs.values()):,} runs of {len(part.tally.runs):,} programs", err=True)
    table = table_of(parts)
    save_table(table, output)
    for (where, how), rows in table.frame.groupby(["target", "level"], sort=False):
        programs = sum(source.get(f"{where} -{how}", {}).get("programs", 0) for source in table.sources.values())
        sizes = f"{len(rows):,} stores, from {programs:,} programs of {rows['package'].nunique():,} packages"
        typer.echo(f"{where} -{how}: {sizes}")
    if has_failed:
        raise typer.Exit(ExitCode.FAILED)
