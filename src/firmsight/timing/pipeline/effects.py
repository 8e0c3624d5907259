"""What an instruction reads and writes, on any core."""

from collections.abc import Iterable

from firmsight.firmware.instruction import Bank, Instruction, Register
from firmsight.firmware.isa import LR, PC, Flow, Kind

# The models follow r0 to r14, both sets of flags, and s0 to s31. A set of them is a bit mask.
FLAGS, FPU_FLAGS, FIRST_SINGLE = 15, 16, 17
REGISTER_COUNT = FIRST_SINGLE + 32

LOADS = (Kind.LOAD, Kind.LOAD_MULTIPLE)
STORES = (Kind.STORE, Kind.STORE_MULTIPLE)
TRANSFERS = (*LOADS, *STORES)

_WRITE_NO_REGISTER = (Kind.COMPARE, Kind.FLOAT_COMPARE, *STORES, Kind.BRANCH, Kind.UNKNOWN)
_ACCUMULATE = (Kind.LONG_ACCUMULATE, Kind.FLOAT_FUSED, Kind.FLOAT_CHAINED)
_EXCLUSIVE_STORES = ("strex", "stlex")  # they write a status to their first register


def written_and_read(instruction: Instruction) -> tuple[list[Register], list[Register]]:
    """Leaving out the flags, and the registers of a memory operand."""
    kind, operation, registers = instruction.kind, instruction.operation, instruction.registers
    if instruction.flow is Flow.CALL:
        return [Register(LR)], registers
    if kind in LOADS:
        return registers, []
    if operation in ("msr", "vmsr") or (kind in _WRITE_NO_REGISTER and not operation.startswith(_EXCLUSIVE_STORES)):
        return [], registers
    is_long = kind in (Kind.LONG_MULTIPLY, Kind.LONG_ACCUMULATE)
    moves_two = kind is Kind.FLOAT_MOVE and len(registers) > 2 and registers[0].bank is not Bank.DOUBLE
    results = 2 if is_long or moves_two else 1
    keeps_old_value = kind in _ACCUMULATE or operation in ("movt", "bfi", "bfc")
    return registers[:results], registers if keeps_old_value else registers[results:]


def access_bytes(instruction: Instruction) -> int:
    if instruction.kind not in (*TRANSFERS, Kind.TABLE_BRANCH):
        return 0
    width = instruction.operation.removesuffix("t")[-1]
    if width in "bh" and instruction.kind not in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE):
        return 1 if width == "b" else 2
    moved = instruction.registers[1:] if instruction.operation in _EXCLUSIVE_STORES else instruction.registers
    return sum(8 if register.bank is Bank.DOUBLE else 4 for register in moved) or 4


def mask_of(registers: Iterable[Register | None]) -> int:
    mask = 0
    for register in filter(None, registers):
        if register.bank is Bank.DOUBLE:
            mask |= 0b11 << FIRST_SINGLE + 2 * register.number
        elif register.bank is Bank.SINGLE:
            mask |= 1 << FIRST_SINGLE + register.number
        elif register.number != PC:
            mask |= 1 << register.number
    return mask
