"""firmsight lab explain, lab reproduce and lab evaluate savings"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import command_line, needing_lab, report_step

if TYPE_CHECKING:
    from firmsight.lab.stores.samples import Samples
    from firmsight.lab.studies.page import Page

explain = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Study what a model has learned.")
reproduce = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Repeat a paper's study.")

Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the page, its tables and figures.")]
Table = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Stores, as Parquet or CSV. Default: the shipped ones.")
]
Support = Annotated[int, typer.Option(min=1, metavar="N", help="The fewest stores that a combination must have.")]
Quick = Annotated[bool, typer.Option("--quick", help="Use only 5,000 stores, drawn at random.")]

_QUICK_STORES = 5000
_PAPER_SUPPORT = 120


@explain.command("stores")
def explain_stores(
    output: Folder = Path("store-study"),
    data: Table = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Made by lab train stores. Default: the shipped one.")
    ] = None,
    support: Support = _PAPER_SUPPORT,
    quick: Quick = False,
    seed: options.Seed = 0,
) -> None:
    """Explain a model of stores, and the paper's models, with SHAP, combined SHAP and Anchors."""
    samples = _load_samples(data, quick, seed)
    _study_stores(samples, data, model, support, seed, output)


@reproduce.command("silent-stores")
def reproduce_silent_stores(
    output: Folder = Path("store-study"),
    data: Table = None,
    support: Support = _PAPER_SUPPORT,
    quick: Quick = False,
    seed: options.Seed = 0,
) -> None:
    """Train every model anew, ours into DIR/model, and repeat the study of Gamatié and Wang."""
    with needing_lab():
        from firmsight.lab.stores.samples import AS_RUN
        from firmsight.lab.stores.training import train

    samples = _load_samples(data, quick, seed)
    model = output / "model"
    train(samples, model, AS_RUN, seed, None, command_line(), report_step)
    _study_stores(samples, data, model, support, seed, output)


@reproduce.command("catreen")
def reproduce_catreen(
    output: Folder = Path("catreen-study"),
    real: Annotated[
        str, typer.Option(metavar="packages|DIR", help="The real programs: those of our packages, or of a folder.")
    ] = "packages",
    quick: Annotated[bool, typer.Option("--quick", help="Tiny networks and few programs, to see it work.")] = False,
    work: options.Work = options.CORPUS,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Repeat the study of Amalou, Fromont and Puaut, and measure each step from CATREEN to our best model."""
    with needing_lab():
        from firmsight.lab.studies.catreen.page import study_page
        from firmsight.lab.studies.catreen.plan import FULL, QUICK
        from firmsight.lab.studies.catreen.study import study_catreen
        from firmsight.lab.timing.real_programs import real_programs
    from firmsight.boards.catalogue import load_board
    from firmsight.lab.jobs import Workers

    _require_folder(output)
    scale = QUICK if quick else FULL
    with needing_lab(), Workers(jobs, scheduler).pool() as pool:
        report_step("Building the real programs")
        programs = real_programs(real, load_board(None), work, pool, few=quick)
        study = study_catreen(scale, programs, output / "work", pool, report_step)
    _write(study_page(study), output)


@explain.command("timing")
def explain_timing(
    output: Folder = Path("timing-study"),
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Made by lab dataset timing. Default: new programs.")
    ] = None,
    model: options.NamedModel = "catreen",
    quick: Annotated[bool, typer.Option("--quick", help="Use a tenth of the blocks.")] = False,
    seed: options.Seed = 0,
) -> None:
    """Explain a timing model by what an engineer knows, and check that against the true causes."""
    with needing_lab():
        from firmsight.lab.studies.timing.page import study_page
        from firmsight.lab.studies.timing.study import study_timing

    _require_folder(output)
    study = study_timing(data, model, quick, seed, report_step)
    _write(study_page(study), output)


def evaluate_savings(
    output: Folder = Path("savings-study"),
    data: Table = None,
    package: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run this one for the profile policy. Repeat it, or: all.")
    ] = None,
    work: Annotated[Path, typer.Option(metavar="DIR", help="For its archives and builds.")] = options.CORPUS,
    validation: Annotated[bool, typer.Option("--validation", help="Score only the validation packages.")] = False,
    quick: Quick = False,
    seed: options.Seed = 0,
) -> None:
    """Compare the policies of firmsight cc, on packages that their model has not seen."""
    samples = _load_samples(data, quick, seed)
    with needing_lab():
        from firmsight.lab.stores.recipes import load_recipes
        from firmsight.lab.studies.savings.page import study_page
        from firmsight.lab.studies.savings.study import study_savings

    if package == ["all"]:
        recipes = load_recipes()
    elif package:
        recipes = load_recipes(package)
    else:
        recipes = []
    _require_folder(output)
    energies = study_savings(samples, recipes, work, validation, seed, report_step)
    _write(study_page(energies, samples.grouping), output)


def _load_samples(data: Path | None, quick: bool, seed: int) -> "Samples":
    with needing_lab():
        from firmsight.lab.stores.samples import load_samples

    if quick:
        return load_samples(data, _QUICK_STORES, seed)
    return load_samples(data)


def _study_stores(
    samples: "Samples", data: Path | None, model: Path | None, support: int, seed: int, output: Path
) -> None:
    with needing_lab():
        from firmsight.lab.studies.stores.page import study_page
        from firmsight.lab.studies.stores.study import study_stores
    from firmsight.stores.prediction import StoreModel

    _require_folder(output)
    study = study_stores(samples, StoreModel(model), support, seed, report_step)
    _write(study_page(study, data), output)


def _require_folder(output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)  # so that it fails before the work, if it must


def _write(page: "Page", output: Path) -> None:
    html_file = page.write(output)
    typer.echo(f"Wrote {html_file}.")
