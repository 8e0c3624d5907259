"""Keeps a fair sample of a run of any length, so that other boards can be tried on it without running it again."""

import random
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.elf import Firmware
from firmsight.trace.basic_blocks import BasicBlocks
from firmsight.trace.chunk import EVENT, Trace

MOST_WINDOWS = 32
WINDOW_BLOCKS = 2048
_LEAD_IN_SHARE = 4  # after a gap, one part in so many only warms the caches up


@dataclass(frozen=True)
class Windows:
    """The windows of one run, end to end."""

    trace: Trace
    is_counted: NDArray[np.bool_]  # for each of its blocks
    basic_trace: Trace  # the same in true basic blocks, for a learned model


@dataclass(frozen=True)
class _Window:
    start: int  # in blocks, from the start of the run
    trace: Trace


class Sampler:
    def __init__(self) -> None:
        self._chance = random.Random(0)
        self._position = 0
        self._marks: list[int] = []  # the first and the last
        self._before: dict[float, _Window] = {}  # by lot; those before the first mark
        self._in_span: dict[float, _Window] = {}  # those between the marks
        self._kept: dict[float, _Window] = {}

    def add(self, trace: Trace) -> None:
        for start in range(0, len(trace.blocks), WINDOW_BLOCKS):
            lot = self._chance.random()
            if len(self._kept) < MOST_WINDOWS or lot < max(self._kept):
                self._kept[lot] = _Window(self._position + start, _copy(trace, start, start + WINDOW_BLOCKS))
            if len(self._kept) > MOST_WINDOWS:
                del self._kept[max(self._kept)]
        self._position += len(trace.blocks)

    def mark(self) -> None:
        """The span that was measured may begin or end here."""
        if not self._marks:
            self._before, self._kept = self._kept, {}
        self._marks[1:] = [self._position]
        self._in_span = dict(self._kept)

    def windows(self, firmware: Firmware, has_span: bool) -> Windows:
        drawn = self._in_span if has_span and self._in_span else self._before | self._kept
        chosen = sorted((drawn[lot] for lot in sorted(drawn)[:MOST_WINDOWS]), key=lambda each: each.start)
        counted, firsts, event_count = [], [], 0
        end = self._marks[0] if has_span else 0
        for window in chosen:
            size = len(window.trace.blocks)
            counted.append(np.arange(size) >= (0 if window.start == end else size // _LEAD_IN_SHARE))
            firsts.append(window.trace.first_events + event_count)
            end, event_count = window.start + size, event_count + len(window.trace.events)
        blocks = np.concatenate([each.trace.blocks for each in chosen])
        events = np.concatenate([each.trace.events for each in chosen], dtype=EVENT)
        used, numbers = np.unique(blocks, return_inverse=True)
        table = [chosen[0].trace.table[number] for number in used]
        trace = Trace(table, numbers.astype(np.int32), np.concatenate(firsts), events)
        return Windows(trace, np.concatenate(counted), BasicBlocks(firmware).recut(trace))


def _copy(trace: Trace, start: int, end: int) -> Trace:
    firsts = trace.first_events[start:end]
    end_event = trace.first_events[end] if end < len(trace.blocks) else len(trace.events)
    events = trace.events[firsts[0] : end_event].copy()
    return replace(trace, blocks=trace.blocks[start:end].copy(), first_events=firsts - firsts[0], events=events)
