"""Measured silent shares, by place in the source. A file is known by its content, so counts never outlive an edit."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.stores import counts
from firmsight.stores.ir.metadata import Location

REPORT_FORMAT = "firmsight.stores/1"

_ASSUMED_STORE_BYTES = 4  # for a store whose size was not recorded
_FORMAT_IS_WITHIN = 99  # characters of a file's start


class _Place(NamedTuple):
    file_digest: str | None
    line: int
    column: int | None = None  # None for the whole line


class StoreProfile:
    def __init__(self) -> None:
        self._bytes: Counter[_Place] = Counter()
        self._silent_bytes: Counter[_Place] = Counter()
        self._file_digests: set[str] = set()
        self._file_names: set[str] = set()

    def add(self, stores: Iterable[Mapping[str, Any]], sources: Mapping[str, str]) -> None:
        """`stores` have the fields of the JSON, and `sources` are their files' digests."""
        self._file_digests.update(sources.values())
        for store in stores:
            file = store["file"]
            self._file_names.add(PurePosixPath(file or "").name)
            if store.get("executions") and file in sources:
                self._add_store(store, sources[file])

    def share(self, digest: str | None, location: Location) -> float | None:
        """Of that store, or else of its line, since another compiler or level may give other columns."""
        own_place = _Place(digest, location.line, location.column)
        whole_line = _Place(digest, location.line)
        for place in (own_place, whole_line):
            if self._bytes[place]:
                return self._silent_bytes[place] / self._bytes[place]
        return None

    def is_stale_for(self, file: str, digest: str | None) -> bool:
        return digest not in self._file_digests and PurePosixPath(file).name in self._file_names

    def __bool__(self) -> bool:
        return bool(self._bytes)

    def _add_store(self, store: Mapping[str, Any], digest: str) -> None:
        if store.get("bytes"):
            written_bytes = store["bytes"]
            silent_bytes = store["silent_bytes"]
        else:
            written_bytes = _ASSUMED_STORE_BYTES * int(store["executions"])
            silent_bytes = _ASSUMED_STORE_BYTES * int(store["silent"])
        own_place = _Place(digest, store["line"], store.get("column"))
        whole_line = _Place(digest, store["line"])
        for place in {own_place, whole_line}:  # they are one if it has no column
            self._bytes[place] += written_bytes
            self._silent_bytes[place] += silent_bytes


def read_profile(path: Path) -> StoreProfile:
    """What stores --measure writes as JSON, or the counts of an instrumented program."""
    text = read_file(path, counts.MAX_FILE_BYTES).decode("utf-8-sig", errors="replace").strip()
    profile = StoreProfile()
    advice = "Give the JSON of stores --measure, or the counts of a program built with cc --instrument."
    try:
        for document in _json_documents(text):
            record = json.loads(document)
            if record["format"] not in (REPORT_FORMAT, counts.FORMAT):
                raise FirmsightError(f"{path} has the format {record['format']}. {advice}")
            profile.add(record["stores"], record.get("sources", {}))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FirmsightError(f"{path} is damaged, or no profile of stores. {advice}") from error
    if not profile:
        raise FirmsightError(f"{path} has no counts for any line of source. {advice} An ELF must be built with -g.")
    return profile


def _json_documents(text: str) -> list[str]:
    """A report is one, and counts have one on each line."""
    if counts.FORMAT not in text[:_FORMAT_IS_WITHIN]:
        return [text]
    return [line for line in text.splitlines() if line.strip()]
