"""The table of stores on disk: ours as Parquet, and a user's own also as CSV."""

import hashlib
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from firmsight.delimited import QuoteError, find_header, read_rows
from firmsight.errors import FirmsightError
from firmsight.files import read_file, replacing
from firmsight.stores.features.catalogue import CODES


class CountColumns(NamedTuple):
    """The two columns that give a label."""

    executions: str
    silent: str


FORMAT = "firmsight.store-dataset/1"
SHIPPED = Path(__file__).parent / "stores.parquet"

HOST = "host"
CORTEX_M = "cortex-m"

AS_RUN_COUNTS = CountColumns("executions", "silent")
JUNK_COUNTS = CountColumns("junk_executions", "junk_silent")
COUNTS = (*AS_RUN_COUNTS, *JUNK_COUNTS)

VALIDATION_FOLD = 0
TEST_FOLDS = (1, 2, 3, 4, 5)

_FOLD_BY_REMAINDER = (*TEST_FOLDS, VALIDATION_FOLD, VALIDATION_FOLD)
_MOST_FILE_BYTES = 256 << 20
_MOST_TITLE_LINES = 100
_LARGEST_COUNT = 1 << 62
_PARQUET_MAGIC = b"PAR1"
_DEFAULTS = {"package": "", "target": HOST, "level": "O0"}
_SPELLINGS = {name.lower(): name for name in (*CODES, *COUNTS, *_DEFAULTS, "file", "line", "function")}
_TRUTH_VALUES = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class StoreTable:
    frame: pd.DataFrame  # a row for each store; docs/models/store-dataset.md gives the columns
    sources: dict[str, Any] = field(default_factory=dict)  # each package's archive, and how many of its programs ran

    @property
    def codes(self) -> list[str]:
        """Of the features that it has."""
        return [code for code in CODES if code in self.frame]


def fold_of(package: str) -> int:
    """It follows from the name alone, so no result can have had a say. Two packages in seven are for validation."""
    number = int(hashlib.sha256(package.encode()).hexdigest(), 16)
    return _FOLD_BY_REMAINDER[number % len(_FOLD_BY_REMAINDER)]


def save_table(table: StoreTable, path: Path) -> None:
    """The features go into one column of bits, which takes half the room of a column for each."""
    packed = np.packbits(table.frame[table.codes].to_numpy(bool), axis=1)
    frame = table.frame.drop(columns=table.codes).assign(features=[row.tobytes() for row in packed])
    metadata = {"format": FORMAT, "features": json.dumps(table.codes), "sources": json.dumps(table.sources)}
    arrow = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata)
    with replacing(path) as draft:
        pq.write_table(
            arrow, draft, compression="zstd", compression_level=19, data_page_size=1 << 24, use_dictionary=False
        )


def load_table(path: Path) -> StoreTable:
    """With every count and feature checked, and without the stores that never ran."""
    table = _read_table(path)
    frame = _with_our_spellings(table.frame, path)

    count_pairs = [AS_RUN_COUNTS]
    if any(name in frame for name in JUNK_COUNTS):
        count_pairs.append(JUNK_COUNTS)
    numbers = _checked_numbers(frame, count_pairs, path)

    defaults = {name: value for name, value in _DEFAULTS.items() if name not in frame}
    origins = frame.drop(columns=list(numbers)).assign(**defaults)
    frame = pd.concat([origins, pd.DataFrame(numbers)], axis="columns")
    executions = frame[[pair.executions for pair in count_pairs]]
    has_run = (executions > 0).all(axis="columns")
    return StoreTable(frame[has_run].reset_index(drop=True), table.sources)


def _read_table(path: Path) -> StoreTable:
    content = read_file(path, _MOST_FILE_BYTES)
    if content.startswith(_PARQUET_MAGIC):
        return _from_parquet(content, path)
    return _from_csv(content, path)


def _from_parquet(content: bytes, path: Path) -> StoreTable:
    try:
        arrow = pq.read_table(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise FirmsightError(f"{path} is damaged. Make or copy it again.") from error
    metadata = arrow.schema.metadata or {}
    its_format = metadata.get(b"format", FORMAT.encode()).decode(errors="replace")  # pandas, say, drops it
    if its_format != FORMAT:
        raise FirmsightError(f"{path} has the format {its_format}, and this command reads {FORMAT}.")
    frame = arrow.to_pandas().reset_index(drop=True)
    if b"features" in metadata and "features" in frame and len(frame):
        codes = json.loads(metadata[b"features"])
        packed = np.frombuffer(b"".join(frame.pop("features")), np.uint8).reshape(len(frame), -1)
        bits = np.unpackbits(packed, axis=1, count=len(codes))
        frame = frame.join(pd.DataFrame(bits > 0, columns=codes))
    return StoreTable(frame, json.loads(metadata.get(b"sources", b"{}")))


def _from_csv(content: bytes, path: Path) -> StoreTable:
    """The header is the first line that names columns of ours; above it is a title. Rows keep their numbers."""
    lines = content.decode("utf-8-sig", errors="replace").splitlines(keepends=True)
    header = find_header(lines[:_MOST_TITLE_LINES], _names_our_columns)
    if header is None:
        raise FirmsightError(f"{path} is neither Parquet nor UTF-8 CSV with the columns executions and silent.")
    try:
        names, *rows = [cells for _, cells in read_rows(lines[header.line - 1 :], header.separator, header.line)]
    except QuoteError as error:
        raise FirmsightError(f"{path}, line {error.line}: {error}. Close it.") from error

    width = len(names)
    indices = []
    filled_rows = []
    for index, row in enumerate(rows, header.line):
        if _is_blank(row):
            continue
        if _takes_in_other_rows(row, header.separator, width):
            raise FirmsightError(f"row {index + 1} of {path} has a quote that takes in the rows after it. Close it.")
        if not _is_blank(row[width:]):
            raise FirmsightError(
                f"row {index + 1} of {path} has more cells than the header. Quote any cell that holds the separator."
            )
        cells = [cell.strip() for cell in row[:width]]
        cells += [""] * (width - len(cells))
        indices.append(index)
        filled_rows.append(cells)
    return StoreTable(pd.DataFrame(filled_rows, index=indices, columns=names, dtype=object))


def _names_our_columns(names: Iterable[str]) -> bool:
    ours = [name for name in names if name in _SPELLINGS]
    return len(ours) >= 2


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _takes_in_other_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether a cell goes on over a line that looks like a row."""
    for cell in row:
        for line in cell.splitlines()[1:]:
            if line.count(separator) >= width // 2:
                return True
    return False


def _with_our_spellings(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    frame = frame.rename(columns=lambda name: _SPELLINGS.get(str(name).strip().lower(), name))
    for name in frame.columns[frame.columns.duplicated()]:
        if name in _SPELLINGS.values():
            raise FirmsightError(f"{path} has the column '{name}' twice. Keep one.")
    return frame


def _checked_numbers(frame: pd.DataFrame, count_pairs: list[CountColumns], path: Path) -> dict[str, "pd.Series[Any]"]:
    """The columns of counts, and then those of features."""
    count_names = [name for pair in count_pairs for name in pair]
    for name in count_names:
        if name not in frame:
            raise FirmsightError(f"{path} has no column '{name}'. Write it with stores --measure --format csv.")
    codes = StoreTable(frame).codes
    if not codes:
        raise FirmsightError(f"{path} has no column of a feature, such as Ozr. Measure C files, not an ELF.")

    numbers = {}
    for name in count_names:
        numbers[name] = _as_numbers(frame[name], "int64", _LARGEST_COUNT, "a whole number, with no separators", path)
    for code in codes:
        numbers[code] = _as_numbers(frame[code], "bool", 1, "0 or 1", path)
    for executions, silent in count_pairs:
        is_impossible = numbers[silent] > numbers[executions]
        if is_impossible.any():
            raise FirmsightError(f"row {is_impossible.idxmax() + 1} of {path} has more '{silent}' than '{executions}'.")
    return numbers


def _as_numbers(column: "pd.Series[Any]", dtype: str, largest: int, wanted: str, path: Path) -> "pd.Series[Any]":
    """`wanted` says in words what a cell must hold."""
    if column.dtype == bool:
        return column
    is_text = column.dtype.kind == "O"
    cells = column
    if is_text:
        cells = column.str.lower().replace(_TRUTH_VALUES)
    numbers = pd.to_numeric(cells, errors="coerce")
    is_valid = (numbers >= 0) & (numbers % 1 == 0) & (numbers <= largest)
    is_bad = ~is_valid
    if is_text:
        is_bad |= column.str.fullmatch(r"\d+\.\d{3}")  # in much of the world, 1.000 is a thousand
    if is_bad.any():
        row = is_bad.idxmax()
        raise FirmsightError(
            f"row {row + 1} of {path} has '{column[row]}' for '{column.name}', which must be {wanted}."
        )
    return numbers.astype(dtype)
