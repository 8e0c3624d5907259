"""Turns hardware traces into a timing dataset: each distinct sequence of blocks, with the median of its cycles."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.timing.learned.windows import NO_BLOCK, distinct_rows
from firmsight.trace.hardware.recording import Recording

MOST_SEQUENCES = 200_000  # of one trace; after that, only those already met are counted
_SEQUENCES_OF_A_ROW = 60  # training draws from each row alike
_SPLITS = ("train", "validation", "test", "train", "train", "train", "train")

Histograms = dict[tuple[int, ...], Counter[int]]  # how often each sequence took each number of cycles


def histograms_of(recording: Recording, context: int, warm_up: int) -> Histograms:
    """Each block's first `warm_up` executions are left out, and so is any that an interrupt or a gap touched."""
    found: Histograms = {}
    runs_so_far = Counter[int]()
    earlier = np.full(context, NO_BLOCK, np.int32)
    for chunk in recording.executions():
        path = np.concatenate([earlier, chunk.blocks])
        earlier = path[len(chunk.blocks) :]
        is_warm = _earlier_runs(chunk.blocks, runs_so_far) >= warm_up
        rows = np.column_stack([sliding_window_view(path, context + 1), chunk.cycles.round().astype(np.int32)])
        rows = rows[chunk.is_clean & is_warm]
        firsts, groups = distinct_rows(rows)
        for (*window, cycles), times in zip(rows[firsts].tolist(), np.bincount(groups).tolist(), strict=True):
            sequence = tuple(block for block in window if block != NO_BLOCK)
            if sequence in found or len(found) < MOST_SEQUENCES:
                found.setdefault(sequence, Counter())[cycles] += times
    return found


def _earlier_runs(blocks: NDArray[np.int32], runs_so_far: Counter[int]) -> NDArray[np.int64]:
    """For each execution, how often its block has run before. `runs_so_far` is brought up to date."""
    found = []
    for block in blocks.tolist():
        found.append(runs_so_far[block])
        runs_so_far[block] += 1
    return np.array(found)


def dataset_rows(traces: Sequence[tuple[Recording, Histograms]]) -> tuple[list[ProgramSamples], str]:
    """Also the unit by which they were split: programs if there are three, else functions."""
    by_program = len({recording.firmware.name for recording, _ in traces}) >= 3
    units: dict[str, list[tuple[Recording, Histograms]]] = defaultdict(list)
    for recording, histograms in traces:
        parts: dict[str, Histograms] = defaultdict(dict)
        for sequence, histogram in histograms.items():
            function = recording.firmware.symbols.function_at(recording.table[sequence[-1]].address)
            parts[recording.firmware.name if by_program else function.name if function else ""][sequence] = histogram
        for unit, part in parts.items():
            units[unit].append((recording, part))
    if len(units) < 3:
        raise FirmsightError(
            f"training takes warm blocks from at least 3 functions, and these traces have {len(units)}. "
            "Record more, or lower --warm-up."
        )
    largest_first = sorted(units, key=lambda unit: (-sum(len(part) for _, part in units[unit]), unit))
    names, rows = count(), list[ProgramSamples]()
    for place, unit in enumerate(largest_first):
        for recording, part in units[unit]:
            rows += _rows(recording, part, _SPLITS[place % len(_SPLITS)], names)
    return rows, "programs" if by_program else "functions"


def _rows(recording: Recording, histograms: Histograms, split: str, names: Iterator[int]) -> Iterator[ProgramSamples]:
    means = recording.mean_cycles()
    listed = sorted(histograms, key=lambda sequence: sequence[::-1])
    for start in range(0, len(listed), _SEQUENCES_OF_A_ROW):
        sequences = listed[start : start + _SEQUENCES_OF_A_ROW]
        used = {block: place for place, block in enumerate(sorted({block for each in sequences for block in each}))}
        tallies = [histograms[each] for each in sequences]
        yield ProgramSamples(
            name=f"{recording.path.name}-{next(names)}",
            compiler="",
            optimisation="",
            split=split,
            blocks=[[each.text for each in recording.table[block].instructions] for block in used],
            instruction_cycles=[[means.get(at, 1) for at in recording.table[block].addresses] for block in used],
            sequences=[[used[block] for block in each] for each in sequences],
            median_cycles=list(map(_median, tallies)),
            mean_cycles=[float(np.average(list(each), weights=list(each.values()))) for each in tallies],
            executions=[min(each.total(), (1 << 31) - 1) for each in tallies],
        )


def _median(histogram: Counter[int]) -> float:
    return float(np.quantile(list(histogram), 0.5, weights=list(histogram.values()), method="inverted_cdf"))
