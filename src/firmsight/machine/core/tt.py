"""Armv8-M's TT and TTT, which ask the MPU about an address. Unicorn answers from an MPU of its own, which is off."""

from collections.abc import Callable

from firmsight.firmware.instructions.instruction import Block, Instruction
from firmsight.machine.core.system_space import SystemSpace
from firmsight.machine.unicorn.emulator import CORE_REGISTERS, Emulator, Reg
from firmsight.machine.unicorn.log import READ, WRITE

# Of the answer.
_MREGION = 0xFF
_MRVALID = 1 << 16
_R = 1 << 18
_RW = 1 << 19
_FROM_THE_MPU = _MREGION | _MRVALID | _R | _RW


class TtInstructions:
    def __init__(self, emulator: Emulator, system: SystemSpace, execution_priority: Callable[[], int]) -> None:
        self._emulator = emulator
        self._system = system
        self._execution_priority = execution_priority
        self._instructions: dict[int, Instruction] = {}  # by address
        self._correction: tuple[Reg, int] | None = None  # the register of the latest answer, and the MPU's part of that

    def note_new_block(self, block: Block) -> None:
        for address, instruction in zip(block.addresses, block.instructions, strict=True):
            if instruction.operation in ("tt", "ttt") and address not in self._instructions:
                self._instructions[address] = instruction
                self._emulator.hook_instructions(self._before_instruction, range(address, block.end + 1))
                self._emulator.retranslate(block.address, block.end + 2)

    def _before_instruction(self, address: int) -> None:
        """The answer is corrected before the next instruction that runs."""
        emulator = self._emulator
        if self._correction:
            register, answer = self._correction
            other_bits = emulator.get(register) & ~_FROM_THE_MPU
            emulator.set(register, other_bits | answer)
            self._correction = None
        if instruction := self._instructions.get(address):
            result, source = instruction.registers
            target = emulator.get(CORE_REGISTERS[source.number])
            answer = self._answer(target, as_privileged=instruction.operation == "tt")
            self._correction = (CORE_REGISTERS[result.number], answer)

    def _answer(self, address: int, as_privileged: bool) -> int:
        if not self._system.is_access_privileged():
            return 0
        mpu = self._system.mpu
        priority = self._execution_priority()
        answer = 0
        region = mpu.region_at(address, priority)
        if region is not None:
            answer = region | _MRVALID
        for right, bit in ((READ, _R), (WRITE, _RW)):
            if mpu.allows(range(address, address + 1), right, as_privileged, priority):
                answer |= bit
        return answer
