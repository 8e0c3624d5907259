"""Finds the header of a table that a spreadsheet or a tool has saved as text."""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    line: int  # counting from 1
    separator: str
    names: list[str]  # in lower case, with "_" between words


def find_header(lines: Iterable[str], fits: Callable[[list[str]], bool]) -> Header | None:
    """The first line whose names `fit`. Titles may stand above it."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            names = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
            if len(names) > 1 and fits(names):
                return Header(number, separator, names)
    return None
