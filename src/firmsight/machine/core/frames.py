"""Pushes and pops an exception's stack frame. Unicorn does neither."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.machine.architecture import (
    BUS_FAULT,
    EXCEPTION_NUMBER,
    FPCA,
    HARD_FAULT,
    MEM_MANAGE,
    NPRIV,
    SFPA,
    SPSEL,
    THREAD_MODE,
    THUMB_STATE,
    USAGE_FAULT,
    WORD_MASK,
    is_privileged,
)
from firmsight.machine.core import fpu
from firmsight.machine.core.fault import Cause
from firmsight.machine.core.system_space import CCR, STKALIGN, STKOFHFNMIGN, SystemSpace
from firmsight.machine.unicorn.emulator import Emulator, Permission, Reg
from firmsight.machine.unicorn.log import READ, WRITE
from firmsight.machine.unicorn.special_registers import STACKED_REGISTERS, ModeSwitch

# Of EXC_RETURN.
TO_PROCESS_STACK = 1 << 2
TO_THREAD = 1 << 3
WITHOUT_FLOATS = 1 << 4
_TO_SECURE = 1 << 6
_ALWAYS_SET = 0xFFFF_FFE1

# Of the stacked xPSR.
_WAS_ALIGNED = 1 << 9
_STACKED_SFPA = 1 << 20

_BASIC_FRAME = struct.Struct("<8I")  # STACKED_REGISTERS, the return address and xPSR
_FLOAT_FRAME = struct.Struct("<17I4x")  # S0 to S15 and FPSCR, which follow that
_NO_FLOATS = (0,) * 17
_READY_BITS = {HARD_FAULT: fpu.HFRDY, MEM_MANAGE: fpu.MMRDY, BUS_FAULT: fpu.BFRDY, USAGE_FAULT: fpu.UFRDY}


class Pushed(NamedTuple):
    exc_return: int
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
    def __init__(
        self, emulator: Emulator, board: Board, system: SystemSpace, execution_priority: Callable[[], int]
    ) -> None:
        """`execution_priority` is slow, and seldom matters."""
        self.mode = ModeSwitch(emulator)
        self._execution_priority = execution_priority
        self._emulator = emulator
        self._system = system
        self._fpu = system.fpu
        self._is_v8 = board.core.architecture is Architecture.V8_M
        self._readable = _Accessible(emulator, Permission.READ)
        self._writable = _Accessible(emulator, Permission.WRITE)
        self._interrupted = emulator.group(*STACKED_REGISTERS, Reg.XPSR, Reg.SP, Reg.CONTROL)
        self._floats = emulator.fpu_group(16)
        self._stacks = emulator.group(Reg.SP, Reg.PSP, Reg.CONTROL)

    def push(self, return_address: int) -> Pushed:
        """Save the running code's registers. Its stack pointer moves even if that fails."""
        *stacked, xpsr, top, control = self._interrupted.read()
        exception = xpsr & EXCEPTION_NUMBER
        privileged = is_privileged(exception, control)
        has_floats = self._fpu.is_present and bool(control & FPCA)
        saves_floats = has_floats and not self._fpu.is_lazy
        exc_return = _exc_return(exception, control, has_floats)

        bottom = (top - _frame_size(has_floats)) & WORD_MASK
        if top & 4 and self._aligns(has_floats):
            bottom -= 4
            xpsr |= _WAS_ALIGNED
        if self._is_v8 and control & SFPA:
            xpsr |= _STACKED_SFPA
        frame = _BASIC_FRAME.pack(*stacked, return_address, xpsr)

        error = None
        if saves_floats and self._fpu.is_on_for(privileged):
            frame += _FLOAT_FRAME.pack(*self._floats.read())
        elif saves_floats:
            error = Cause.NOCP

        limit = self._stack_limit(exc_return)
        if bottom < limit:
            bottom = limit
            error = Cause.STKOF
        else:
            error = self._write(bottom, frame, privileged) or error
        if has_floats and not saves_floats:
            description = self._describe_for_fpccr(exception, privileged, error)
            self._fpu.defer_saving(bottom + _BASIC_FRAME.size, description)
        self._emulator.set(Reg.SP, bottom)
        return Pushed(exc_return, top, bottom, saves_floats, error)

    def pop(self, exc_return: int) -> Popped | Cause:
        """Go back to the code whose frame is on the stack. If that is a fault, nothing has changed."""
        bottom, process_stack_pointer, old_control = self._stacks.read()
        control = old_control & NPRIV
        is_thread = bool(exc_return & TO_THREAD)
        if is_thread and exc_return & TO_PROCESS_STACK:
            bottom = process_stack_pointer
            control |= SPSEL
        privileged = not is_thread or is_privileged(THREAD_MODE, control)
        has_floats = not exc_return & WITHOUT_FLOATS
        restores_floats = has_floats and not self._fpu.is_saving_deferred()

        frame = range(bottom, bottom + _frame_size(restores_floats))
        if not self._mpu_allows(frame, READ, privileged):
            return Cause.MUNSTKERR
        if not self._readable.holds(frame):
            return Cause.UNSTKERR
        *stacked, return_address, xpsr = _BASIC_FRAME.unpack(self._emulator.read(bottom, _BASIC_FRAME.size))
        if is_thread == bool(xpsr & EXCEPTION_NUMBER):
            return Cause.INVPC
        if restores_floats and not self._fpu.is_on_for(privileged):
            return Cause.NOCP

        if old_control & FPCA and self._fpu.clears_on_return:
            self._floats.write(*_NO_FLOATS)
        if has_floats:
            self._pop_floats(bottom + _BASIC_FRAME.size, restores_floats)
            control |= FPCA
        # Unicorn's M33 is always Secure. Code that is written for the other state never keeps SFPA.
        if xpsr & _STACKED_SFPA or (has_floats and not exc_return & _TO_SECURE):
            control |= SFPA
        top = bottom + _frame_size(has_floats)
        if xpsr & _WAS_ALIGNED and self._aligns(has_floats):
            top |= 4
        self.mode.leave_handler(stacked, xpsr, top, control)
        return Popped(return_address & ~1, top, bool(xpsr & THUMB_STATE), restores_floats)

    def _pop_floats(self, address: int, were_saved: bool) -> None:
        if were_saved:
            floats = _FLOAT_FRAME.unpack(self._emulator.read(address, _FLOAT_FRAME.size))
            self._floats.write(*floats)
        else:
            self._fpu.cancel_saving()

    def _aligns(self, has_floats: bool) -> bool:
        """Whether the frame starts at a multiple of eight."""
        return has_floats or bool(self._system.registers[CCR] & STKALIGN)

    def _stack_limit(self, exc_return: int) -> int:
        if not self._is_v8:
            return 0
        if self._system.registers[CCR] & STKOFHFNMIGN and self._execution_priority() < 0:
            return 0
        return self._system.hidden.stack_limit(of_process_stack=bool(exc_return & TO_PROCESS_STACK))

    def _write(self, address: int, frame: bytes, privileged: bool) -> Cause | None:
        written = range(address, address + len(frame))
        if not self._mpu_allows(written, WRITE, privileged):
            return Cause.MSTKERR
        if not self._writable.holds(written):
            return Cause.STKERR
        self._emulator.write(address, frame)
        return None

    def _mpu_allows(self, addresses: range, right: int, privileged: bool) -> bool:
        mpu = self._system.mpu
        return not mpu.is_enabled or mpu.allows(addresses, right, privileged, self._execution_priority())

    def _describe_for_fpccr(self, exception: int, privileged: bool, error: Cause | None) -> int:
        """The bits that tell of the interrupted code."""
        priority = self._execution_priority()
        bits = 0
        for number, bit in _READY_BITS.items():
            if self._system.nvic.can_preempt(number, priority):
                bits |= bit
        if exception == THREAD_MODE:
            bits |= fpu.THREAD
        if not privileged:
            bits |= fpu.USER
        if error is Cause.STKOF:
            bits |= fpu.SPLIMVIOL
        return bits


class _Accessible:
    """The memory that has a permission. Asking the emulator is slow, and stacks stay in the same few regions."""

    def __init__(self, emulator: Emulator, permission: Permission) -> None:
        self._emulator = emulator
        self._permission = permission
        self._spans: list[range] = []

    def holds(self, frame: range) -> bool:
        for span in self._spans:
            if span.start <= frame.start and frame.stop <= span.stop:
                return True
        self._spans = [each.span for each in self._emulator.regions() if self._permission in each.permissions]
        return self._holds_byte(frame[0]) and self._holds_byte(frame[-1])

    def _holds_byte(self, address: int) -> bool:
        return any(address in span for span in self._spans)


def _frame_size(has_floats: bool) -> int:
    if has_floats:
        return _BASIC_FRAME.size + _FLOAT_FRAME.size
    return _BASIC_FRAME.size


def _exc_return(interrupted_exception: int, control: int, has_floats: bool) -> int:
    exc_return = _ALWAYS_SET
    if not has_floats:
        exc_return |= WITHOUT_FLOATS
    if interrupted_exception == THREAD_MODE:
        exc_return |= TO_THREAD
        if control & SPSEL:
            exc_return |= TO_PROCESS_STACK
    return exc_return
