"""What the core does to its registers and its stack to enter and leave an exception. Unicorn does none of it."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from unicorn import UC_PROT_READ, UC_PROT_WRITE, Uc

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.machine.core import fpu
from firmsight.machine.core.fault import BUS_FAULT, HARD_FAULT, MEM_MANAGE, USAGE_FAULT, Cause
from firmsight.machine.core.system_space import CCR, STKALIGN, STKOFHFNMIGN, SystemSpace
from firmsight.machine.memory import CLEAR_EXCLUSIVE, RETURN_ADDRESS
from firmsight.machine.unicorn.engine import EXCEPTION_NUMBER, THUMB_STATE, Registers, Words, numbered
from firmsight.machine.unicorn.log import READ, WRITE

EXC_RETURN = 0xFF00_0000  # a jump to here or above, in a handler
TO_PROCESS_STACK, TO_THREAD, WITHOUT_FLOATS, _TO_SECURE = 1 << 2, 1 << 3, 1 << 4, 1 << 6  # its bits

_BASIC, _FLOATS = struct.Struct("<8I"), struct.Struct("<17I4x")
_NPRIV, _SPSEL, _FPCA, _SFPA = 1, 2, 4, 8  # of CONTROL
_WAS_ALIGNED, _STACKED_SFPA, _FLAGS = 1 << 9, 1 << 20, 0xF80F_0000  # of xPSR
_READY_BITS = {HARD_FAULT: fpu.HFRDY, MEM_MANAGE: fpu.MMRDY, BUS_FAULT: fpu.BFRDY, USAGE_FAULT: fpu.UFRDY}


class Pushed(NamedTuple):
    code: int  # EXC_RETURN
    top: int  # the stack pointer before
    bottom: int  # and after
    has_saved_floats: bool
    error: Cause | None


class Popped(NamedTuple):
    pc: int
    stack_pointer: int
    is_thumb: bool
    has_restored_floats: bool


class Frames:
    def __init__(self, engine: Uc, board: Board, system: SystemSpace, priority: Callable[[], int]) -> None:
        """`priority` gives that of the running code. It is slow, and seldom matters."""
        self._priority = priority
        self._engine = engine
        self._system = system
        self._fpu = system.fpu
        self._is_v8 = board.core.architecture is Architecture.V8_M
        self._regions: list[tuple[int, int, int]] = []
        self._basic_frame = Words(engine, 8)
        self._saved = Registers(engine, "R0 R1 R2 R3 R12 LR XPSR SP CONTROL")
        self._floats = Registers(engine, numbered("S", 16) + " FPSCR")
        self._stacks = Registers(engine, "SP PSP CONTROL")
        self._stack_pointer = Registers(engine, "SP")
        # Unicorn obeys the core's rules: only privileged code writes CONTROL, and only a thread chooses its stack.
        # It takes note of a new mode or privilege only when APSR_NZCV is written.
        self._entry = Registers(engine, "IPSR CONTROL IPSR CONTROL IPSR CONTROL EPSR LR APSR_NZCV")
        self._exit = Registers(engine, "CONTROL XPSR_NZCVQG CONTROL SP CONTROL R0 R1 R2 R3 R12 LR APSR_NZCV")
        self._mode = Registers(engine, "XPSR CONTROL")

    def push(self, return_address: int) -> Pushed:
        """Save the running code's registers. Its stack pointer moves even if that fails."""
        *arguments, status, top, control = self._saved.read()
        is_thread = not status & EXCEPTION_NUMBER
        is_privileged = not (is_thread and control & _NPRIV)
        has_floats = self._fpu.is_present and bool(control & _FPCA)
        code = _return_code(is_thread, control, has_floats)

        bottom = top - _BASIC.size - (_FLOATS.size if has_floats else 0) & 0xFFFF_FFFF
        if top & 4 and (has_floats or self._system.registers[CCR] & STKALIGN):
            bottom -= 4
            status |= _WAS_ALIGNED
        if self._is_v8 and control & _SFPA:
            status |= _STACKED_SFPA
        frame = _BASIC.pack(*arguments, return_address, status)

        error = None
        saves_floats = has_floats and not self._fpu.is_lazy
        if saves_floats and self._fpu.is_on_for(is_privileged):
            frame += _FLOATS.pack(*self._floats.read())
        elif saves_floats:
            error = Cause.NOCP

        limit = self._stack_limit(code)
        if bottom < limit:
            bottom = limit
            error = Cause.STKOF
        else:
            error = self._write(bottom, frame, is_privileged) or error
        if has_floats and self._fpu.is_lazy:
            description = self._describe(is_thread, is_privileged, error)
            self._fpu.defer_saving(bottom + _BASIC.size, description)
        self._stack_pointer.write(bottom)
        return Pushed(code, top, bottom, saves_floats, error)

    def enter(self, number: int, code: int, is_thumb: bool) -> None:
        """Go into handler mode, from a thread or from a handler that may just have ended."""
        status, control = self._mode.read()
        state = THUMB_STATE if is_thumb else 0
        self._entry.write(number, 0, 0, 0, number, control & _NPRIV, state, code, status & _FLAGS)

    def pop(self, code: int) -> Popped | Cause:
        """Go back to the code whose frame is on the stack. If that is a fault, nothing has changed."""
        main, process, control = self._stacks.read()
        is_thread = bool(code & TO_THREAD)
        is_privileged = not (is_thread and control & _NPRIV)
        chosen = _SPSEL if is_thread and code & TO_PROCESS_STACK else 0
        bottom = process if chosen else main
        has_floats = not code & WITHOUT_FLOATS
        restores_floats = has_floats and not self._fpu.is_saving_deferred()

        read = range(bottom, bottom + _BASIC.size + (_FLOATS.size if restores_floats else 0))
        if not self._mpu_allows(read, READ, is_privileged):
            return Cause.MUNSTKERR
        if not self._is_memory(read, UC_PROT_READ):
            return Cause.UNSTKERR
        *arguments, return_address, status = self._basic_frame.read(bottom)
        if is_thread == bool(status & EXCEPTION_NUMBER):
            return Cause.INVPC
        if restores_floats and not self._fpu.is_on_for(is_privileged):
            return Cause.NOCP

        if control & _FPCA and self._fpu.clears_on_return:
            self._floats.write(*[0] * 17)
        top = bottom + _BASIC.size
        control = control & _NPRIV | chosen
        if restores_floats:
            self._floats.write(*_FLOATS.unpack(self._engine.mem_read(top, _FLOATS.size)))
        elif has_floats:
            self._fpu.cancel_saving()
        if has_floats:
            top += _FLOATS.size
            control |= _FPCA
        # Unicorn's M33 is always Secure. Code that is written for the other state never keeps SFPA.
        if status & _STACKED_SFPA or (has_floats and not code & _TO_SECURE):
            control |= _SFPA
        if status & _WAS_ALIGNED and (has_floats or self._system.registers[CCR] & STKALIGN):
            top |= 4
        self._exit.write(0, status, chosen, top, control, *arguments, status)
        return Popped(return_address & ~1, top, bool(status & THUMB_STATE), restores_floats)

    def clear_exclusive(self) -> None:
        """Make an interrupted STREX fail. Only an instruction reaches Unicorn's monitor."""
        self._engine.emu_start(CLEAR_EXCLUSIVE | 1, RETURN_ADDRESS)

    def _stack_limit(self, code: int) -> int:
        if not self._is_v8 or (self._system.registers[CCR] & STKOFHFNMIGN and self._priority() < 0):
            return 0
        hidden = self._system.hidden
        state = hidden.load()
        limits = state.psplim if code & TO_PROCESS_STACK else state.msplim
        return int(limits[hidden.bank])

    def _write(self, address: int, frame: bytes, is_privileged: bool) -> Cause | None:
        written = range(address, address + len(frame))
        if not self._mpu_allows(written, WRITE, is_privileged):
            return Cause.MSTKERR
        if not self._is_memory(written, UC_PROT_WRITE):
            return Cause.STKERR
        self._engine.mem_write(address, frame)
        return None

    def _mpu_allows(self, addresses: range, right: int, is_privileged: bool) -> bool:
        mpu = self._system.mpu
        return not mpu.is_enabled or mpu.allows(addresses, right, is_privileged, self._priority())

    def _is_memory(self, addresses: range, permission: int) -> bool:
        """Asking Unicorn for its regions is slow, and stacks stay in the same few."""
        for first, last, permissions in self._regions:
            if first <= addresses.start and addresses.stop <= last + 1 and permissions & permission:
                return True
        self._regions = list(self._engine.mem_regions())
        usable = [range(first, last + 1) for first, last, permissions in self._regions if permissions & permission]
        return all(any(end in each for each in usable) for end in (addresses[0], addresses[-1]))

    def _describe(self, is_thread: bool, is_privileged: bool, error: Cause | None) -> int:
        """The bits of FPCCR that tell of the interrupted code."""
        nvic = self._system.nvic
        priority = self._priority()
        bits = sum(bit for number, bit in _READY_BITS.items() if nvic.can_preempt(number, priority))
        if is_thread:
            bits |= fpu.THREAD
        if not is_privileged:
            bits |= fpu.USER
        if error is Cause.STKOF:
            bits |= fpu.SPLIMVIOL
        return bits


def _return_code(is_thread: bool, control: int, has_floats: bool) -> int:
    code = 0xFFFF_FFE1
    if not has_floats:
        code |= WITHOUT_FLOATS
    if is_thread:
        code |= TO_THREAD
    if is_thread and control & _SPSEL:
        code |= TO_PROCESS_STACK
    return code
