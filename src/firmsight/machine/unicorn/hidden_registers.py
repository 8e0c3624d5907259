"""The core's registers that Unicorn obeys but has no names for: CCR, the FPU's context and the stack limits.

They are reached in a saved context, which is a copy of QEMU's CPUARMState. That also gets round the rules of privilege.
"""

import ctypes

from firmsight.machine.architecture import NPRIV
from firmsight.machine.unicorn.emulator import Emulator, Reg

_WORD = ctypes.c_uint32
_BANKED = _WORD * 2  # by security state
_NON_SECURE_BANK = 0
_SECURE_BANK = 1
_MARK = 0xA5
_FPCCR_SECURE = 1 << 2
_FPCCR_AT_RESET = 1 << 31


class _State(ctypes.Structure):
    """CPUARMState.v7m in Unicorn 2.1, from `basepri` on."""

    _fields_ = (
        ("basepri", _BANKED),
        ("control", _BANKED),
        ("ccr", _BANKED),
        ("fault_status", _WORD * 12),
        ("primask", _BANKED),
        ("faultmask", _BANKED),
        ("aircr", _WORD),
        ("secure", _WORD),
        ("csselr", _BANKED),
        ("scr", _BANKED),
        ("msplim", _BANKED),
        ("psplim", _BANKED),
        ("fpcar", _BANKED),
        ("fpccr", _BANKED),
        ("fpdscr", _BANKED),
        ("cpacr", _BANKED),
    )


class HiddenRegisters:
    def __init__(self, emulator: Emulator, is_secure: bool) -> None:
        """The emulator must not have run yet. Unicorn's Cortex-M33 `is_secure`."""
        self._bank = _SECURE_BANK if is_secure else _NON_SECURE_BANK
        self._context = emulator.new_context()
        self._state = self._locate(emulator)

    def masks(self) -> tuple[int, int, int]:
        """PRIMASK, BASEPRI and FAULTMASK. By their names they read as zero while a thread is unprivileged."""
        self._context.save()
        state = self._state
        return state.primask[self._bank], state.basepri[self._bank], state.faultmask[self._bank]

    def stack_limit(self, of_process_stack: bool) -> int:
        self._context.save()
        limits = self._state.psplim if of_process_stack else self._state.msplim
        return int(limits[self._bank])

    def fpccr(self) -> int:
        self._context.save()
        return int(self._state.fpccr[self._bank])

    def set_fpu_control(self, *, cpacr: int, fpccr: int, fpcar: int, fpdscr: int) -> None:
        self._context.save()
        state = self._state
        # The bit S of the Secure FPCCR says which of the two holds LSPACT.
        if self._bank == _SECURE_BANK:
            state.fpccr[_SECURE_BANK] = fpccr | _FPCCR_SECURE
        else:
            state.fpccr[_SECURE_BANK] = 0
            state.fpccr[_NON_SECURE_BANK] = fpccr
        state.fpcar[self._bank] = fpcar
        state.fpdscr[self._bank] = fpdscr
        state.cpacr[self._bank] = cpacr
        self._context.restore()

    def set_ccr(self, ccr: int) -> None:
        self._context.save()
        self._state.ccr[self._bank] = ccr
        self._context.restore()

    def clear_npriv(self) -> None:
        self._context.save()
        self._state.control[self._bank] &= ~NPRIV
        self._context.restore()

    def _locate(self, emulator: Emulator) -> _State:
        """What comes before them depends on the host's compiler, so look for a mark."""
        context = self._context
        before = ctypes.string_at(context.host_address, context.size)
        emulator.set(Reg.BASEPRI, _MARK)
        context.save()
        after = ctypes.string_at(context.host_address, context.size)
        emulator.set(Reg.BASEPRI, 0)

        offset = after.index(_MARK)
        while before[offset] == _MARK:
            offset = after.index(_MARK, offset + 1)
        offset -= ctypes.sizeof(_WORD) * self._bank
        state = _State.from_address(context.host_address + offset)
        is_plausible = state.secure == self._bank and state.fpccr[_NON_SECURE_BANK] == _FPCCR_AT_RESET
        assert is_plausible, "Unicorn's context has another layout"
        return state
