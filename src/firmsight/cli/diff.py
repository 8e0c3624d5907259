"""firmsight diff"""

import re
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

import typer

from firmsight.cli import options
from firmsight.cli.output import (
    Level,
    deliver,
    end_with,
    protect_inputs,
)


def _share(text: str) -> Fraction:
    match = re.fullmatch(r"\s*([+-]?(?:\d{1,9}\.?\d{0,9}|\.\d{1,9}))\s*%?\s*", text)
    if not match:
        raise typer.BadParameter(f"'{text}' is no percentage such as 5 or 0.5%.")
    return Fraction(match[1]) / 100  # exact, so that a rise of just 5% is within 5


def command(
    old: Annotated[Path, typer.Argument(help="The JSON of firmsight time, before the change.")],
    new: Annotated[Path, typer.Argument(help="The same, after it.")],
    max_increase: Annotated[
        Fraction | None,
        typer.Option(
            parser=_share, metavar="PERCENT", help="Exit 3 if the total, or a handler's longest call, grows by more."
        ),
    ] = None,
    top: options.Top = 20,
    output_format: Annotated[Literal["text", "json", "markdown"], options.FORMAT] = "text",
    output: options.Output = None,
) -> None:
    """Show what changed between two profiles, by function."""
    from firmsight.analysis.gates.diff import diff_profiles
    from firmsight.report.diff import diff_markdown, diff_text, excesses
    from firmsight.report.formatting import as_json

    protect_inputs(output, [old, new])
    diff = diff_profiles(old, new, max_increase)
    match output_format:
        case "text":
            result = diff_text(diff, top)
        case "json":
            result = as_json("firmsight.diff/1", asdict(diff))
        case "markdown":
            result = diff_markdown(diff, top)
    deliver(result, output, diff.warnings)
    if diff.error:
        end_with([(Level.ERROR, diff.error)])
    end_with((Level.OVER_BUDGET, each) for each in excesses(diff))
