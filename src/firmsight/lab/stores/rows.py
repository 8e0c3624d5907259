"""Turns a build's counts into rows of the table, in which shared code counts once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from firmsight.lab.jobs import fingerprint
from firmsight.lab.stores.builds import EXECUTIONS, JUNK_EXECUTIONS, BuildCounts
from firmsight.stores.features.extract import extract_features
from firmsight.stores.ir.metadata import Location
from firmsight.stores.ir.parse import parse
from firmsight.stores.store import all_stores


@dataclass(eq=False)
class Row:
    """It is saved as JSON, field by field, for a later start to resume from."""

    file: str
    line: int
    function: str
    features: list[str]
    counts: list[int]  # as in BuildCounts
    identities: list[str]  # two rows that share one are the same code


def rows_of(package: str, totals: BuildCounts, root: Path, folder: Path) -> Iterator[Row]:
    """The package's own stores that ran both with junk and without.

    Those of our drivers and of system headers are left out.
    """
    for digest, counts in totals.counts.items():
        ir = (folder / f"{digest}.ll").read_text(encoding="utf-8")
        yield from _module_rows(package, ir, counts, root)


def _module_rows(package: str, ir: str, counts_by_number: dict[str, list[int]], root: Path) -> Iterator[Row]:
    module = parse(ir)
    stores = all_stores(module)
    executed = {}
    for number, counts in counts_by_number.items():
        store = stores[int(number)]
        if counts[EXECUTIONS] and counts[JUNK_EXECUTIONS] and Path(store.location.file).is_relative_to(root):
            executed[store] = counts
    features = dict(zip(executed, extract_features(module, list(executed)), strict=True))

    # Stores of one function that look alike are told apart by their order, so those that never ran count too.
    occurrences = Counter[object]()
    for store in stores:
        location = store.location
        file = _file_in_package(location, root)
        numbered = []
        for identity in _identities(package, file, location):
            occurrences[store.function, identity] += 1
            numbered.append((identity, occurrences[store.function, identity]))
        if store in executed:
            yield Row(
                file=file,
                line=location.line,
                function=location.function,
                features=list(features[store]),
                counts=executed[store],
                identities=[fingerprint(each) for each in numbered],
            )


def without_repeats(rows: Iterable[Row]) -> list[Row]:
    """The first copy of each store stands. A later one adds its counts only if its features are the same."""
    originals: dict[str, Row] = {}
    kept = []
    for row in rows:
        original = _original_of(row, originals)
        for identity in row.identities:
            originals.setdefault(identity, original)
        if original is row:
            kept.append(row)
        elif original.features == row.features:
            original.counts = [ours + theirs for ours, theirs in zip(original.counts, row.counts, strict=True)]
    return kept


def _original_of(row: Row, originals: dict[str, Row]) -> Row:
    for identity in row.identities:
        if identity in originals:
            return originals[identity]
    return row


def _file_in_package(location: Location, root: Path) -> str:
    path = Path(location.file)
    if not path.is_relative_to(root):
        return ""
    return path.relative_to(root).as_posix()


def _identities(package: str, file: str, location: Location) -> Iterator[object]:
    """Its place, for headers and templates; and its function and text, for code that was copied, even elsewhere."""
    yield package, file, location.line, location.column
    lines = _lines_of(location.file)
    if 1 <= location.line <= len(lines) and location.function != "main":
        without_spaces = b"".join(lines[location.line - 1].split())
        yield location.function, without_spaces


@lru_cache(maxsize=64)
def _lines_of(file: str) -> list[bytes]:
    if not Path(file).is_file():
        return []
    return Path(file).read_bytes().split(b"\n")
