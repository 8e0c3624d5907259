"""Reads a measurements file: programs, how each was run, and the cycles that a chip took."""

import difflib
import io
import re
from dataclasses import dataclass
from pathlib import Path

from firmsight.boards.overrides import OVERRIDE_KEYS
from firmsight.delimited import Header, QuoteError, find_header, read_rows
from firmsight.errors import FirmsightError
from firmsight.files import read_file, require_file
from firmsight.option_names import OptionNames, current_names, naming_options
from firmsight.run.options import OPTIONS, RunOptions

_MOST_BYTES = 4 << 20
_MOST_TITLE_LINES = 100
_REQUIRED = ("program", "cycles")
_COLUMNS = (*_REQUIRED, "call", "args", "setup", "warm_up", "entry", "until", "group")
_NAMES = {each.option.flag: each.name for each in OPTIONS}
_MEANT_AS_CALL = ("function", "func", "routine")
_PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d\d?)?", re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")
_THOUSANDS_WITHIN = re.compile(r"(?<![\w.])[1-9]\d{0,2}(,\d\d)*[,\s]\d{3}(?!\w)")  # the space is a no-break one
_SPACED_THOUSANDS = re.compile(r"(?<![\w.+-])[+-]?[1-9]\d{0,2}( \d{3})+(\.\d+)?(?![\w.])")
_CONTINENTAL = re.compile(r"[+-]?([\d.]+,\d+(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+)", re.IGNORECASE)


@dataclass(frozen=True)
class Measurement:
    place: str  # its file and line, for a message
    program: str  # as the file spells it
    path: Path
    cycles: float
    run: RunOptions
    has_call: bool
    group: str
    spaced_number: str | None = None  # a part of args, such as 2 500, that may be meant as one number


class ColumnNames(OptionNames):
    """What a row can say: its columns, and all that the board of its command can."""

    def __init__(self, of_command: OptionNames) -> None:
        self._of_command = of_command

    def spell(self, flag: str, value: str | None, key: str | None) -> str:
        name = _NAMES.get(flag)
        if name in _COLUMNS:
            return f"'{name}'" if value is None else f"'{name}' {value}"
        if name in OVERRIDE_KEYS:
            return f"a board file's {name}" if key is None else f"{key} = {value} in a board file's {name}"
        return self._of_command.spell(flag, value, key)

    def offers(self, flag: str) -> bool:
        return _NAMES.get(flag) in (*_COLUMNS, *OVERRIDE_KEYS, "board")


def read_measurements(path: Path) -> list[Measurement]:
    try:
        lines = list(io.StringIO(read_file(path, _MOST_BYTES).decode("utf-8-sig"), newline=None))
    except UnicodeDecodeError as error:
        raise FirmsightError(f"{path} is not text in UTF-8. Save it as CSV UTF-8.") from error
    header = _header(path, lines)
    # A comment is no row, so a quote in it opens nothing.
    body = ["\n" if _is_comment(line) else line for line in lines[header.line :]]
    found = []
    try:
        for number, cells in read_rows(body, header.separator, header.line + 1):
            place = f"{path}, line {number}"
            if any(map(str.strip, cells)) and not cells[0].startswith("#"):
                found.append(_measurement(path, place, header, cells))
    except QuoteError as error:
        raise FirmsightError(f"{path}, line {error.line}: {error}. Close it.") from error
    except FirmsightError as error:
        raise FirmsightError(f"{place}: {error}") from error
    if not found:
        raise FirmsightError(f"{path} has a header, but no rows.")
    return found


def _is_comment(line: str) -> bool:
    return line.lstrip(" ").startswith("#")


def _header(path: Path, lines: list[str]) -> Header:
    lines = lines[:_MOST_TITLE_LINES]
    header = find_header(lines, lambda names: {"program", "cycles"} <= set(names))
    if header is None:
        partial = find_header(lines, lambda names: "program" in names or "cycles" in names)
        missing = " or ".join(name for name in _REQUIRED if not partial or name not in partial.names)
        raise FirmsightError(f"{path} has no column {missing}. Its header must name program and cycles.")
    absent = [each for each in _COLUMNS if each not in header.names]
    for name in header.names:
        if name in _COLUMNS and header.names.count(name) > 1:
            raise FirmsightError(f"{path} has two columns called {name}.")
        close = difflib.get_close_matches(name, absent, n=1, cutoff=0.8)
        if name in _MEANT_AS_CALL and "call" not in header.names:
            close = ["call"]
        if close and name not in _COLUMNS:  # other columns are the user's own
            raise FirmsightError(f"{path} has a column {name}. Did you mean {close[0]}?")
    return header


def _measurement(file: Path, place: str, header: Header, cells: list[str]) -> Measurement:
    if any(map(str.strip, cells[len(header.names) :])):
        raise FirmsightError(f"it has more cells than the header. Put quotes round any '{header.separator}' in a cell.")
    for name, cell in zip(header.names, cells, strict=False):
        # Two stray quotes make one cell of all that is between them.
        if "\n" in cell.strip() and (name in _COLUMNS or _holds_row(cell, header)):
            raise FirmsightError(f"a quote in {name or 'a cell'} is not closed, and takes in the next line. Close it.")
    row = dict.fromkeys(_COLUMNS, "") | dict(zip(header.names, map(str.strip, cells), strict=False))
    if not row["program"]:
        raise FirmsightError("program is empty.")
    path = file.parent / row["program"].replace("\\", "/")
    require_file(path)
    if not re.fullmatch(r"\d{0,9}(\.0)?", row["warm_up"]):
        raise FirmsightError(f"warm_up must be a whole number of calls, not '{row['warm_up']}'.")
    with naming_options(ColumnNames(current_names())):
        run = RunOptions(
            call=row["call"] or RunOptions.call,
            args=_arguments(row["args"], header.separator),
            setup=row["setup"] or None,
            warm_up=int(float(row["warm_up"] or 0)),
            entry=row["entry"] or None,
            until=row["until"] or None,
        )
    cycles = _cycles(row["cycles"], header.separator)
    group = row["group"] or f"{row['program']} {row['call']}".strip()
    spaced_number = _spaced_number(row["args"])
    return Measurement(place, row["program"], path, cycles, run, bool(row["call"]), group, spaced_number)


def _holds_row(cell: str, header: Header) -> bool:
    """Whether a later line of the cell has a count where a row would have its cycles."""
    column = header.names.index("cycles")
    rows = (line.split(header.separator) for line in cell.splitlines()[1:])
    return any(len(row) > max(column, 1) and _PLAIN_NUMBER.fullmatch(row[column].strip()) for row in rows)


def _arguments(text: str, separator: str) -> list[str]:
    """Spaces, semicolons and commas separate them, but a number as a spreadsheet shows it is not guessed at."""
    arguments = []
    for word in re.findall(r"[^ \t;]+", text):
        word = word.strip(",")
        may_be_continental = separator != "," and _CONTINENTAL.fullmatch(word)
        if may_be_continental or _THOUSANDS_WITHIN.search(word):
            raise FirmsightError(
                f"args has '{word}', which can be read in two ways. "
                "Write numbers as 1000 or 1.5, with spaces between arguments."
            )
        arguments += word.replace(",", " ").split()
    return arguments


def _spaced_number(text: str) -> str | None:
    """16 256 may well be two arguments, but nobody writes a second one as 000."""
    numbers = [match[0] for match in _SPACED_THOUSANDS.finditer(text)]
    for number in numbers:
        if " 0" in number:
            joined = number.replace(" ", "")
            raise FirmsightError(f"args has '{number}', and a space separates arguments. Write it as {joined}.")
    return numbers[0] if numbers else None


def _cycles(text: str, separator: str) -> float:
    """Where a comma does not separate the cells, it may be a decimal point, and a point may mark thousands."""
    if re.fullmatch(r"0x[\da-f]{1,14}", text, re.IGNORECASE):  # as a debugger shows the counter
        text = str(int(text, 16))
    if separator == "," and _IN_THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    is_ambiguous = separator != "," and re.fullmatch(r"\d{1,3}\.\d{3}", text)
    if is_ambiguous or not _PLAIN_NUMBER.fullmatch(text) or not 1 <= float(text) < 1e18:
        raise FirmsightError(f"cycles must be a plain number from 1 up, such as 12345 or 637.5, not '{text}'.")
    return float(text)
