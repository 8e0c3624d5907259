"""How results, messages and progress go out, and how a command ends."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from firmsight.errors import FirmsightError
from firmsight.files import is_stream, note_inputs, refuse_input, refuse_protected, write_file
from firmsight.report.formatting import printable

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

_STANDARD_OUTPUT = Path("-")
_FORMAT_SUFFIXES = ("html", "json", "csv", "sarif")
_LAB_PACKAGES = (
    "distributed",
    "gensim",
    "lightgbm",
    "onnx",
    "pandas",
    "pyarrow",
    "safetensors",
    "shap",
    "sklearn",
    "torch",
)


class ExitCode(IntEnum):
    FAILED = 1
    USAGE = 2
    OVER_BUDGET = 3


class Level(StrEnum):
    WARNING = "warning"
    OVER_BUDGET = "over budget"
    ERROR = "error"


Problem = tuple[Level, str]


def protect_inputs(output: Path | None, inputs: Iterable[Path], option: str = "-o") -> None:
    """Refuse before the work starts. Inputs that are only found on the way are refused when the result is written."""
    note_inputs(inputs)
    if output and output != _STANDARD_OUTPUT:
        refuse_input(output, option)
        refuse_protected(output)


def protect_folder(output: Path, start: Path) -> None:
    """For a command that makes one model from another."""
    if output.is_dir() and start.is_dir() and output.samefile(start):
        raise FirmsightError(f"{output} holds the model to start from, and -o would overwrite it. Name another folder.")


def require_distinct(output: Path | None, other: Path | None, option: str) -> None:
    if output and other and not is_stream(output) and output.resolve() == other.resolve():
        raise typer.BadParameter(f"-o names {output} too, and one would overwrite the other.", param_hint=option)


def check_destination(output_format: str, output: Path | None) -> None:
    if output is None:
        if output_format == "html" and sys.stdout.isatty():
            advice = "a page is of no use on a terminal, so add -o report.html."
            raise typer.BadParameter(advice, param_hint="--format")
        return
    meant = output.suffix.removeprefix(".").lower()
    if output_format == "text" and meant in _FORMAT_SUFFIXES:
        complain(Level.WARNING, f"{output} gets plain text. For {meant.upper()}, add --format {meant}.")


def deliver(result: str, output: Path | None, warnings: Iterable[str] = ()) -> None:
    if output and output != _STANDARD_OUTPUT:
        write_file(output, result)
    else:
        typer.echo(result, nl=False)
    for warning in warnings:
        complain(Level.WARNING, warning)


def complain(level: Level, message: str) -> None:
    print(f"{level}: {printable(message)}", file=sys.stderr)


def end_with(problems: Iterable[Problem]) -> None:
    """Print each with its level, and exit as the gravest demands."""
    levels = set()
    for level, message in problems:
        complain(level, message)
        levels.add(level)
    if Level.ERROR in levels:
        raise typer.Exit(ExitCode.FAILED)
    if Level.OVER_BUDGET in levels:
        raise typer.Exit(ExitCode.OVER_BUDGET)


@contextmanager
def needing_lab(step: str = "this command") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _LAB_PACKAGES:
            raise
        raise FirmsightError(
            f"{step} needs {error.name}, from the [lab] extra. In a clone, run: pip install '.[lab]'"
        ) from error


def command_line() -> str:
    """For the card or the page of what the command makes."""
    return shlex.join(["firmsight", *sys.argv[1:]])


def report_step(message: str) -> None:
    typer.echo(message, err=True)


def progress_bar(*columns: "str | ProgressColumn") -> "Progress":
    """A bar on standard error, shown only on a terminal, that is gone when the work is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    return Progress(
        "{task.description}",
        BarColumn(),
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
