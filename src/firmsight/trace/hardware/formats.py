"""The lines of Ozone's CSV, of Tarmac, and of a CSV with named columns."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from firmsight.delimited import Header, find_header

NO_ENCODING = -1
Step = tuple[float, int, int]  # the time, the address, and the first halfword; a plain tuple, as there are millions

_HALFWORD_DIGITS = 4
_LATEST_TIME = 2.0**64
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12, "fs": 1e-15}

_ADDRESS_COLUMN = re.compile(r"(instruction_|instr_)?(address|addr|pc)(_hex)?")
_CYCLE_COLUMN = re.compile(r"(cpu_|timestamp_|time_)?(cycles?|cyccnt|clk|clock|ticks?)(_count(er)?)?")
_TIME_COLUMN = re.compile(r"(?:time|timestamp|seconds)(?:_([munpf]?s))?")

_OZONE_FIELDS = re.compile(
    r"\s*\"?[\d.,]+\"?\s*(?P<separator>[,;\t])\s*\"?[\da-f]+\"?\s*(?P=separator).*\$Thumb", re.IGNORECASE
)

_TARMAC = re.compile(
    r"^\s*(?:(?P<time>\d+(?:\.\d+)?)\s*(?P<unit>[a-z]*)\s+)?(?:\S+\s+)?"
    r"(?P<event>I[TSF]|ES)(?=[\s(])\s*(?P<rest>[(\da-fA-F].*)"
)
_TARMAC_TIME = re.compile(r"\s*(?P<time>\d+(?:\.\d+)?)\s*(?:clk|cyc|tic|cs|[munpf]s)\s")
_TARMAC_CODE = r"(?P<code>[\da-f]{4}|[\da-f]{8}|-+)"
# The dialects of Arm's tarmac-trace-utilities, in the order in which they must be tried.
_TARMAC_INSTRUCTIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # IT (index) address code, where the brackets may be missing, and physical addresses may follow a colon
        rf"(?:\([^)]*\)\s*)?(?P<address>[\da-f]+)(?::\S+)?\s+{_TARMAC_CODE}(?!\S)",
        rf"\((?P<address>[\da-f]+)(?::[\da-f]+)?\)\s*{_TARMAC_CODE}(?!\S)",  # IT (address) code
        rf"\((?P<address>[\da-f]+):\s*{_TARMAC_CODE}\)",  # ES (address:code)
    )
]
_TARMAC_EXCEPTION = re.compile(r"EXC\b")


@dataclass(frozen=True)
class Format:
    """`parse` raises ValueError at a line that it cannot read, and passes over lines that are no instruction."""

    header_lines: int
    seconds_per_unit: float | None  # None if it counts cycles
    parse: Callable[[list[str]], Iterator[Step]]


class NoTimingError(Exception):
    pass


def format_of(first_lines: list[str], is_code: Callable[[int], bool]) -> Format | None:
    """`is_code` tells hexadecimal addresses from decimal ones."""
    found = _ozone_format(first_lines) or _named_columns_format(first_lines, is_code) or _tarmac_format(first_lines)
    if found is None and any(_ADDRESS_COLUMN.fullmatch(line.strip().lower()) for line in first_lines):
        raise NoTimingError("its only column is the address")
    return found


# CSV


@dataclass(frozen=True)
class _Columns:
    separator: str
    time: int
    address: int
    encoding: int | None = None
    address_base: int = 16

    def parse(self, lines: list[str]) -> Iterator[Step]:
        decimal_point = "." if self.separator == "," else ","
        for cells in _rows(lines, self.separator):
            try:
                encoding = NO_ENCODING
                if self.encoding is not None:
                    encoding = int(cells[self.encoding][:_HALFWORD_DIGITS], 16)
                time = float(cells[self.time].replace(decimal_point, "."))
                if not abs(time) < _LATEST_TIME:  # which NaN is not, either
                    raise ValueError
                yield time, int(cells[self.address], self.address_base), encoding
            except (ValueError, IndexError):
                is_blank = not "".join(cells).strip()
                if not is_blank:
                    raise ValueError(self.separator.join(cells)) from None


def _rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    """A line is an instruction, so a quote that is left open, as in a piece of source text, ends with its line."""
    pending: list[str] = []

    def next_line() -> str:
        if pending:
            return pending.pop()
        return '"'  # the reader asks for more only within a quote

    reader = csv.reader(iter(next_line, None), delimiter=separator, skipinitialspace=True)
    for line in lines:
        pending.append(line)
        yield next(reader)


def _ozone_format(first_lines: list[str]) -> Format | None:
    for number, line in enumerate(first_lines):
        fields = _OZONE_FIELDS.match(line)
        if fields:
            separator = fields["separator"]
            time, _, _ = line.partition(separator)
            counts_cycles = time.strip('" ').isdigit()
            columns = _Columns(separator, time=0, address=1, encoding=2)
            return Format(header_lines=number, seconds_per_unit=None if counts_cycles else 1.0, parse=columns.parse)
    return None


def _named_columns_format(first_lines: list[str], is_code: Callable[[int], bool]) -> Format | None:
    header = find_header(first_lines, lambda names: any(map(_ADDRESS_COLUMN.fullmatch, names)))
    if header is None:
        return None
    address_column = _column(header, _ADDRESS_COLUMN)
    assert address_column is not None  # the header was found by it
    rows = _rows(first_lines[header.line :], header.separator)
    addresses = [row[address_column].strip() for row in rows if len(row) > address_column]
    address_base = _address_base(addresses, is_code)
    time_column, seconds_per_unit = _time_column(header)
    columns = _Columns(header.separator, time=time_column, address=address_column, address_base=address_base)
    return Format(header_lines=header.line, seconds_per_unit=seconds_per_unit, parse=columns.parse)


def _column(header: Header, pattern: re.Pattern[str]) -> int | None:
    for column, name in enumerate(header.names):
        if pattern.fullmatch(name):
            return column
    return None


def _time_column(header: Header) -> tuple[int, float | None]:
    """With its seconds per unit. A count of cycles is preferred."""
    column = _column(header, _CYCLE_COLUMN)
    if column is not None:
        return column, None
    column = _column(header, _TIME_COLUMN)
    if column is None:
        raise NoTimingError("it has no column called cycle or time")
    _, _, unit = header.names[column].partition("_")
    return column, _SECONDS[unit or "s"]


def _address_base(cells: list[str], is_code: Callable[[int], bool]) -> int:
    """Addresses with no letter in them are still hexadecimal if they all lead to code that way."""
    addresses = [cell for cell in cells if cell]
    if not all(address.isdecimal() for address in addresses):
        return 16
    if all(is_code(int(address, 16)) for address in addresses):
        return 16
    return 10


# Tarmac


def _tarmac_format(first_lines: list[str]) -> Format | None:
    events = {}  # by the line's number
    for number, line in enumerate(first_lines):
        event = _TARMAC.match(line)
        if event:
            events[number] = event
    if not events:
        return None
    units = [event["unit"] for event in events.values() if event["time"]]
    if not units:
        raise NoTimingError("its lines have no time")
    return Format(header_lines=min(events), seconds_per_unit=_SECONDS.get(units[0]), parse=_parse_tarmac)


def _parse_tarmac(lines: list[str]) -> Iterator[Step]:
    """A line with no time has that of the line before."""
    time = float("nan")
    for line in lines:
        stamp = _TARMAC_TIME.match(line)
        if stamp:
            time = float(stamp["time"])
        event = _TARMAC.match(line)
        if event is None or _TARMAC_EXCEPTION.match(event["rest"]):
            continue
        if event["time"]:
            time = float(event["time"])
        instruction = _tarmac_instruction(event["rest"])
        if instruction is None:
            raise ValueError(line.strip())
        code = instruction["code"]
        if code.startswith("-"):
            continue  # its fetch failed, so it did not run
        encoding = NO_ENCODING  # dialects disagree on the order of a wide encoding's halves
        if len(code) == _HALFWORD_DIGITS:
            encoding = int(code, 16)
        yield time, int(instruction["address"], 16), encoding


def _tarmac_instruction(text: str) -> re.Match[str] | None:
    for pattern in _TARMAC_INSTRUCTIONS:
        match = pattern.match(text)
        if match:
            return match
    return None
