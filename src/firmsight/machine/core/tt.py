"""Armv8-M's TT and TTT, which ask the MPU about an address. Unicorn answers from an MPU of its own, which is off."""

from collections.abc import Callable

from unicorn import UC_HOOK_CODE, Uc, arm_const

from firmsight.firmware.instruction import Block, Instruction, Register
from firmsight.machine.core.system_space import SystemSpace
from firmsight.machine.unicorn.log import READ, WRITE

_MREGION, _MRVALID, _R, _RW = 0xFF, 1 << 16, 1 << 18, 1 << 19  # of the answer


class TargetTests:
    def __init__(self, engine: Uc, system: SystemSpace, priority: Callable[[], int]) -> None:
        self._engine = engine
        self._system = system
        self._priority = priority
        self._tests: dict[int, Instruction] = {}
        self._due: tuple[int, int] | None = None  # the register of the latest answer, and the MPU's part of that

    def meet(self, block: Block) -> None:
        """The block is about to run for the first time."""
        for address, instruction in zip(block.addresses, block.instructions, strict=True):
            if instruction.operation in ("tt", "ttt") and address not in self._tests:
                self._tests[address] = instruction
                self._engine.hook_add(UC_HOOK_CODE, self._on_instruction, begin=address, end=block.end)
                self._engine.ctl_remove_cache(block.address, block.end + 2)

    def _on_instruction(self, engine: Uc, address: int, _size: int, _data: None) -> None:
        """The answer is mended before the next instruction that runs."""
        if self._due:
            register, answer = self._due
            engine.reg_write(register, engine.reg_read(register) & ~(_MREGION | _MRVALID | _R | _RW) | answer)
            self._due = None
        if instruction := self._tests.get(address):
            result, source = map(_unicorn_number, instruction.registers)
            self._due = result, self._answer(engine.reg_read(source), instruction.operation == "ttt")

    def _answer(self, address: int, as_unprivileged: bool) -> int:
        if not self._system.is_access_privileged():
            return 0
        mpu = self._system.mpu
        priority = self._priority()
        region = mpu.region_at(address, priority)
        answer = 0 if region is None else region | _MRVALID
        for right, bit in ((READ, _R), (WRITE, _RW)):
            if mpu.allows(range(address, address + 1), right, not as_unprivileged, priority):
                answer |= bit
        return answer


def _unicorn_number(register: Register) -> int:
    return int(getattr(arm_const, f"UC_ARM_REG_R{register.number}"))
