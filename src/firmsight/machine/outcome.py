"""How a run ended, and what to tell the user about it."""

from dataclasses import dataclass
from enum import StrEnum

import unicorn

from firmsight.firmware.instruction import Instruction
from firmsight.machine.memory import PERIPHERALS, Stack

_NULL_PAGE = range(0x1000)
_LARGEST_FRAME = 1 << 24

_FETCHES = (unicorn.UC_MEM_FETCH_UNMAPPED, unicorn.UC_MEM_FETCH_PROT)
_WRITES = (unicorn.UC_MEM_WRITE_UNMAPPED, unicorn.UC_MEM_WRITE_PROT)


class Stop(StrEnum):
    RETURNED = "returned"
    EXITED = "exited"
    UNTIL = "until"
    IDLE = "idle"
    LIMIT = "limit"
    FAULT = "fault"


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    result: int  # r0, or the exit code
    pc: int = 0
    problem: str = ""  # why it did not finish; "{}" stands for the place of `pc`
    is_endless: bool = False  # whether it was shown never to end

    @property
    def finished(self) -> bool:
        return self.stop in (Stop.RETURNED, Stop.EXITED, Stop.UNTIL)


@dataclass(frozen=True)
class BadAccess:
    kind: int  # one of Unicorn's UC_MEM constants
    address: int
    pc: int

    @property
    def is_fetch(self) -> bool:
        return self.kind in _FETCHES

    def problem(self, stack: Stack, stack_pointer: int) -> str:
        if self.is_fetch:
            return no_code_at(self.address)
        action = f"{{}} {'wrote to' if self.kind in _WRITES else 'read from'} {self.address:#010x}"
        if stack.bottom - _LARGEST_FRAME < self.address < stack.bottom and stack_pointer - 128 < stack.bottom:
            return f"{action}, below the stack: it overflowed. Look for endless recursion or a huge local."
        if self.kind == unicorn.UC_MEM_WRITE_PROT:
            return f"{action}, which is read-only."
        if self.address in PERIPHERALS:
            return f"{action}, a peripheral. Peripherals are not modelled: --call a function that uses none."
        return f"{action}, where there is no memory: a {'null' if self.address in _NULL_PAGE else 'wild'} pointer."


def no_code_at(address: int) -> str:
    return f"{{}} jumped to {address:#010x}, where there is no code. Check its function pointers."


def problem_with(instruction: Instruction) -> str:
    """Why the emulator would not go past this instruction."""
    if instruction.operation == "svc":
        return "{} made a supervisor call. Exceptions are not modelled: --call a function that makes none."
    if instruction.operation in ("bkpt", "udf", "trap"):
        return f"{{}} stopped at a trap ({instruction.text}). Compilers put one where behaviour is undefined."
    return f"{{}} holds an instruction that this core cannot run ({instruction.text})."
