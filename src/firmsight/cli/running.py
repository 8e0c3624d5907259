"""What the commands that run a program share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from firmsight.cli.options import ExitCode, complain, progress_bar
from firmsight.report.plain import printable

OPTIONS = ("board", "clock", "call", "arg", "setup", "load", "warm_up", "entry", "until", "max_instructions")

Clock = Annotated[float | None, typer.Option(metavar="MHZ", help="Default: the board's.")]
Call = Annotated[str, typer.Option(metavar="FUNC", help="The function to run.")]
Arguments = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="An argument: 42, 0x2a, 1.5, buffer or buffer+8. Repeat it."),
]
Setup = Annotated[str | None, typer.Option(metavar="FUNC", help="Run this first, uncounted.")]
Load = Annotated[list[str] | None, typer.Option(metavar="SYMBOL=FILE", help="Fill a buffer from a file.")]
WarmUp = Annotated[int, typer.Option(min=0, metavar="N", help="Make the call N times first, uncounted.")]
Entry = Annotated[
    str | None, typer.Option(metavar="ADDR", help="Start here, not at a call. An image's default: reset.")
]
Until = Annotated[str | None, typer.Option(metavar="ADDR|SYMBOL", help="Stop on reaching this.")]
MaxInstructions = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Stop a call after this many. Default: a billion.")
]


def first_given(context: typer.Context, names: Iterable[str]) -> str | None:
    """The first of these options that the user changed from its default, as it is typed."""
    given = (
        name for name in sorted(names) if context.params[name] not in (None, False, (), [], {"call": "main"}.get(name))
    )
    return next((f"--{name.replace('_', '-')}" for name in given), None)


def buffers(settings: list[str] | None) -> dict[str, Path]:
    return dict(map(_buffer, settings or []))


def end_with(stop: str | None, error: str | None) -> None:
    """Say why the run stopped early, if it did, and fail unless it merely went idle."""
    if error:
        complain("warning" if stop == "idle" else "error", error)
    if stop in ("fault", "limit"):
        raise typer.Exit(ExitCode.FAILED)


def _buffer(setting: str) -> tuple[str, Path]:
    symbol, _, file = setting.partition("=")
    if not symbol or not file:
        raise typer.BadParameter(f"'{setting}' is not SYMBOL=FILE.", param_hint="--load")
    return symbol.strip(), Path(file).expanduser()


@contextmanager
def progress() -> Iterator[Callable[[int], None]]:
    with progress_bar("{task.fields[count]}") as bar:
        task = bar.add_task("Starting", total=None, count="")
        yield lambda count: bar.update(task, description="Running", count=f"{count:,} instructions" if count else "")


@contextmanager
def program_output() -> Iterator[Callable[[str], None]]:
    """Pass on what the program prints, and end its last line so that ours start afresh."""
    last = "\n"

    def write(text: str) -> None:
        nonlocal last
        last = text[-1:] or last
        sys.stderr.write(printable(text, keep="\n\r\t"))

    yield write
    if last != "\n":
        sys.stderr.write("\n")
