"""Makes the call that is counted, with what has to happen before and after it."""

import codecs
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from os import PathLike
from pathlib import Path

from firmsight.analysis.meter import Meter
from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.dwarf import describe
from firmsight.firmware.elf import MAX_IMAGE_BYTES, Firmware
from firmsight.firmware.symbols import Symbol
from firmsight.machine.arguments import Argument, Call, call_with, prepare_call
from firmsight.machine.machine import Machine
from firmsight.machine.outcome import Outcome, Stop

Content = str | PathLike[str] | bytes | bytearray | memoryview
Place = int | str  # an address or a symbol

DEFAULT_MAX_INSTRUCTIONS = 1_000_000_000
_OPEN_CONSOLE = "initialise_monitor_handles"  # newlib's, when it is linked for semihosting
_FLUSH_INSTRUCTIONS = 1_000_000


@dataclass(frozen=True)
class Run:
    """What the user asked to be run."""

    call: str = "main"
    args: Sequence[Argument] = ()
    setup: str | None = None
    load: Mapping[str, Content] | None = None
    warm_up: int = 0
    max_instructions: int | None = None
    entry: Place | None = None  # in place of `call`
    until: Place | None = None

    def __post_init__(self) -> None:
        if self.limit < 1 or self.warm_up < 0:
            raise FirmsightError("max_instructions must be at least 1, and warm_up at least 0.")
        if self.entry is not None and self.call != Run.call:
            raise FirmsightError("--call and --entry both say where to start. Give one.")

    @property
    def limit(self) -> int:
        return DEFAULT_MAX_INSTRUCTIONS if self.max_instructions is None else self.max_instructions

    def boots(self, firmware: Firmware) -> bool:
        """Whether it starts in the firmware's own start-up code, or may."""
        return self.entry is not None or (firmware.elf is None and self.call == Run.call)


@dataclass(frozen=True)
class Step:
    name: str  # for a message
    call: Call
    is_rehearsal: bool = False  # then it may end as the counted call will: at --until, or exiting with success

    def failure(self, outcome: Outcome) -> Outcome | None:
        """How the run ends, if this step's outcome keeps the counted call from being made."""
        ended_well = outcome.stop is Stop.UNTIL or (outcome.stop is Stop.EXITED and outcome.result == 0)
        if outcome.stop is Stop.RETURNED or (self.is_rehearsal and ended_well):
            return None
        ending = "reached --until" if outcome.stop is Stop.UNTIL else f"exited with code {outcome.result}"
        problem = outcome.problem or f"the program {ending}."
        stop = Stop.LIMIT if outcome.stop is Stop.LIMIT else Stop.FAULT
        return replace(outcome, stop=stop, problem=f"during {self.name}, {problem}")


def console(write: Callable[[str], object] | None) -> Callable[[bytes], object]:
    """Passes what the program prints to `write`, or else to standard error."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")  # a character may come a byte at a time
    return lambda data: (write or sys.stderr.write)(decoder.decode(data))


def counted_call(firmware: Firmware, run: Run) -> Call:
    if not run.boots(firmware):
        return prepare_call(firmware, run.call, run.args)
    if run.entry is None and not firmware.symbols.get("reset"):
        raise FirmsightError(
            f"{firmware.name} does not begin with a vector table. Give --entry, and --base if it is raw."
        )
    address = _code_address(firmware, "reset" if run.entry is None else run.entry, "--entry")
    holder = firmware.symbols.function_at(address)
    name = holder.name if holder and holder.address == address else f"{address:#x}"
    start = Symbol(name, address, 0, is_code=True, is_function=True, is_global=True, section_end=address)
    return call_with(firmware, start, run.args) if run.args else Call(start)


def perform(machine: Machine, meter: Meter, firmware: Firmware, call: Call, run: Run) -> Outcome:
    """Run everything up to the end of the counted call, or of a step before it that fails."""
    _fill_buffers(machine, firmware, run.load or {})
    if run.until is not None:
        until = _code_address(firmware, run.until, "--until")
        if until == call.function.address:
            raise FirmsightError(f"--until {run.until} is where the run starts, so nothing would run.")
        machine.stop_at(until)
    for step in _uncounted_steps(firmware, call, run):
        failure = step.failure(machine.call(step.call, run.limit))
        meter.pipeline.drain()
        if failure:
            meter.pipeline.clear_tally()
            return failure
    meter.pipeline.clear_tally()
    meter.counting = True
    return machine.call(call, run.limit)


def error_of(outcome: Outcome, firmware: Firmware) -> str | None:
    return None if outcome.finished else outcome.problem.replace("{}", describe(firmware, outcome.pc), 1)


def flush_console(machine: Machine, meter: Meter, firmware: Firmware, outcome: Outcome) -> None:
    """Print what newlib still has in its buffers, since a call that returns never reaches exit."""
    meter.counting = False
    flush = firmware.symbols.get("fflush")
    if outcome.stop is Stop.RETURNED and flush and firmware.symbols.get(_OPEN_CONSOLE):
        machine.call(Call(flush), _FLUSH_INSTRUCTIONS)


def _code_address(firmware: Firmware, place: Place, option: str) -> int:
    address = firmware.symbols.code_address(place)
    if not firmware.bytes_from(address):
        spans = ", ".join(f"{each.address:#x}-{each.end:#x}" for each in firmware.sections if each.executable)
        raise FirmsightError(f"{option} {address:#x} is outside the code of {firmware.name}, which is at {spans}.")
    return address


def _uncounted_steps(firmware: Firmware, call: Call, run: Run) -> Iterator[Step]:
    steps = [] if run.boots(firmware) else [Step("start-up", each) for each in _start_up_calls(firmware)]
    steps += [Step("--setup", _setup_call(firmware, run.setup))] if run.setup else []
    yield from steps
    yield from repeat(Step("--warm-up", call, is_rehearsal=True), run.warm_up)


def _fill_buffers(machine: Machine, firmware: Firmware, load: Mapping[str, Content]) -> None:
    for name, source in load.items():
        symbol = firmware.symbols.require(name)
        room = symbol.size or symbol.section_end - symbol.address  # assembly seldom gives a size
        if room <= 0 or symbol.is_function:
            raise FirmsightError(f"'{name}' is not a buffer, so nothing can be loaded into it.")
        if isinstance(source, str | PathLike):
            label, data = str(source), read_file(Path(source), MAX_IMAGE_BYTES)
        else:
            label, data = "the data", bytes(memoryview(source))
        if len(data) > room:
            raise FirmsightError(f"{label} has {len(data):,} bytes, and '{name}' holds only {room:,}.")
        machine.write(symbol.address, data)


def _start_up_calls(firmware: Firmware) -> list[Call]:
    """What C start-up code does once memory is set up: open the console, and run constructors."""
    functions = [firmware.symbols.get(_OPEN_CONSOLE)]
    for name in (".preinit_array", ".init_array"):
        tables = [section.data for section in firmware.sections if section.name == name]
        for (pointer,) in (entry for table in tables for entry in struct.iter_unpack("<I", table[: len(table) & ~3])):
            functions.append(firmware.symbols.function_at(pointer & ~1))
    return [Call(function) for function in functions if function]


def _setup_call(firmware: Firmware, name: str) -> Call:
    firmware.symbols.require_function(name)
    try:
        return prepare_call(firmware, name, ())
    except FirmsightError as error:
        raise FirmsightError(f"--setup passes no arguments, and {name} takes some. Wrap it in a function.") from error
