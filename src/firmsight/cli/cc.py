"""firmsight cc"""

import sys
from typing import Annotated

import typer

from firmsight.cli.options import ExitCode, complain
from firmsight.report.plain import printable

SETTINGS = {"allow_interspersed_args": False}  # all that follows the compiler's name is the compiler's


def command(
    compiler: Annotated[str, typer.Argument(help="Your C compiler. If it is clang, it need not be installed.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Its arguments.")] = None,
    instrument: Annotated[bool, typer.Option("--instrument", help="Have each store count its silent runs.")] = False,
) -> None:
    """Stand in for the C compiler of a build for this computer.

    As in: make CC="firmsight cc --instrument clang". The program then adds its counts to firmsight-counts.jsonl
    whenever it ends, and firmsight stores firmsight-counts.jsonl reports them.
    """
    if not instrument:
        raise typer.BadParameter("say what to do with the stores: put --instrument before the compiler.")
    from firmsight.stores.driver import drive
    from firmsight.stores.instrument import instrument as rewrite
    from firmsight.toolchain.compilers import ToolError

    try:
        code = drive(compiler, arguments or [], rewrite, lambda message: complain("warning", message))
    except ToolError as error:
        sys.stderr.write(printable(error.complaints or f"{error}\n", keep="\n\t"))
        code = ExitCode.FAILED
    raise typer.Exit(code)
