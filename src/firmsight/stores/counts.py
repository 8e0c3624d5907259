"""The file that an instrumented program adds to: a line of JSON for each of its C files, each time it ends."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.stores.ir.metadata import Location

FORMAT = "firmsight.store-counts/1"
MAX_FILE_BYTES = 1 << 30


@dataclass
class Count:
    location: Location
    executions: int = 0
    silent: int = 0
    bytes: int = 0  # these two only for memset and memcpy
    silent_bytes: int = 0


def source_digests(files: Iterable[str | None]) -> dict[str, str]:
    """Of those that are there. A change of line endings alone changes none."""
    paths = [Path(file) for file in set(files) if file]
    digests = {}
    for path in sorted(paths):
        if path.is_file():
            content = read_file(path, MAX_FILE_BYTES).replace(b"\r", b"")
            digests[path.as_posix()] = hashlib.sha256(content).hexdigest()[:16]
    return digests


def read_counts(paths: Iterable[Path]) -> dict[tuple[str, int], Count]:
    """The sums over all runs, by the digest of a store's module and its number there."""
    counts: dict[tuple[str, int], Count] = {}
    for path in paths:
        lines = read_file(path, MAX_FILE_BYTES).splitlines()
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                _add_record(counts, json.loads(line), path)
            except (ValueError, LookupError, TypeError) as error:
                raise FirmsightError(
                    f"line {number} of {path} is damaged, or no record of counts. Delete it, and run the program again."
                ) from error
    return counts


def _add_record(counts: dict[tuple[str, int], Count], record: dict[str, Any], path: Path) -> None:
    if record["format"] != FORMAT:
        raise FirmsightError(
            f"{path} has the format {record['format']}, and this release reads {FORMAT}. Instrument the program again."
        )
    for store in record["stores"]:
        key = (record["module"], int(store["number"]))
        if key not in counts:
            counts[key] = Count(_location_of(store))
        count = counts[key]
        count.executions += int(store["executions"])
        count.silent += int(store["silent"])
        count.bytes += int(store.get("bytes", 0))
        count.silent_bytes += int(store.get("silent_bytes", 0))


def _location_of(store: dict[str, Any]) -> Location:
    return Location(
        file=str(store["file"]),
        line=int(store["line"]),
        column=int(store["column"]),
        function=str(store["function"]),
    )
