"""Reads a table that a spreadsheet or a tool has saved as text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    line: int  # counting from 1
    separator: str
    names: list[str]  # in lower case, with "_" between words


class QuoteError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def read_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells. A quoted cell may hold line breaks, as a spreadsheet's notes do.

    The csv module would let a quote that is never closed take in the rows after it, up to the next quote or the end.
    """
    whole_row = _row_pattern(separator)
    taken: list[str] = []  # the lines of the row that is being read

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(take(), delimiter=separator, skipinitialspace=True):
            text = "".join(taken)
            runs_on = len(taken) > 1 or text.count('"') % 2 == 1
            if runs_on and not whole_row.fullmatch(text):
                raise QuoteError(first_line, "a quote is not closed")
            yield first_line, cells
            first_line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise QuoteError(first_line, "a quote is not closed, or a cell is too long") from error


def find_header(lines: Iterable[str], fits: Callable[[list[str]], bool]) -> Header | None:
    """The first line whose names `fit`. Titles may stand above it."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            names = _column_names(line, separator)
            if len(names) > 1 and fits(names):
                return Header(number, separator, names)
    return None


def _row_pattern(separator: str) -> re.Pattern[str]:
    """Matches a row in which each quote that opens a cell is closed at that cell's end."""
    separator = re.escape(separator)
    quoted_cell = rf' *"(?:[^"]|"")*+"[^\S{separator}]*+'
    plain_cell = rf'(?! *")[^{separator}]*+'
    cell = f"(?:{quoted_cell}|{plain_cell})"
    return re.compile(f"{cell}(?:{separator}{cell})*")


def _column_names(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    names = []
    for cell in next(reader, []):
        words = re.findall(r"[^\W_]+", cell.lower())
        names.append("_".join(words))
    return names
