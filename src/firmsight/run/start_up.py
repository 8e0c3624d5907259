"""Carries out a run, by choosing how it gets from reset to the part that is counted."""

from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.firmware.program import Firmware
from firmsight.machine.memory import Start
from firmsight.machine.outcome import Breakpoint, Call, Stop
from firmsight.option_names import offers, option, option_in_outcome
from firmsight.run.calls.arguments import prepare_call
from firmsight.run.calls.implied import start_up_call
from firmsight.run.execution import Execution, RunObserver
from firmsight.run.loading import with_roms
from firmsight.run.options import RunOptions
from firmsight.run.stop_conditions import (
    breakpoint_at,
    counted_limits,
    instruction_limit,
    start_up_limits,
    until_breakpoints,
)
from firmsight.run.target import LoadedTarget

_NOBODY = RunObserver()


class StartUp(Enum):
    """What becomes of the firmware's start-up code."""

    TO_PLACE = auto()  # any runs uncounted, and so does all else up to the place that the user named
    TO_MAIN = auto()  # it runs uncounted, up to main
    COUNTED = auto()  # the count begins at the reset handler, or at the entry that the user named
    SKIPPED = auto()  # there is none, so variables are set up from the file


def execute(target: LoadedTarget, run: RunOptions, observer: RunObserver = _NOBODY) -> Execution:
    target = replace(target, firmware=with_roms(target.firmware, run.load or {}, target.board))
    if observer.on_start:
        observer.on_start(target.firmware)
    counted_limits(run, target.board)  # a bad duration is refused before anything runs
    if _until_ends_start_up(target, run):
        run = replace(run, start_from=run.until, until=None)
    match _choose_start_up(target.firmware, run):
        case StartUp.TO_PLACE:
            return _count_from_place(target, run, observer)
        case StartUp.TO_MAIN:
            return _count_from_main(target, run, observer)
        case StartUp.COUNTED:
            return _count_start_up(target, run, observer)
        case StartUp.SKIPPED:
            return _count_bare_call(target, run, observer)


def _choose_start_up(firmware: Firmware, run: RunOptions) -> StartUp:
    if run.start_from is not None:
        return StartUp.TO_PLACE
    _require_own_call(firmware, run)
    main = firmware.symbols.get("main")
    has_nothing_to_call = not (run.has_call or main)
    is_image = firmware.elf is None
    if run.entry is not None or (has_nothing_to_call and (firmware.vectors or is_image)):
        return StartUp.COUNTED
    if firmware.vectors and main and main.address != firmware.vectors.reset:
        return StartUp.TO_MAIN
    return StartUp.SKIPPED


def _require_own_call(firmware: Firmware, run: RunOptions) -> None:
    """A loaded program has its variables only once its own start-up code has run."""
    function = firmware.symbols.find(run.call) if run.has_call else None
    if function is None:
        return
    program = firmware.file_of(function.origin)
    if program is firmware or not program.vectors:
        return
    problem = f"{run.call} is in {program.name}, which must be started first."
    if offers("--from"):
        problem += f" Add {option('--from', Path(program.name).name + '::main')}."
    raise FirmsightError(problem)


def _until_ends_start_up(target: LoadedTarget, run: RunOptions) -> bool:
    """`until` ends a call that reaches it. If only the firmware's own run does, the call is made from there."""
    firmware = target.firmware
    if run.until is None or run.start_from is not None or not (run.has_call and firmware.vectors):
        return False
    unpriced = replace(target, network=None)
    until = breakpoint_at(firmware, run.until, "--until")
    is_the_call = until.origin == firmware.symbols.require_function(run.call).origin
    if not is_the_call and _call_reaches_until(unpriced, run):
        return False
    return Execution(unpriced, run, _NOBODY, Start.RESET).boot(start_up_call(firmware, run), until)


def _call_reaches_until(target: LoadedTarget, run: RunOptions) -> bool:
    trial = replace(run, max_instructions=min(instruction_limit(run), start_up_limits(run).instructions))
    count = _count_from_main if target.firmware.symbols.get("main") else _count_bare_call
    return count(target, trial, _NOBODY).outcome.is_at_breakpoint


def _count_from_place(target: LoadedTarget, run: RunOptions, observer: RunObserver) -> Execution:
    assert run.start_from is not None
    firmware = target.firmware
    call = prepare_call(firmware, run.call, run.args) if run.has_call else None
    place = breakpoint_at(firmware, run.start_from, "--from")
    main = firmware.symbols.get("main")
    if main and not firmware.vectors and run.entry is None:
        execution = Execution(target, run, observer, Start.CALL)
        has_reached = execution.construct() and execution.boot(Call(main), place)
    else:
        execution = Execution(target, run, observer, _start_of(run))
        has_reached = execution.boot(start_up_call(firmware, run), place)
    if has_reached:
        execution.count(call)
    else:
        execution.abandon(f"the firmware never reached {option_in_outcome('--from', run.start_from)}")
    return execution


def _count_start_up(target: LoadedTarget, run: RunOptions, observer: RunObserver) -> Execution:
    call = start_up_call(target.firmware, run)
    execution = Execution(target, run, observer, _start_of(run))
    execution.count(call)
    return execution


def _count_bare_call(target: LoadedTarget, run: RunOptions, observer: RunObserver) -> Execution:
    call = prepare_call(target.firmware, run.call, run.args)
    execution = Execution(target, run, observer, Start.CALL)
    execution.count(call, constructs=True)
    return execution


def _count_from_main(target: LoadedTarget, run: RunOptions, observer: RunObserver) -> Execution:
    firmware = target.firmware
    main = Breakpoint(firmware.symbols.require("main").origin)
    execution = Execution(target, run, observer, Start.RESET)
    call = prepare_call(firmware, run.call, run.args)
    until = [] if run.has_call else until_breakpoints(firmware, run)
    if main in until:
        return _count_start_up(target, run, observer)
    if not execution.boot(start_up_call(firmware, run), main, *until):
        return _count_without_main(execution, observer)
    is_plain_main = not (run.has_call or run.args or run.warm_up)
    if is_plain_main and execution.machine.is_in_task:
        execution.count(None, constructs=True)  # a task's return ends nothing
    else:
        execution.count(call, constructs=True)
    return execution


def _count_without_main(booted: Execution, observer: RunObserver) -> Execution:
    """The start-up code stopped short of main. That must not keep a program from being timed that needs none."""
    target = booted.target
    run = booted.run
    if not run.has_call:
        target = replace(target, firmware=replace(target.firmware, vectors=None))
    has_failed = booted.outcome.stop in (Stop.FAULT, Stop.LIMIT, Stop.RETURNED)
    if run.has_call or (has_failed and _finishes_without_start_up(target, run)):
        execution = _count_bare_call(target, run, observer)
        reason = booted.error or "it never reached main."
        execution.warnings.append(f"The start-up code was skipped, and variables set up from the file, since {reason}")
        return execution
    execution = _count_start_up(booted.target, run, observer)
    if run.until is None and booted.outcome.stop is not Stop.EXITED:
        execution.warnings.append("The start-up code never called main, so the figures count from reset.")
    return execution


def _finishes_without_start_up(target: LoadedTarget, run: RunOptions) -> bool:
    return _count_bare_call(replace(target, network=None), run, _NOBODY).outcome.finished


def _start_of(run: RunOptions) -> Start:
    return Start.RESET if run.entry is None else Start.ENTRY
