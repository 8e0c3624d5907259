"""Streams a trace file as arrays of instructions, oldest first, however the file is ordered."""

import csv
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.files import require_file
from firmsight.native import Records, record
from firmsight.trace.hardware.formats import Format, NoTimingError, format_of

_PIECE_BYTES = 4 << 20
_FIRST_BYTES = 1 << 18
_LONGEST_LINE = 1 << 16
_MOST_QUOTED = 100  # characters of a bad line
_STEP = record([("time", "f8"), ("address", "i8"), ("encoding", "i8")])
_COUNTER_PERIOD = 1 << 32
_LEAST_CYCLES_PER_INSTRUCTION = 0.45  # no Cortex-M issues more than two at once
_MOST_JITTER = 1.5  # rounding may shake a constant step, but a stall would at least double it


@dataclass(frozen=True)
class Steps:
    addresses: NDArray[np.int64]
    encodings: NDArray[np.int64]  # the first halfword, or NO_ENCODING
    cycles: NDArray[np.float64]  # since the instruction before


def first_lines(path: Path) -> list[str]:
    require_file(path)
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    lines = _lines(start)
    if len(start) == _FIRST_BYTES:
        return lines[:-1]  # the last may be cut short
    return lines


def read_steps(path: Path, clock_mhz: float | None, is_code: Callable[[int], bool]) -> Iterator[Steps]:
    """`clock_mhz` is needed only if the trace counts seconds."""
    try:
        head = first_lines(path)
        trace_format = format_of(head, is_code)
        if trace_format is None:
            raise FirmsightError(
                f"{path} is no trace in UTF-8 that firmsight knows. "
                "Give Ozone's CSV, Tarmac, or a CSV with the columns address and cycle."
            )
        yield from _steps(path, trace_format, head, clock_mhz)
    except NoTimingError as error:
        raise FirmsightError(f"{path} holds no timing: {error}. Record it with cycle-accurate timestamps.") from error
    except (ValueError, OverflowError, csv.Error) as error:
        raise FirmsightError(
            f"{path} has a line that cannot be read: {str(error)[:_MOST_QUOTED]}. Correct or delete it."
        ) from error


def _steps(path: Path, trace_format: Format, head: list[str], clock_mhz: float | None) -> Iterator[Steps]:
    is_newest_first = _is_newest_first(path, trace_format, head)
    last_time = float("nan")
    for number, rows in enumerate(_pieces(path, trace_format, is_newest_first)):
        if number == 0:
            _require_timing(rows["time"])
        times = np.where(np.isnan(rows["time"]), last_time, rows["time"])
        elapsed = np.diff(times, prepend=last_time)
        cycles = _as_cycles(path, trace_format, elapsed, clock_mhz)
        _require_forwards(path, rows["address"], cycles)
        if number == 0:
            _require_possible_rate(path, trace_format, cycles)
        last_time = times[-1]
        yield Steps(addresses=rows["address"] & ~1, encodings=rows["encoding"], cycles=cycles)


def _is_newest_first(path: Path, trace_format: Format, head: list[str]) -> bool:
    sample = np.fromiter(trace_format.parse(head[trace_format.header_lines :]), _STEP)
    changes = _changes(sample["time"])
    if len(changes) == 0:
        raise FirmsightError(f"{path} has fewer than two instructions. Record a longer trace.")
    return bool(np.count_nonzero(changes < 0) > np.count_nonzero(changes > 0))


def _changes(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """From each known time to the next."""
    return np.diff(times[~np.isnan(times)])


def _as_cycles(
    path: Path, trace_format: Format, elapsed: NDArray[np.float64], clock_mhz: float | None
) -> NDArray[np.float64]:
    """An instruction with no time before it takes one."""
    if trace_format.seconds_per_unit is None:
        cycles = np.nan_to_num(elapsed, nan=1)
        has_wrapped = cycles < -_COUNTER_PERIOD / 2
        cycles[has_wrapped] += _COUNTER_PERIOD
        return cycles
    if clock_mhz is None:
        raise FirmsightError(f"{path} counts time, not cycles. Give the core's clock with --clock.")
    cycles_per_unit = trace_format.seconds_per_unit * clock_mhz * 1e6
    return np.nan_to_num(elapsed * cycles_per_unit, nan=1)


def _require_timing(times: NDArray[np.float64]) -> None:
    changes = _changes(times)
    if len(changes) == 0:
        return
    least = changes.min()
    if least >= 0 and changes.max() <= _MOST_JITTER * least:
        raise NoTimingError("its time rises by the same step for every instruction")


def _require_forwards(path: Path, addresses: NDArray[np.int64], cycles: NDArray[np.float64]) -> None:
    is_backwards = cycles < 0
    if is_backwards.any():
        raise FirmsightError(
            f"time runs backwards in {path}, at {addresses[np.argmax(is_backwards)]:#x}. "
            "It must be a running count, and not each instruction's own cycles."
        )


def _require_possible_rate(path: Path, trace_format: Format, cycles: NDArray[np.float64]) -> None:
    rate = cycles.mean()
    if rate < _LEAST_CYCLES_PER_INSTRUCTION:
        advice = "--clock" if trace_format.seconds_per_unit else "that its counts are plain whole numbers"
        raise FirmsightError(f"{path} has {rate:.2g} cycles an instruction, which cannot be. Check {advice}.")


def _pieces(path: Path, trace_format: Format, is_newest_first: bool) -> Iterator[Records]:
    with path.open("rb") as file:
        spans = list(pairwise(_piece_bounds(file)))
        if is_newest_first:
            spans.reverse()
        for start, end in spans:
            file.seek(start)
            lines = _lines(file.read(end - start))
            if start == 0:
                lines = lines[trace_format.header_lines :]
            rows = np.fromiter(trace_format.parse(lines), _STEP)
            if is_newest_first:
                rows = rows[::-1]
            if len(rows):
                yield rows


def _piece_bounds(file: BinaryIO) -> list[int]:
    """Starts of lines about one piece apart, with the file's start and its end."""
    size = os.fstat(file.fileno()).st_size
    starts = [0]
    while starts[-1] + _PIECE_BYTES + _LONGEST_LINE < size:
        file.seek(starts[-1] + _PIECE_BYTES)
        rest_of_line = file.readline(_LONGEST_LINE)
        if not rest_of_line.endswith(b"\n"):
            raise ValueError(f"it is longer than {_LONGEST_LINE:,} bytes")
        starts.append(file.tell())
    return [*starts, size]


def _lines(content: bytes) -> list[str]:
    return content.decode("utf-8-sig", errors="replace").splitlines()
