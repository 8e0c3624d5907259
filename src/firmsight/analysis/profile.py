"""Runs a program and says where its cycles went."""

import struct
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from firmsight.analysis.call_stack import FunctionCost
from firmsight.analysis.meter import Meter
from firmsight.analysis.models import (
    Model,
    board_notes,
    load_network,
    model_for_runs,
    model_name,
    unknown_instruction_warnings,
)
from firmsight.analysis.run import Content, Place, Run, console, counted_call, error_of, flush_console, perform
from firmsight.boards.catalogue import BoardName, load_board
from firmsight.firmware.dwarf import SourceLine, ValueType, prototype, source_lines
from firmsight.firmware.elf import Firmware
from firmsight.machine.arguments import Argument, Call
from firmsight.machine.machine import Machine
from firmsight.machine.outcome import Stop
from firmsight.timing.pipeline.causes import Cause
from firmsight.toolchain.build import Paths, load_program

_COLD_START = "The branch predictor starts cold. --warm-up 1 gives the cost of a repeated call."


@dataclass(frozen=True)
class LineCost:
    file: str
    line: int
    cycles: int


@dataclass(frozen=True)
class Stall:
    cause: str
    cycles: int


@dataclass(frozen=True)
class Profile:
    """What one call cost. The fields are those of the JSON report, which docs/reference.md describes."""

    program: str
    call: str
    board: str
    model: str
    clock_mhz: float
    stop: str
    partial: bool
    error: str | None
    result: int
    float_result: float | None
    cycles: int
    seconds: float
    instructions: int
    cpi: float
    unchecked_share: float
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    functions: tuple[FunctionCost, ...]
    lines: tuple[LineCost, ...]
    stalls: tuple[Stall, ...]
    checked_against: str | None = None


def time_program(
    program: Paths,
    *,
    call: str = "main",
    args: Sequence[Argument] = (),
    setup: str | None = None,
    load: Mapping[str, Content] | None = None,
    warm_up: int = 0,
    entry: Place | None = None,
    until: Place | None = None,
    base: int | None = None,
    board: BoardName | None = None,
    clock_mhz: float | None = None,
    model: Model | None = None,
    max_instructions: int | None = None,
    cc: str | None = None,
    cflags: Sequence[str] = (),
    on_output: Callable[[str], object] | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> Profile:
    """Run one call of an ELF file, an image, or of C and assembly files, as `firmsight time` does.

    Bad input raises FirmsightError. A run that faults or hits its limit returns a Profile that is `partial`.
    What the program prints goes to `on_output`, or else to standard error. `on_progress` is told from
    time to time how many instructions have been counted.
    """
    run = Run(call, args, setup, load, warm_up, max_instructions, entry, until)
    loaded = load_program(program, load_board(board, clock_mhz), cc, cflags, runs=True, base=base)
    firmware, target = loaded.firmware, load_board(board or loaded.core, clock_mhz)
    network, timed_call = load_network(model_for_runs(model, target), target), counted_call(firmware, run)
    meter = Meter(firmware, target, network, on_progress)
    machine = Machine(firmware, target, meter, console(on_output), boots=run.boots(firmware))
    outcome = perform(machine, meter, firmware, timed_call, run)

    cycles, instructions = round(meter.calls.cycles), meter.calls.instructions
    checked_cycles = 0 if network else meter.pipeline.checked_cycles()
    spent = meter.cycles_by_address()
    counted_blocks = [block for block in meter.blocks if not spent.keys().isdisjoint(block.addresses)]
    warmth = [] if warm_up or network or not target.core.is_dual_issue else [_COLD_START]
    choice = board_notes(target, board is not None, loaded.core)
    profile = Profile(
        program=firmware.name,
        call=timed_call.function.name,
        board=target.name,
        model=model_name(network, target),
        clock_mhz=target.clock_mhz,
        stop=outcome.stop.value,
        partial=not outcome.finished,
        error=error_of(outcome, firmware),
        result=outcome.result,
        float_result=_float_result(firmware, timed_call, machine) if outcome.stop is Stop.RETURNED else None,
        cycles=cycles,
        seconds=cycles / (target.clock_mhz * 1e6),
        instructions=instructions,
        cpi=cycles / max(instructions, 1),
        unchecked_share=1 - checked_cycles / cycles if cycles else 0.0,
        assumptions=(*loaded.assumptions, *choice, *target.assumptions, *warmth, *machine.assumptions),
        warnings=(
            *_unreached(until, outcome.stop),
            *unknown_instruction_warnings(counted_blocks),
            *(network.warnings(target, counted_blocks) if network else ()),
        ),
        functions=tuple(meter.calls.functions()),
        lines=line_costs(firmware, spent),
        stalls=() if network else _stalls(meter.pipeline.cycles_by_cause()),
        checked_against=target.checked_against or None,
    )
    flush_console(machine, meter, firmware, outcome)
    return profile


def _unreached(until: Place | None, stop: Stop) -> list[str]:
    is_missed = until is not None and stop in (Stop.RETURNED, Stop.EXITED)
    return [f"The run ended without reaching --until {until}."] if is_missed else []


def _float_result(firmware: Firmware, call: Call, machine: Machine) -> float | None:
    declared = prototype(firmware, call.function.address)
    if declared and declared.result in (ValueType.FLOAT, ValueType.DOUBLE):
        return float(struct.unpack_from(declared.result.value, machine.float_result)[0])
    return None


def line_costs(firmware: Firmware, spent: dict[int, float]) -> tuple[LineCost, ...]:
    totals: dict[SourceLine, float] = {}
    for address, line in source_lines(firmware, spent).items():
        totals[line] = totals.get(line, 0) + spent[address]
    hottest_first = sorted(totals, key=lambda line: (-totals[line], line))
    return tuple(LineCost(line.file, line.line, round(totals[line])) for line in hottest_first)


def _stalls(cycles_by_cause: dict[Cause, int]) -> tuple[Stall, ...]:
    costliest_first = Counter(cycles_by_cause).most_common()
    return tuple(Stall(cause.name.lower(), spent) for cause, spent in costliest_first if spent and cause != Cause.ISSUE)
