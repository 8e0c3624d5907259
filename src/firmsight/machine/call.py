"""A call to make into the firmware, with its arguments already in their places."""

from dataclasses import dataclass

from firmsight.firmware.symbols import Symbol


@dataclass(frozen=True)
class Call:
    function: Symbol
    core_registers: bytes = b""  # from r0 on
    fpu_registers: tuple[tuple[int, int], ...] = ()  # each the number of an S register, and its bits
    stack: bytes = b""
    assumptions: tuple[str, ...] = ()  # about the types of its arguments
