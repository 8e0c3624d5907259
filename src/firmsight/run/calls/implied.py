"""The calls around the one that is counted: start-up code, constructors, set-up, warm-up, and the last flush."""

import struct
from collections.abc import Container
from dataclasses import dataclass, replace

from firmsight.errors import FirmsightError
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import NO_IMAGE, address_of, image_of
from firmsight.firmware.symbols import Symbol
from firmsight.machine.outcome import Call, Outcome, Stop
from firmsight.option_names import offers, option, option_in_outcome
from firmsight.run.calls.arguments import call_with, prepare_call
from firmsight.run.options import RunOptions
from firmsight.run.stop_conditions import code_origin

_OPEN_CONSOLE = "initialise_monitor_handles"  # newlib's, when it is linked for semihosting


@dataclass(frozen=True)
class PreparatoryCall:
    name: str  # for a message
    call: Call
    is_warm_up: bool = False  # then it may end as the counted call will: at a breakpoint, or exiting with success

    def failure(self, outcome: Outcome) -> Outcome | None:
        """How the run ends, if this call's outcome keeps the counted one from being made."""
        ended_well = outcome.stop is Stop.UNTIL or (outcome.stop is Stop.EXITED and outcome.result == 0)
        if outcome.stop is Stop.RETURNED or (self.is_warm_up and ended_well):
            return None
        if outcome.problem:
            problem = outcome.problem
        elif outcome.stop is Stop.UNTIL:
            problem = f"the program reached {option_in_outcome('--until')}."  # it has no other way to stop well
        else:
            problem = f"the program exited with code {outcome.result}."
        stop = Stop.LIMIT if outcome.stop is Stop.LIMIT else Stop.FAULT
        return replace(outcome, stop=stop, problem=f"during {self.name}, {problem}")


def start_up_call(firmware: Firmware, run: RunOptions) -> Call:
    """Of the entry that the user named, or else of the reset handler."""
    if run.entry is not None:
        entry = _function_from(firmware, code_origin(firmware, run.entry, "--entry"))
        return call_with(firmware, entry, run.args) if run.args else Call(entry)
    if firmware.vectors:
        return Call(_function_from(firmware, code_origin(firmware, firmware.vectors.reset, "--entry")))
    advice = f"Give {option('--entry')}"
    if firmware.elf is None and offers("--base"):
        advice += f", and {option('--base')} if it is raw"
    raise FirmsightError(f"{firmware.name} does not begin with a vector table. {advice}.")


def _function_from(firmware: Firmware, origin: int) -> Symbol:
    """That which starts there, or else one that is made up."""
    function = firmware.symbols.function_at(origin)
    if function and function.origin == origin:
        return function
    address = address_of(origin)
    image = 0 if image_of(origin) == NO_IMAGE else image_of(origin)
    return Symbol(f"{address:#x}", address, 0, True, True, True, section_end=address, image=image)


def constructor_calls(firmware: Firmware, have_run: Container[int]) -> list[PreparatoryCall]:
    """What C start-up code calls once memory is set up, but for the functions whose origins are in `have_run`."""
    functions = [firmware.symbols.get(_OPEN_CONSOLE)]
    for name in (".preinit_array", ".init_array"):
        tables = [section.data for section in firmware.sections if section.name == name]
        for table in tables:
            pointers = struct.unpack_from(f"<{len(table) // 4}I", table)
            functions += [firmware.symbols.function_at(pointer & ~1) for pointer in pointers]
    pending = [function for function in functions if function and function.origin not in have_run]
    return [PreparatoryCall("start-up", Call(function)) for function in pending]


def setup_call(firmware: Firmware, name: str) -> PreparatoryCall:
    firmware.symbols.require_function(name)
    try:
        call = prepare_call(firmware, name, ())
    except FirmsightError as error:
        raise FirmsightError(
            f"{option('--setup')} passes no arguments, and {name} takes some. Wrap it in a function."
        ) from error
    return PreparatoryCall(option_in_outcome("--setup"), call)


def warm_up_call(counted: Call) -> PreparatoryCall:
    return PreparatoryCall(option_in_outcome("--warm-up"), counted, is_warm_up=True)


def flush_call(firmware: Firmware) -> Call | None:
    """Of newlib's buffers, if it is linked for semihosting."""
    flush = firmware.symbols.get("fflush")
    if flush and firmware.symbols.get(_OPEN_CONSOLE):
        return Call(flush)
    return None
