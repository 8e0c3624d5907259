"""firmsight lab dataset stores, lab train stores and lab evaluate stores"""

from dataclasses import asdict
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import (
    ExitCode,
    Level,
    command_line,
    complain,
    deliver,
    needing_lab,
    protect_folder,
    protect_inputs,
    report_step,
    require_distinct,
)

if TYPE_CHECKING:
    from firmsight.lab.stores.dataset import LabelledBuild
    from firmsight.stores.prediction import StoreModel


class Target(StrEnum):
    HOST = "host"
    CORTEX_M = "cortex-m"


class Optimisation(StrEnum):
    O0 = "O0"
    OS = "Os"


class Label(StrEnum):
    AS_RUN = "as-run"
    JUNK = "junk"


Table = Annotated[Path | None, typer.Argument(help="A table of stores, as Parquet or CSV. Default: the shipped one.")]

_SHIPPED = "shipped"
_CURVES = Path("store-curves.png")
_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def dataset(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The Parquet file to write.")],
    packages: Annotated[list[str] | None, typer.Argument(help="Default: all that have a recipe.")] = None,
    work: options.Work = options.CORPUS,
    recipes: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own recipes, in place of ours.")] = None,
    target: Annotated[list[Target] | None, typer.Option(help="Repeat it. Default: both.")] = None,
    level: Annotated[list[Optimisation] | None, typer.Option(help="Repeat it. Default: both.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Download C packages, build them, run their tests on this computer, and label each store that ran."""
    with needing_lab():
        from firmsight.lab.stores.dataset import Configuration, label_packages, sizes_of, table_of
        from firmsight.lab.stores.recipes import FOLDER, load_recipes
        from firmsight.lab.stores.table import save_table
    from firmsight.lab.jobs import Workers

    folder = recipes or FOLDER
    chosen = load_recipes(packages or (), folder)
    protect_inputs(output, folder.rglob("*"))
    targets = dict.fromkeys(each.value for each in target or Target)
    levels = dict.fromkeys(each.value for each in level or Optimisation)
    configurations = [Configuration(*pair) for pair in product(targets, levels)]

    builds = []
    has_failed = False
    for result in label_packages(chosen, configurations, work, Workers(jobs, scheduler)):
        if isinstance(result, Exception):
            complain(Level.ERROR, str(result))
            has_failed = True
            continue
        builds += result
        for build in result:
            _report_build(build)

    table = table_of(builds)
    save_table(table, output)
    for configuration, size in sizes_of(table).items():
        typer.echo(
            f"{configuration}: {size.stores:,} stores, from {size.programs:,} programs of {size.packages:,} packages"
        )
    if has_failed:
        raise typer.Exit(ExitCode.FAILED)


def _report_build(build: "LabelledBuild") -> None:
    name = f"{build.recipe.name}, {build.configuration}"
    for failure in build.totals.failures:
        complain(Level.WARNING, f"{name}: {failure}")
    report_step(f"{name}: {build.totals.run_count:,} runs of {len(build.totals.runs):,} programs")


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The model's folder.")],
    data: Table = None,
    label: Annotated[Label, typer.Option(help="Silent as it ran, or with junk in fresh memory.")] = Label.AS_RUN,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="shipped|DIR", help="Fine-tune this model.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Train a model of silent stores, for firmsight stores --model."""
    with needing_lab():
        from firmsight.lab.stores import training
        from firmsight.lab.stores.samples import load_samples

    if start_from and start_from != _SHIPPED:
        protect_folder(output, Path(start_from))
    samples = load_samples(data)
    start = _load_model(start_from)
    errors = training.train(samples, output, label.value, seed, start, command_line(), report_step).errors
    typer.echo(
        f"Wrote {output}. With each {samples.grouping} held out: PR-AUC {errors['pr_auc']:.2f}, and precision "
        f"{errors['precision_at_recall_40']:.2f} at recall 0.40, where {errors['base_rate']:.0%} are silent."
    )


def evaluate(
    data: Table = None,
    model: Annotated[
        str | None, typer.Option(metavar="shipped|DIR", help="Score this model on the whole table, and train none.")
    ] = None,
    validation: Annotated[
        bool, typer.Option("--validation", help="Score only the validation packages. Use this while tuning.")
    ] = False,
    plot: Annotated[Path, typer.Option(metavar="FILE", help="For the curves: .png, .svg or .pdf.")] = _CURVES,
    seed: options.Seed = 0,
    output_format: options.OutputFormat = "text",
    output: options.Output = None,
) -> None:
    """Compare the paper's models, ours, and the rule "it stores zero"."""
    if plot.suffix.lower() not in _PICTURE_SUFFIXES:
        raise typer.BadParameter(f"it must end in {', '.join(_PICTURE_SUFFIXES)}.", param_hint="--plot")
    protect_inputs(output, [data] if data else [])
    protect_inputs(plot, [], "--plot")
    require_distinct(output, plot, "--plot")
    with needing_lab():
        from firmsight.lab.stores.samples import load_samples

        samples = load_samples(data)  # before PyTorch's slow import, so that a bad table is refused quickly
        from firmsight.lab.stores.evaluation import evaluate_designs, evaluate_model
        from firmsight.lab.stores.evaluation_report import evaluation_text, plot_curves
    from firmsight.report.formatting import as_json

    finished = _load_model(model)
    if finished:
        evaluation = evaluate_model(samples, finished)
    else:
        evaluation = evaluate_designs(samples, validation, seed, report_step)
    if output_format == "json":
        deliver(as_json("firmsight.store-evaluation/1", asdict(evaluation)), output)
    else:
        deliver(evaluation_text(evaluation), output)
    plot_curves(evaluation, plot)
    report_step(f"The curves are in {plot}.")


def _load_model(name: str | None) -> "StoreModel | None":
    from firmsight.stores.prediction import StoreModel

    if name is None:
        return None
    if name == _SHIPPED:
        return StoreModel()
    return StoreModel(name)
