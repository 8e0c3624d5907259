"""Reads a call's arguments, and places them as Arm's procedure call standard (AAPCS) says."""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace

from firmsight.errors import FirmsightError
from firmsight.firmware.debug.prototypes import Prototype, ValueType, missing_debug_file, prototype
from firmsight.firmware.program import Firmware
from firmsight.firmware.symbols import Symbol
from firmsight.machine.outcome import Call
from firmsight.option_names import errors_name_flags, option
from firmsight.run.options import Argument

_INTEGER = re.compile(r"([+-]?(?:0x[\da-f_]+|0b[01_]+|\d[\d_]*))u?(l{0,2})u?", re.IGNORECASE)
_FLOAT = re.compile(r"([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan))([fd]?)", re.IGNORECASE)
_SYMBOL = re.compile(r"&?([a-z_$][\w.$]*)\s*(?:\+\s*(0x[\da-f]+|0|[1-9]\d*))?", re.IGNORECASE)
_WITH_SUFFIX = re.compile(r".*[ul]|(?!.*0x).*[\d.][fd]", re.IGNORECASE)
_CORE_BYTES = 16  # r0 to r3
_FPU_REGISTERS = 16  # s0 to s15
_FLOATS = (ValueType.FLOAT, ValueType.DOUBLE)


def prepare_call(firmware: Firmware, name: str, arguments: Sequence[Argument]) -> Call:
    return call_with(firmware, firmware.symbols.require_function(name), arguments)


def call_with(firmware: Firmware, function: Symbol, arguments: Sequence[Argument]) -> Call:
    declared = prototype(firmware, function.origin)
    if declared is None:
        return _call_without_types(firmware, function, arguments)
    if ValueType.STRUCT in (*declared.parameters, declared.result):
        raise FirmsightError(f"{function.name} takes or returns a struct by value. Time a function that calls it.")
    if arguments or function.name != "main":  # main may take an argc of 0
        _check_count(function.name, declared, len(arguments))
    values = [_value(firmware, each, kind) for each, kind in zip(arguments, declared.parameters, strict=False)]
    for extra in arguments[len(declared.parameters) :]:
        _, written_as = _number(firmware, _text(extra))
        promoted = ValueType.DOUBLE if written_as in _FLOATS else written_as
        values.append(_value(firmware, extra, promoted))
    return _place(function, values, firmware.floats_in_fpu_registers and not declared.is_variadic)


def _check_count(name: str, declared: Prototype, given: int) -> None:
    wanted = len(declared.parameters)
    if given == wanted or (declared.is_variadic and given > wanted):
        return
    count = "1 argument" if wanted == 1 else f"{wanted} arguments"
    if declared.is_variadic:
        count = f"at least {count}"
    where = "with its own --arg" if errors_name_flags() else f"in {option('--arg')}"
    raise FirmsightError(f"{name} takes {count}, not {given}. Give each {where}.")


def _call_without_types(firmware: Firmware, function: Symbol, arguments: Sequence[Argument]) -> Call:
    """Each argument has the type that it is written in."""
    values = [_value(firmware, each, None) for each in arguments]
    call = _place(function, values, firmware.floats_in_fpu_registers)
    texts = [_text(each) for each in arguments]
    guessed = [text for text in texts if not _WITH_SUFFIX.fullmatch(text) and not symbol_in(text)]
    if not guessed:
        return call
    if missing := missing_debug_file(firmware, function.origin):
        raise FirmsightError(
            f"the types of {function.name} are in {missing}, which is missing or from another build. "
            f"Put it beside {firmware.name}, or give each number its type: 2l, 2ll, 2f or 2d."
        )
    note = (
        f"No debug data gives the types of {function.name}, so a whole number is passed as a 32-bit integer and any "
        "other as a float. Build with -g, or write 2l, 2ll, 2f or 2d."
    )
    return replace(call, assumptions=(note,))


def _text(argument: Argument) -> str:
    if isinstance(argument, bool):
        return str(int(argument))
    return str(argument).strip()


def symbol_in(argument: Argument) -> str | None:
    """The name in an argument such as `buffer+8`."""
    match = _SYMBOL.fullmatch(str(argument).strip())
    return match[1] if match else None


def _value(firmware: Firmware, argument: Argument, declared: ValueType | None) -> tuple[ValueType, bytes]:
    number, written_as = _number(firmware, _text(argument))
    value_type = declared or written_as
    bits = 8 * struct.calcsize(value_type.value)
    if value_type not in _FLOATS:
        if not isinstance(number, int):
            raise FirmsightError(f"the argument {argument} is a float, where the function takes an integer.")
        if not -(1 << (bits - 1)) <= number < 1 << bits:
            raise FirmsightError(f"the argument {argument} does not fit in {bits} bits.")
        # Convert as C does, then widen: that is the caller's job.
        (converted,) = struct.unpack_from(value_type.value, number.to_bytes(9, "little", signed=True))
        return value_type, converted.to_bytes(max(bits // 8, 4), "little", signed=converted < 0)
    try:
        return value_type, struct.pack(value_type.value, number)
    except (struct.error, OverflowError) as error:
        raise FirmsightError(f"the argument {argument} does not fit in {bits} bits.") from error


def _number(firmware: Firmware, text: str) -> tuple[int | float, ValueType]:
    if match := _INTEGER.fullmatch(text):
        written_as = ValueType.DOUBLE_WORD if match[2].lower() == "ll" else ValueType.WORD
        try:
            return int(match[1], 0), written_as
        except ValueError as error:  # 010 is eight in C, and ten to most people
            raise FirmsightError(f"the argument {text} is ambiguous. Write it in plain decimal or hex.") from error
    if (match := _FLOAT.fullmatch(text)) and not firmware.symbols.get(text):
        written_as = ValueType.DOUBLE if match[2].lower() == "d" else ValueType.FLOAT
        return float(match[1]), written_as
    if match := _SYMBOL.fullmatch(text):
        symbol = firmware.symbols.require(match[1])
        address = symbol.address
        if symbol.is_function:
            address |= 1  # the Thumb bit
        return address + int(match[2] or "0", 0), ValueType.WORD
    how = "one value for each --arg" if errors_name_flags() else f"each of {option('--arg')} as one value"
    raise FirmsightError(f"cannot read the argument '{text}'. Write {how}: 42, 1.5 or buffer+8.")


def _place(function: Symbol, values: list[tuple[ValueType, bytes]], floats_in_fpu: bool) -> Call:
    core = b""
    stack = b""
    fpu: dict[int, int] = {}
    free = list(range(_FPU_REGISTERS))
    for value_type, data in values:
        if floats_in_fpu and value_type in _FLOATS:
            words = [word for (word,) in struct.iter_unpack("<I", data)]
            # A float may fill the gap that aligning a double left.
            first = next((register for register in free if register % len(words) == 0), None)
            if first is not None:
                fpu.update(enumerate(words, first))
                free = [register for register in free if register not in fpu]
                continue
            free = []
        else:
            core += bytes(-len(core) % len(data))
            if len(core) < _CORE_BYTES:
                core += data
                continue
        stack += bytes(-len(stack) % len(data)) + data
    return Call(function, core, tuple(fpu.items()), stack)
