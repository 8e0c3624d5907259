"""firmsight budget"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from firmsight.cli import options
from firmsight.cli.output import Level, Problem, deliver, end_with, protect_inputs, require_distinct
from firmsight.cli.running import observing
from firmsight.files import write_file

if TYPE_CHECKING:
    from firmsight.analysis.gates.budgets import Verdict

Format = Literal["text", "json", "markdown", "junit"]


def command(
    file: Annotated[Path, typer.Argument(help="The project's benchmarks and their budgets.")] = Path("firmsight.toml"),
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML here.")] = None,
    output_format: Annotated[Format, options.FORMAT] = "text",
    output: options.Output = None,
) -> None:
    """Run a project's benchmarks, and exit 3 if one is over its budget."""
    from firmsight.analysis.gates.benchmarks import inputs_of

    inputs = inputs_of(file)
    protect_inputs(output, inputs)
    protect_inputs(junit, inputs, "--junit")
    require_distinct(output, junit, "--junit")
    with observing() as observer:
        from firmsight.analysis.gates.budgets import check_budgets

        verdicts = check_budgets(file, observer)
    warnings = [f"{each.name}: {text}" for each in verdicts for text in each.warnings]
    deliver(_written(verdicts, file, output_format), output, warnings)
    if junit:
        write_file(junit, _written(verdicts, file, "junit"))
    end_with(_problems(verdicts))


def _written(verdicts: "list[Verdict]", file: Path, output_format: Format) -> str:
    from firmsight.report.formatting import as_json
    from firmsight.report.verdicts import verdicts_junit, verdicts_markdown, verdicts_text

    match output_format:
        case "text":
            return verdicts_text(verdicts)
        case "json":
            return as_json("firmsight.budget/1", {"file": str(file), "benchmarks": verdicts})
        case "markdown":
            return verdicts_markdown(verdicts)
        case "junit":
            return verdicts_junit(verdicts, str(file))


def _problems(verdicts: "list[Verdict]") -> Iterator[Problem]:
    from firmsight.analysis.gates.budgets import Status
    from firmsight.report.verdicts import excess

    for verdict in verdicts:
        if verdict.status is Status.ERROR:
            yield Level.ERROR, f"{verdict.name}: {verdict.error}"
        if verdict.status is Status.OVER:
            yield Level.OVER_BUDGET, f"{verdict.name}: {excess(verdict)}"
