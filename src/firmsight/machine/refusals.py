"""Accesses and instructions that Unicorn refuses: some are let through, and the rest are the core's faults."""

import numpy as np
import unicorn
from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.firmware.instruction import Instruction
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.core.mpu import is_executable_by_default
from firmsight.machine.devices import Devices
from firmsight.machine.memory import LONGEST_PUSH, PAGE, PERIPHERALS, Stack, gaps_in, map_fresh_ram
from firmsight.machine.traps import Traps, fault_of
from firmsight.machine.unicorn.engine import PC, SP
from firmsight.machine.unicorn.host_memory import fill_with_junk
from firmsight.machine.unicorn.log import EXECUTE, READ, Trap
from firmsight.option_names import offers, option_in_outcome, outcomes_name_flags

_NULL_PAGE = range(0x1000)
_LARGEST_FRAME = 1 << 24
_BLANK = (b"\0\0", b"\xff\xff")  # no function starts so
_DATA_ABORT, _NO_COPROCESSOR, _STACK_OVERFLOW = 4, 17, 19  # Unicorn's numbers of exceptions
_SRAM, _SRAM_STEP = range(0x2000_0000, 0x3F00_0000), 1 << 20
# Where vendors also put registers and factory data: beside the flash, and at the start of the upper regions.
_OUTLYING = (range(0x8000, 0x2000_0000), *(range(top << 28, (top << 28) + (1 << 21)) for top in range(0xA, 0x10)))
# Unique IDs and calibration, which firmware may read before any peripheral: Microchip's, Nordic's two places, and ST's.
_FACTORY_DATA = (
    range(0x0080_0000, 0x0081_0000),
    range(0x00FF_0000, 0x0100_0000),
    range(0x1000_0000, 0x1000_2000),
    range(0x1FF0_0000, 0x2000_0000),
)

_FETCHES = (unicorn.UC_MEM_FETCH_UNMAPPED, unicorn.UC_MEM_FETCH_PROT)
_WRITES = (unicorn.UC_MEM_WRITE_UNMAPPED, unicorn.UC_MEM_WRITE_PROT)
_UNMAPPED_DATA = (unicorn.UC_MEM_READ_UNMAPPED, unicorn.UC_MEM_WRITE_UNMAPPED)


class Faults:
    def __init__(self, engine: Uc, board: Board, stack: Stack, devices: Devices, traps: Traps) -> None:
        self.refused_fetch: int | None = None  # its address
        self.is_starting = devices.has_start_up
        self._engine = engine
        self._board = board
        self._stack = stack
        self._devices = devices
        self._traps = traps
        engine.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)

    @property
    def _flash_advice(self) -> str:
        if not self._is_on_a_chip:
            return ""
        remedy = "--stub it" if outcomes_name_flags() else f"name it in {option_in_outcome('--stub')}"
        return f" If it programs the flash, {remedy}."

    @property
    def rom_advice(self) -> str:
        if not self._is_on_a_chip:
            return ""
        remedy = f"skip the function with {option_in_outcome('--stub')}"
        if offers("--load"):
            remedy = f"give that with {option_in_outcome('--load', 'FILE', key='ADDRESS')}, or {remedy}"
        return f" If it needs the chip's boot ROM, which the file lacks, {remedy}."

    @property
    def _is_on_a_chip(self) -> bool:
        """Other code has no business outside its own memory."""
        return self.is_starting or bool(self._devices.peripherals.accesses)

    def admit_code(self, address: int) -> bool:
        """RAM becomes executable only once code in it is called. Return whether there is code to run."""
        engine = self._engine
        is_device = not is_executable_by_default(address) or self._devices.peripherals.holds(address)
        if is_device or self._holds_only_data(address):
            return False
        if gaps_in(engine, range(address, address + 2)) or self._is_blank(address):
            return False
        page = address // PAGE * PAGE
        permissions = next(each for start, last, each in engine.mem_regions() if start <= page <= last)
        engine.mem_protect(page, PAGE, permissions | unicorn.UC_PROT_EXEC)
        return True

    def can_fetch(self, address: int) -> bool:
        """A chip has the memory that it boots from at 0, whether or not the board says so."""
        is_memory = not gaps_in(self._engine, range(address, address + 2)) or address in _NULL_PAGE
        return is_memory and self._may_execute(address) and not self._holds_only_data(address)

    def _is_blank(self, address: int) -> bool:
        """Whether it is zeroed, erased, or RAM as it powered up."""
        start = address & ~3
        junk = np.empty(4, np.uint8)
        fill_with_junk(junk, self._board.unaliased(start))
        return self._engine.mem_read(address, 2) in _BLANK or self._engine.mem_read(start, 4) == junk.tobytes()

    def _holds_only_data(self, address: int) -> bool:
        memory = self._board.memory_at(address)
        return memory is not None and not memory.executable

    def fetch_fault(self, address: int, branch: int) -> Fault:
        """The branch is blamed, since its target says nothing about the program."""
        memory = self._board.memory_at(address)
        if memory and not memory.executable:
            reason = f"in {memory.name}, from which {self._board.name} cannot run code."
        else:
            reason = f"where there is no code. Check its function pointers.{self.rom_advice}"
        return Fault(
            Cause.IBUSERR if self._may_execute(address) else Cause.IACCVIOL,
            branch,
            f"{{}} jumped to {address:#010x}, {reason}",
        )

    def _may_execute(self, address: int) -> bool:
        return is_executable_by_default(address) and self._mpu_allows(address, EXECUTE)

    def _mpu_allows(self, address: int, right: int) -> bool:
        system = self._devices.system
        priority = self._devices.interrupts.priority()
        return system.mpu.allows(range(address, address + 1), right, system.is_access_privileged(), priority)

    def _on_bad_access(self, engine: Uc, kind: int, address: int, _size: int, _value: int, _data: None) -> bool:
        """Return whether the access can go on."""
        if self._traps.has_sprung:
            return False
        if kind in _FETCHES:
            self.refused_fetch = address
            return False
        is_factory_data = self._devices.has_start_up and any(address in span for span in _FACTORY_DATA)
        may_exist = kind in _UNMAPPED_DATA and (self._is_on_a_chip or is_factory_data)
        if may_exist and not self._overflows(address) and self._supply(address):
            return True
        if kind in _WRITES or self._mpu_allows(address, READ):  # the hooks have seen a write, but not a read
            self._traps.spring(Cause.PRECISERR, self._problem(address, kind), address)
        else:
            fault = fault_of(Trap.PROTECTED_READ, engine.reg_read(PC), address)
            self._traps.spring(fault.cause, fault.problem, address)
        return False

    def _supply(self, address: int) -> bool:
        """Map what the chip may well have there, though the board does not say so."""
        if any(address in span for span in _OUTLYING) and self._devices.peripherals.add_page(address):
            return True
        if not (self._board.any_address and address in _SRAM):
            return False
        start = address // _SRAM_STEP * _SRAM_STEP
        for gap in gaps_in(self._engine, range(start, start + _SRAM_STEP)):
            map_fresh_ram(self._engine, gap)
        return True

    def _overflows(self, address: int) -> bool:
        bottom, stack_pointer = self._stack.bottom, self._engine.reg_read(SP)
        lowest = bottom - _LARGEST_FRAME
        return lowest < address < bottom and lowest < stack_pointer < bottom + LONGEST_PUSH

    def _problem(self, address: int, kind: int) -> str:
        action = f"{{}} {'wrote to' if kind in _WRITES else 'read from'} {address:#010x}"
        if self._overflows(address):
            return f"{action}, below the stack: it overflowed. Look for endless recursion or a huge local."
        if kind == unicorn.UC_MEM_WRITE_PROT and address in _NULL_PAGE:
            return f"{action}, which is read-only: a null pointer."
        if kind == unicorn.UC_MEM_WRITE_PROT:
            return f"{action}, which is read-only.{self._flash_advice}"
        if abs(address - self._engine.reg_read(SP)) <= LONGEST_PUSH and not self._board.any_address:
            advice = f"Link it for that chip, or use {option_in_outcome('--board', self._board.core.name)}."
            return f"{action}: its stack is where {self._board.name} has no memory. {advice}"
        register = option_in_outcome("--register", "VALUE", key=f"{address & ~3:#010x}")
        if address in PERIPHERALS:
            return f"{action}, a peripheral. Peripherals are not modelled: give {register}, or an ELF that boots."
        if address in _NULL_PAGE:
            return f"{action}, where there is no memory: a null pointer.{self.rom_advice}"
        board = option_in_outcome("--board")
        advice = f" If the chip has a register there, give {register}; if memory, a {board} that has it."
        return f"{action}, where there is no memory: a wild pointer.{advice * self._devices.has_start_up}"


def fault_at(instruction: Instruction, pc: int, exception: int | None) -> Fault:
    """Why Unicorn would not go past this instruction. `exception` is its number for the reason, if it gave one."""
    if exception == _STACK_OVERFLOW:
        return Fault(Cause.STKOF, pc, "{} took the stack past its limit (MSPLIM or PSPLIM): it overflowed.")
    if exception == _DATA_ABORT:
        return Fault(Cause.UNALIGNED, pc, f"{{}} gave an unaligned address to '{instruction.text}'.")
    if instruction.operation in ("bkpt", "udf", "trap"):
        problem = f"{{}} stopped at a trap ({instruction.text}). Compilers put one where behaviour is undefined."
    else:
        problem = f"{{}} holds an instruction that this core cannot run ({instruction.text})."
    return Fault(Cause.NOCP if exception == _NO_COPROCESSOR else Cause.UNDEFINSTR, pc, problem)
