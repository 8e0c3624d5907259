"""Builds the table of stores from packages. Each step is saved, so a later start goes on where this one stopped."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import firmsight.stores
from firmsight.analysis.garbage_collection import collection_paused
from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.jobs import Workers, fingerprint
from firmsight.lab.stores.builds import BuildCounts
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.emulated_runs import run_emulated
from firmsight.lab.stores.host_runs import run_on_host
from firmsight.lab.stores.recipes import Recipe, load_recipes
from firmsight.lab.stores.rows import Row, rows_of, without_repeats
from firmsight.lab.stores.table import CORTEX_M, COUNTS, HOST, StoreTable
from firmsight.stores.features.catalogue import CODES
from firmsight.stores.prediction import feature_matrix

_RUNNERS = {HOST: run_on_host, CORTEX_M: run_emulated}


class Configuration(NamedTuple):
    """What a package is built for, and at which level of optimisation."""

    target: str
    level: str

    def __str__(self) -> str:
        return f"{self.target} -{self.level}"


@dataclass(frozen=True)
class LabelledBuild:
    """One package, in one configuration."""

    recipe: Recipe
    configuration: Configuration
    totals: BuildCounts
    rows: list[Row]


@dataclass(frozen=True)
class Size:
    """Of the part of a table that has one configuration."""

    stores: int
    programs: int
    packages: int


def label_packages(
    recipes: Sequence[Recipe], configurations: Sequence[Configuration], work: Path, workers: Workers
) -> Iterator[list[LabelledBuild] | FirmsightError]:
    """For each package, as it is done: its builds, or why it has none."""
    work = work.resolve()
    with workers.pool() as pool:
        tasks = []
        for recipe in recipes:
            try:
                archive = archive_of(recipe, work / "archives")
            except FirmsightError as error:
                yield error
                continue
            if workers.scheduler:
                files = recipe.own_files()
                task = pool.submit(_label_on_cluster, recipe.name, files, archive.read_bytes(), configurations)
            else:
                task = pool.submit(_label_package, recipe, archive, configurations, work)
            tasks.append(task)
        for task in as_completed(tasks):
            failure = task.exception()
            if isinstance(failure, FirmsightError):
                yield failure
            else:
                yield task.result()


def _label_on_cluster(
    name: str, own_files: dict[str, bytes], archive_content: bytes, configurations: Sequence[Configuration]
) -> list[LabelledBuild]:
    """On a worker that has none of our files."""
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        work = Path(scratch).resolve() / "work"
        recipes = work.parent / "recipes"
        for place, content in own_files.items():
            write_file(recipes / place, content)
        (recipe,) = load_recipes([name], recipes)
        archive = work / "archives" / recipe.archive
        write_file(archive, archive_content)
        return _label_package(recipe, archive, configurations, work)


def _label_package(
    recipe: Recipe, archive: Path, configurations: Sequence[Configuration], work: Path
) -> list[LabelledBuild]:
    package_folder = work / recipe.name
    root = unpacked(recipe, archive, package_folder)
    runs_on_cortex_m = any(program.cortex_m for program in recipe.programs)
    builds = []
    for configuration in configurations:
        if configuration.target == HOST:
            folder = package_folder / configuration.level
        elif runs_on_cortex_m:
            folder = package_folder / f"{configuration.target}-{configuration.level}"
        else:
            continue
        totals = _saved_totals(recipe, configuration, root, folder)
        rows = _saved_rows(recipe, totals, root, folder)
        builds.append(LabelledBuild(recipe, configuration, totals, rows))
    return builds


def _saved_totals(recipe: Recipe, configuration: Configuration, root: Path, folder: Path) -> BuildCounts:
    """Builds and runs the programs, unless an earlier start has."""
    path = folder / f"tally-{fingerprint(recipe)}.json"
    if not path.exists():
        run_programs = _RUNNERS[configuration.target]
        totals = run_programs(recipe, root, folder, f"-{configuration.level}")
        write_file(path, json.dumps(asdict(totals)))
    return BuildCounts(**json.loads(path.read_bytes()))


def _saved_rows(recipe: Recipe, totals: BuildCounts, root: Path, folder: Path) -> list[Row]:
    """Extracts the features, unless an earlier start has, with the same analysis."""
    path = folder / f"rows-{fingerprint(recipe, _features_digest())}.json"
    with collection_paused():
        if not path.exists():
            rows = rows_of(recipe.name, totals, root, folder)
            write_file(path, json.dumps([vars(row) for row in rows]))
        saved = json.loads(path.read_bytes())
    return [Row(**fields) for fields in saved]


@cache
def _features_digest() -> str:
    return source_digest(Path(firmsight.stores.__file__).parent)


def source_digest(package: Path) -> str:
    """Of all its Python and TOML, at any depth. A list of the files that matter would miss one that moves."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".toml"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def table_of(builds: Sequence[LabelledBuild]) -> StoreTable:
    builds = sorted(builds, key=_place_in_table)
    distinct = _distinct_rows(builds)
    records = []
    features = []
    for build in builds:
        target, level = build.configuration
        rows = [row for row in build.rows if row in distinct]
        rows.sort(key=lambda row: (row.file, row.line))
        for row in rows:
            records.append((build.recipe.name, target, level, row.file, row.line, row.function, *row.counts))
            features.append(row.features)
    if not records:
        raise FirmsightError("no program of these packages ran, so there is no table to write.")
    origins = pd.DataFrame(records, columns=["package", "target", "level", "file", "line", "function", *COUNTS])
    feature_columns = pd.DataFrame(feature_matrix(features, CODES) > 0, columns=CODES)
    frame = pd.concat([origins, feature_columns], axis="columns")
    return StoreTable(frame, _sources(builds))


def _place_in_table(build: LabelledBuild) -> tuple[bool, str, str]:
    is_emulated = build.configuration.target != HOST
    return is_emulated, build.configuration.level, build.recipe.name


def _distinct_rows(builds: Sequence[LabelledBuild]) -> set[Row]:
    """Shared code counts once in each configuration."""
    by_configuration: dict[Configuration, list[Row]] = {}
    for build in builds:
        by_configuration.setdefault(build.configuration, []).extend(build.rows)
    distinct = set()
    for rows in by_configuration.values():
        distinct.update(without_repeats(rows))
    return distinct


def _sources(builds: Sequence[LabelledBuild]) -> dict[str, Any]:
    sources: dict[str, Any] = {}
    for build in builds:
        recipe = build.recipe
        if recipe.name not in sources:
            sources[recipe.name] = {
                "registry": recipe.registry,
                "version": recipe.version,
                "archive": recipe.archive,
                "sha256": recipe.sha256,
                "licence": recipe.licence,
            }
        sources[recipe.name][str(build.configuration)] = {
            "programs": len(build.totals.runs),
            "runs": build.totals.run_count,
            "failures": len(build.totals.failures),
        }
    return sources


def sizes_of(table: StoreTable) -> dict[Configuration, Size]:
    sizes = {}
    for (target, level), rows in table.frame.groupby(["target", "level"], sort=False):
        configuration = Configuration(target, level)
        name = str(configuration)
        programs = sum(source[name]["programs"] for source in table.sources.values() if name in source)
        sizes[configuration] = Size(stores=len(rows), programs=programs, packages=rows["package"].nunique())
    return sizes
