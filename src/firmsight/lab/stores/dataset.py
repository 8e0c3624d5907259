"""Builds the table of stores from packages. Each step is saved, so a later start goes on where this one stopped."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import firmsight.stores
from firmsight.analysis.garbage_collection import collection_paused
from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.emulated_runs import run_emulated
from firmsight.lab.stores.host_runs import run_on_host
from firmsight.lab.stores.recipes import Recipe, load_recipes
from firmsight.lab.stores.rows import Row, rows_of, without_repeats
from firmsight.lab.stores.table import CORTEX_M, COUNTS, HOST, StoreTable
from firmsight.lab.stores.tally import Tally
from firmsight.lab.workers import Workers
from firmsight.stores.features.catalogue import CODES
from firmsight.stores.prediction import feature_matrix

_RUNNERS = {HOST: run_on_host, CORTEX_M: run_emulated}


@dataclass(frozen=True)
class Part:
    """One package, built in one way."""

    recipe: Recipe
    target: str
    level: str
    tally: Tally
    rows: list[Row]


def label_packages(
    recipes: Sequence[Recipe], ways: Sequence[tuple[str, str]], work: Path, workers: Workers
) -> Iterator[list[Part] | FirmsightError]:
    """For each package, as it is done: its parts for these targets and levels, or why it has none."""
    work = work.resolve()
    with workers.pool() as pool:
        pending = []
        for recipe in recipes:
            try:
                archive = archive_of(recipe, work / "archives")
            except FirmsightError as error:
                yield error
                continue
            if workers.scheduler:
                pending.append(
                    pool.submit(_label_elsewhere, recipe.name, recipe.own_files(), archive.read_bytes(), ways)
                )
            else:
                pending.append(pool.submit(_label, recipe, archive, ways, work))
        for done in as_completed(pending):
            failure = done.exception()
            yield failure if isinstance(failure, FirmsightError) else done.result()


def table_of(parts: Sequence[Part]) -> StoreTable:
    parts = sorted(parts, key=lambda part: (part.target != HOST, part.level, part.recipe.name))
    kept: set[int] = set()
    for way in {(part.target, part.level) for part in parts}:
        rows = (row for part in parts if (part.target, part.level) == way for row in part.rows)
        kept.update(map(id, without_repeats(rows)))
    records, features = [], []
    for part in parts:
        for row in sorted((row for row in part.rows if id(row) in kept), key=lambda row: (row.file, row.line)):
            records.append((part.recipe.name, part.target, part.level, row.file, row.line, row.function, *row.counts))
            features.append(row.features)
    if not records:
        raise FirmsightError("no program of these packages ran, so there is no table to write.")
    origins = pd.DataFrame(records, columns=["package", "target", "level", "file", "line", "function", *COUNTS])
    frame = pd.concat([origins, pd.DataFrame(feature_matrix(features, CODES) > 0, columns=CODES)], axis="columns")
    return StoreTable(frame, _sources(parts))


def _sources(parts: Sequence[Part]) -> dict[str, Any]:
    sources: dict[str, Any] = {}
    for part in parts:
        pinned = {name: getattr(part.recipe, name) for name in ("registry", "version", "archive", "sha256", "licence")}
        runs = {
            "programs": len(part.tally.runs),
            "runs": sum(part.tally.runs.values()),
            "failures": len(part.tally.failures),
        }
        sources.setdefault(part.recipe.name, pinned)[f"{part.target} -{part.level}"] = runs
    return sources


def _label(recipe: Recipe, archive: Path, ways: Sequence[tuple[str, str]], work: Path) -> list[Part]:
    root = unpacked(recipe, archive, work / recipe.name)
    has_cortex_m = any(program.cortex_m for program in recipe.programs)
    return [_part(recipe, root, work / recipe.name, *way) for way in ways if way[0] == HOST or has_cortex_m]


def _label_elsewhere(name: str, files: dict[str, bytes], archive: bytes, ways: Sequence[tuple[str, str]]) -> list[Part]:
    """On a worker that has none of our files."""
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        work = Path(scratch).resolve() / "work"
        for place, content in files.items():
            write_file(work.parent / "recipes" / place, content)
        (recipe,) = load_recipes([name], work.parent / "recipes")
        write_file(work / "archives" / recipe.archive, archive)
        return _label(recipe, work / "archives" / recipe.archive, ways, work)


def _part(recipe: Recipe, root: Path, home: Path, target: str, level: str) -> Part:
    folder = home / (level if target == HOST else f"{target}-{level}")
    saved_tally = folder / f"tally-{fingerprint(recipe)}.json"
    tally = Tally(**_saved(saved_tally, lambda: asdict(_RUNNERS[target](recipe, root, folder, f"-{level}"))))
    saved_rows = folder / f"rows-{fingerprint(recipe, _features_digest())}.json"
    with collection_paused():
        rows = _saved(saved_rows, lambda: [vars(row) for row in rows_of(recipe.name, tally, root, folder)])
    return Part(recipe, target, level, tally, [Row(**row) for row in rows])


def _saved(path: Path, work_out: Callable[[], Any]) -> Any:
    if not path.exists():
        write_file(path, json.dumps(work_out()))
    return json.loads(path.read_bytes())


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
