"""The memory protection unit: PMSAv7, which Armv6-M has too, and PMSAv8.

Its regions are flattened into spans with their rights, in which the hooks look up each access.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.machine.memory import PERIPHERALS, SYSTEM_SPACE
from firmsight.machine.recorder import Recorder
from firmsight.machine.unicorn.log import EXECUTE, MPU_SPAN, READ, UNPRIVILEGED, WRITE
from firmsight.native import Records

_TYPE, _CTRL, _RNR, _RBAR = range(0xE000_ED90, 0xE000_EDA0, 4)
_PAIRS = range(_RBAR, _RBAR + 4 * 8)  # RBAR with RASR or RLAR, and three aliases of the two
REGISTERS = range(_TYPE, _PAIRS.stop)

_ENABLE, _HFNMIENA, _PRIVDEFENA = 1, 2, 4  # of CTRL
_VALID = 1 << 4  # of PMSAv7's RBAR
_WRITABLE_RASR = 0x173F_FF3F
_SMALLEST_WITH_SUBREGIONS = 256
_END = 1 << 32
_NEVER_EXECUTABLE = (PERIPHERALS, range(0xA000_0000, _END))  # in the default map

_READ_WRITE = READ | WRITE
# What privileged and other code may do, by a region's AP field.
_V7_ACCESS = (
    (0, 0),
    (_READ_WRITE, 0),
    (_READ_WRITE, READ),
    (_READ_WRITE, _READ_WRITE),
    (0, 0),
    (READ, 0),
    (READ, READ),
    (READ, READ),
)
_V8_ACCESS = ((_READ_WRITE, 0), (_READ_WRITE, _READ_WRITE), (READ, 0), (READ, READ))


@dataclass(frozen=True)
class _Region:
    addresses: range
    rights: int


Settings = tuple[tuple[int, int], ...]  # each region's two registers


class Mpu:
    def __init__(self, board: Board, recorder: Recorder) -> None:
        self._count = board.mpu_regions
        self._is_v8 = board.core.architecture is Architecture.V8_M
        self._recorder = recorder
        self.reset()

    def reset(self) -> None:
        self._control = 0
        self._selected = 0
        self._settings = [[0, 0] for _ in range(self._count)]
        self._apply()

    def allows(self, addresses: range, right: int, is_privileged: bool, priority: int) -> bool:
        """For an access that no hook sees. HardFault and NMI have a negative `priority`."""
        if not self._is_on_at(priority):
            return True
        needed = right if is_privileged else right << UNPRIVILEGED
        first = bisect_right(self._starts, addresses.start) - 1
        end = bisect_right(self._starts, addresses.stop - 1)
        return all(rights & needed for rights in self._rights[first:end])

    def region_at(self, address: int, priority: int) -> int | None:
        """The number of the one PMSAv8 region that decides there."""
        hits = [
            number
            for number, (base, limit) in enumerate(self._settings)
            if any(address in region.addresses for region in _v8_regions(base, limit))
        ]
        return hits[0] if len(hits) == 1 and self._is_on_at(priority) and address not in SYSTEM_SPACE else None

    def read(self, address: int) -> int:
        if not self._count:
            return 0
        if address not in _PAIRS:
            return {_TYPE: self._count << 8, _CTRL: self._control, _RNR: self._selected}[address]
        number, which = self._locate(address)
        if number >= self._count:
            return 0
        value = self._settings[number][which]
        is_v7_base = which == 0 and not self._is_v8
        return value | number & 0xF if is_v7_base else value

    def write(self, address: int, value: int) -> None:
        if not self._count or address == _TYPE:
            return
        if address == _CTRL:
            self._control = value & (_ENABLE | _HFNMIENA | _PRIVDEFENA)
        elif address == _RNR:
            self._select(value & 0xFF)
        else:
            self._write_region(address, value)
        self._apply()

    def _is_on_at(self, priority: int) -> bool:
        return self.is_enabled and (priority >= 0 or bool(self._control & _HFNMIENA))

    def _select(self, number: int) -> None:
        if number < self._count:
            self._selected = number

    def _locate(self, address: int) -> tuple[int, int]:
        """The region that a register stands for, and which of its two it is."""
        alias, which = divmod((address - _RBAR) // 4, 2)
        if self._is_v8 and alias:
            return self._selected & ~3 | alias, which
        return self._selected, which

    def _write_region(self, address: int, value: int) -> None:
        number, which = self._locate(address)
        if not self._is_v8 and which == 0:
            if value & _VALID:
                number = value & 0xF
                self._select(number)
            value &= ~0x1F
        elif not self._is_v8:
            value &= _WRITABLE_RASR
        if number < self._count:
            self._settings[number][which] = value

    def _apply(self) -> None:
        self.is_enabled = bool(self._control & _ENABLE)
        self._recorder.protect(self.is_enabled, in_faults=bool(self._control & _HFNMIENA))
        if self.is_enabled:
            settings = tuple((base, other) for base, other in self._settings)
            spans = _spans(settings, self._is_v8, bool(self._control & _PRIVDEFENA))
            self._starts = spans["start"].tolist()
            self._rights = spans["rights"].tolist()
            self._recorder.log["mpu_spans"][: len(spans)] = spans
            self._recorder.log["mpu_span_count"] = len(spans)


def is_executable_by_default(address: int) -> bool:
    return not any(address in each for each in _NEVER_EXECUTABLE)


@lru_cache(maxsize=1024)  # a scheduler goes through the same few settings at every switch
def _spans(settings: Settings, is_v8: bool, has_background: bool) -> Records:
    decode: Callable[[int, int], Iterator[_Region]] = _v8_regions if is_v8 else _v7_regions
    regions = [region for base, other in settings for region in decode(base, other)]
    bounded = [*_NEVER_EXECUTABLE, SYSTEM_SPACE, *(each.addresses for each in regions)]
    edges = {0} | {each.start for each in bounded} | {each.stop for each in bounded}
    spans: list[tuple[int, int]] = []
    for start in sorted(edges - {_END}):
        rights = _rights_at(start, regions, is_v8, has_background)
        if not spans or spans[-1][1] != rights:
            spans.append((start, rights))
    return np.array(spans, MPU_SPAN)


def _rights_at(address: int, regions: list[_Region], is_v8: bool, has_background: bool) -> int:
    if address in SYSTEM_SPACE:
        return _rights(_READ_WRITE, _READ_WRITE, is_executable=False)
    hits = [each.rights for each in regions if address in each.addresses]
    if not hits:
        return _rights(_READ_WRITE, 0, is_executable_by_default(address)) if has_background else 0
    if is_v8 and len(hits) > 1:  # in PMSAv7 the last region holds
        return 0
    return hits[-1]


def _v7_regions(base: int, attributes: int) -> Iterator[_Region]:
    if not attributes & _ENABLE:
        return
    size = 2 << (attributes >> 1 & 0x1F)
    start = base & -size
    rights = _rights(*_V7_ACCESS[attributes >> 24 & 7], is_executable=not attributes >> 28 & 1)
    disabled = attributes >> 8 & 0xFF
    if size < _SMALLEST_WITH_SUBREGIONS or not disabled:
        yield _Region(range(start, start + size), rights)
        return
    for number, first in enumerate(range(start, start + size, size // 8)):
        if not disabled >> number & 1:
            yield _Region(range(first, first + size // 8), rights)


def _v8_regions(base: int, limit: int) -> Iterator[_Region]:
    if limit & _ENABLE:
        rights = _rights(*_V8_ACCESS[base >> 1 & 3], is_executable=not base & 1)
        yield _Region(range(base & ~0x1F, (limit | 0x1F) + 1), rights)


def _rights(privileged: int, others: int, is_executable: bool) -> int:
    """Code can run wherever it could be read."""
    if is_executable and privileged & READ:
        privileged |= EXECUTE
    if is_executable and others & READ:
        others |= EXECUTE
    return privileged | others << UNPRIVILEGED
