"""Finds the source line of an instruction, in the line tables of .debug_line."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

from firmsight.firmware.debug.entries import file_names, units_that_may_hold, was_discarded
from firmsight.firmware.debug.overlays import overlay_images
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import address_of, origin_in


@dataclass(frozen=True, order=True)
class SourceLine:
    file: str
    line: int
    column: int = field(default=0, compare=False)  # 0 if it is not known


def source_lines(firmware: Firmware, origins: Iterable[int], opening: bool = False) -> dict[int, SourceLine]:
    """The line of each origin that has one.

    With `opening`, they start functions, and get the opening line even where that has no code of its own.
    """
    found: dict[int, SourceLine] = {}
    for _, group in groupby(sorted(origins), key=lambda origin: firmware.file_of(origin).image):
        wanted = list(group)
        found |= _lines_in_file(firmware.file_of(wanted[0]), wanted, opening)
    return found


def describe_instruction(firmware: Firmware, origin: int, runs_at: int | None = None) -> str:
    """An instruction for a message, such as "fir (fir.c:12, 0x08000124)"."""
    address = address_of(origin) if runs_at is None else runs_at
    place = f"{address:#010x}"
    source = source_lines(firmware, [origin]).get(origin)
    if source:
        place = f"{posixpath.basename(source.file)}:{source.line}, {place}"
    return f"{firmware.symbols.label_at(origin)} ({place})"


def line_ranges(firmware: Firmware, unit: Any) -> Iterator[tuple[int, int, SourceLine]]:
    """For each row of the unit's line table: its origin, that of the next row, and its line."""
    line_program = unit.dwarfinfo.line_program_for_CU(unit)
    files = file_names(unit, line_program)
    overlaid = []
    for rows in _sequences(line_program):
        start = rows[0].address
        end = rows[-1].address
        if any(overlay.address <= start < overlay.end for overlay in firmware.overlays):
            overlaid.append(rows)
        elif not was_discarded(firmware, start, end):
            yield from _ranges_of(rows, files, firmware.image)
    if overlaid:
        for index, image in overlay_images(firmware, unit, overlaid, files).items():
            yield from _ranges_of(overlaid[index], files, image)


def _lines_in_file(firmware: Firmware, wanted: list[int], opening: bool) -> dict[int, SourceLine]:
    """`wanted` is in order. Of several rows at one address the last has the code, and the first opens the function."""
    found: dict[int, SourceLine] = {}
    for unit in units_that_may_hold(firmware, wanted):
        with suppress(Exception):  # bad debug data costs only its lines
            for start, end, line in line_ranges(firmware, unit):
                first = bisect_left(wanted, start)
                if not opening:
                    for origin in wanted[first : bisect_left(wanted, end)]:
                        found[origin] = line
                elif first < len(wanted) and wanted[first] == start:
                    found.setdefault(start, line)
    return found


def _sequences(line_program: Any) -> Iterator[list[Any]]:
    """The rows of each run of contiguous code. The last row only marks its end."""
    rows = []
    for entry in line_program.get_entries():
        if entry.state is not None:
            rows.append(entry.state)
            if entry.state.end_sequence:
                yield rows
                rows = []


def _ranges_of(rows: list[Any], files: dict[int, str], image: int) -> Iterator[tuple[int, int, SourceLine]]:
    base = origin_in(image, 0)
    line = None
    for row, following in pairwise(rows):
        # Line 0 marks code that the compiler merged or made up; it goes with the line before.
        if row.line:
            line = SourceLine(files[row.file], row.line, row.column)
        elif line:
            line = SourceLine(line.file, line.line)
        if line:
            yield base + row.address, base + following.address, line
