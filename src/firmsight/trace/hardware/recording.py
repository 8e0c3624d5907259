"""A hardware trace as basic blocks and their cycles, with its interrupts left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.firmware.program import Firmware
from firmsight.native import with_room
from firmsight.trace.hardware.formats import NO_ENCODING
from firmsight.trace.hardware.interrupts import InterruptFinder, StepKind
from firmsight.trace.hardware.sites import NO_BLOCK, Sites
from firmsight.trace.hardware.steps import Steps, read_steps

_MOST_STRAY_SHARE = 0.01  # of instructions that the firmware does not explain: a probe's buffer does overflow
_STRAYS_ALLOWED = 2
_LONGEST_INSTRUCTION = 100_000  # cycles


@dataclass(frozen=True)
class Executions:
    """A chunk of the trace. Each array has an entry for each execution of a block."""

    blocks: NDArray[np.int32]  # indices into the recording's table
    cycles: NDArray[np.float32]
    is_clean: NDArray[np.bool_]  # it ran whole and undisturbed, straight after the block before it


@dataclass(frozen=True)
class _Instructions:
    """Each array has an entry for each execution of an instruction."""

    sites: NDArray[np.int64]
    cycles: NDArray[np.float64]
    kinds: NDArray[np.int8]  # each a StepKind

    def __getitem__(self, chosen: slice | NDArray[np.bool_]) -> "_Instructions":
        return _Instructions(self.sites[chosen], self.cycles[chosen], self.kinds[chosen])

    def followed_by(self, later: "_Instructions") -> "_Instructions":
        return _Instructions(
            sites=np.concatenate([self.sites, later.sites]),
            cycles=np.concatenate([self.cycles, later.cycles]),
            kinds=np.concatenate([self.kinds, later.kinds]),
        )


class Recording:
    """Its totals and notes are of as much as `executions` has read."""

    def __init__(self, path: Path, firmware: Firmware, clock_mhz: float | None) -> None:
        self.path = path
        self.firmware = firmware
        self._clock_mhz = clock_mhz
        self._sites = Sites(firmware)
        self.table = self._sites.table
        self._counts = np.zeros(len(StepKind), np.int64)
        self._site_cycles = np.zeros(0, np.float64)
        self._site_runs = np.zeros(0, np.int64)
        self._interrupt_cycles = 0.0
        self._halted_cycles = 0.0

    @property
    def instructions(self) -> int:
        return int(self._counts[: StepKind.IN_INTERRUPT].sum())

    @property
    def notes(self) -> list[str]:
        counts = self._counts.tolist()
        notes = []
        if counts[StepKind.IN_INTERRUPT]:
            notes.append(f"Left out {counts[StepKind.RESUMES]:,} interrupts, of {self._interrupt_cycles:,.0f} cycles.")
        gaps = counts[StepKind.AFTER_GAP] - 1  # the trace's start counts as one
        if gaps > 0:
            notes.append(f"The trace has {gaps:,} gaps, whose time is left out.")
        if self._halted_cycles:
            notes.append(f"{self._halted_cycles:,.0f} cycles are in long stops, such as sleep or a debugger's halt.")
        if counts[StepKind.NO_CODE]:
            notes.append(f"Left out {counts[StepKind.NO_CODE]:,} instructions that the firmware lacks.")
        return notes

    def cycles_by_address(self) -> dict[int, float]:
        return self._by_address(self._site_cycles)

    def mean_cycles(self) -> dict[int, float]:
        return self._by_address(self._site_cycles / np.maximum(self._site_runs, 1))

    def executions(self) -> Iterator[Executions]:
        """Read the file through, once."""
        finder = InterruptFinder()
        # The last block of a piece is held back, since the next piece may go on with it.
        held = _Instructions(np.zeros(0, np.int64), np.zeros(0, np.float64), np.zeros(0, np.int8))
        for steps in read_steps(self.path, self._clock_mhz, self._is_code):
            instructions = held.followed_by(self._own_instructions(steps, finder))
            last_start = self._block_starts(instructions).max(initial=0)
            held = instructions[last_start:]
            if last_start:
                yield self._as_blocks(instructions[:last_start])
        yield self._as_blocks(held)

    def _own_instructions(self, steps: Steps, finder: InterruptFinder) -> _Instructions:
        """Check a piece of the trace and add it to the totals. Return what ran outside interrupts."""
        self._refuse_overlays(steps.addresses)
        sites = self._sites.numbers_of(steps.addresses)
        kinds = finder.classify(self._sites.rows, sites)
        self._counts += np.bincount(kinds, minlength=len(StepKind))
        mismatch = self._mismatch(steps, sites, kinds)
        if mismatch:
            raise FirmsightError(
                f"{self.path} does not match {self.firmware.name}: {mismatch}. Give the build that was traced."
            )
        # After an interrupt or a gap, an instruction's own time is unknown, and counts as one cycle.
        cycles = np.where(kinds == StepKind.FOLLOWS, steps.cycles, 1)
        self._interrupt_cycles += steps.cycles[kinds == StepKind.IN_INTERRUPT].sum()
        self._interrupt_cycles += (steps.cycles[kinds == StepKind.RESUMES] - 1).sum()
        self._halted_cycles += cycles[cycles > _LONGEST_INSTRUCTION].sum()
        own = _Instructions(sites, cycles, kinds)[kinds < StepKind.IN_INTERRUPT]
        self._add_to_sites(own)
        return own

    def _add_to_sites(self, instructions: _Instructions) -> None:
        self._site_cycles = with_room(self._site_cycles, len(self._sites.rows))
        self._site_runs = with_room(self._site_runs, len(self._sites.rows))
        length = len(self._site_runs)
        self._site_cycles += np.bincount(instructions.sites, weights=instructions.cycles, minlength=length)
        self._site_runs += np.bincount(instructions.sites, minlength=length)

    def _by_address(self, values: NDArray[np.float64]) -> dict[int, float]:
        ran = np.flatnonzero(self._site_runs)
        addresses = self._sites.rows["address"][ran]
        return dict(zip(addresses.tolist(), values[ran].tolist(), strict=True))

    def _block_starts(self, instructions: _Instructions) -> NDArray[np.intp]:
        blocks = self._sites.rows["block"][instructions.sites]
        is_in_other_block = np.diff(blocks, prepend=NO_BLOCK) != 0
        is_first_of_block = self._sites.rows["place"][instructions.sites] == 0
        is_after_gap = instructions.kinds == StepKind.AFTER_GAP
        return np.flatnonzero(is_in_other_block | is_first_of_block | is_after_gap)

    def _as_blocks(self, instructions: _Instructions) -> Executions:
        starts = self._block_starts(instructions)
        blocks = self._sites.rows["block"][instructions.sites[starts]]
        sizes = np.array([len(block.addresses) for block in self.table])
        is_whole = np.diff(starts, append=len(instructions.sites)) == sizes[blocks]
        is_undisturbed = np.logical_and.reduceat(instructions.kinds == StepKind.FOLLOWS, starts)
        cycles = np.add.reduceat(instructions.cycles, starts)
        return Executions(blocks=blocks, cycles=cycles.astype(np.float32), is_clean=is_whole & is_undisturbed)

    def _is_code(self, address: int) -> bool:
        is_overlaid = any(overlay.address <= address < overlay.end for overlay in self.firmware.overlays)
        return is_overlaid or bool(self.firmware.bytes_from(address))

    def _refuse_overlays(self, addresses: NDArray[np.int64]) -> None:
        for overlay in self.firmware.overlays:
            if np.any((overlay.address <= addresses) & (addresses < overlay.end)):
                raise FirmsightError(
                    f"{self.path} runs code in the overlays at {overlay.address:#010x}, and a trace does not say which "
                    "was in place. Link them to addresses of their own, and trace that."
                )

    def _mismatch(self, steps: Steps, sites: NDArray[np.int64], kinds: NDArray[np.int8]) -> str | None:
        """What shows that the trace is of another build, if anything does."""
        has_code = kinds != StepKind.NO_CODE
        expected = self._sites.rows["encoding"][sites]
        differs = has_code & (steps.encodings != NO_ENCODING) & (steps.encodings != expected)
        if differs.any():
            at = np.argmax(differs)
            return f"it ran {steps.encodings[at]:04x} at {steps.addresses[at]:#x}, which holds {expected[at]:04x}"
        strays = self._counts[StepKind.NO_CODE] + self._counts[StepKind.AFTER_GAP]
        most_strays = _MOST_STRAY_SHARE * self._counts.sum() + _STRAYS_ALLOWED
        if strays <= most_strays and self.instructions:
            return None
        if not has_code.all():
            at = np.argmin(has_code)
            return f"it ran {steps.addresses[at]:#x}, where no instruction starts"
        return f"it makes {strays - 1:,} jumps that the code does not explain"
