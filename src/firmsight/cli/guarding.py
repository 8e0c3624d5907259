"""The options that cc and savings share."""

from pathlib import Path
from typing import Annotated

import typer

from firmsight.stores.verify.memories import DEFAULT_MEMORY, WRITE_COSTS

_MEMORIES = ", ".join(f"{name} ({cost:g})" for name, cost in WRITE_COSTS.items())

Profile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The JSON of stores --measure, or an instrumented program's counts.")
]
Model = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder made by lab train stores.")]
Nvm = Annotated[
    list[str] | None,
    typer.Option(metavar="SECTION|SYMBOL|RANGE", help="The non-volatile memory. Repeat it. Default: all memory."),
]
Memory = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"Sets the write cost: {_MEMORIES}. Default: {DEFAULT_MEMORY}.")
]
WriteCost = Annotated[float | None, typer.Option(metavar="RATIO", help="The energy of a write, in reads.")]
