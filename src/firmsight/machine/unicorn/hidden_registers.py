"""The core's registers that Unicorn obeys but has no names for: those of the FPU's context, and the stack limits.

They are reached in a saved context, which is a copy of QEMU's CPUARMState.
"""

import ctypes

from unicorn import Uc, arm_const
from unicorn.unicorn_py3.unicorn import uclib

_WORD = ctypes.c_uint32
_BANKED = _WORD * 2  # by security state
_MARK = 0xA5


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
    def __init__(self, engine: Uc, is_secure: bool) -> None:
        """The engine must be new. Unicorn's Cortex-M33 `is_secure`, and uses the second of each pair."""
        self.bank = int(is_secure)
        self._context = engine.context_save()
        self._arguments = engine._uch, self._context.context
        self._state = self._locate(engine)

    def load(self) -> _State:
        """As they now are. Changes take effect with `store`."""
        uclib.uc_context_save(*self._arguments)
        return self._state

    def store(self) -> None:
        """No other register may have been written since `load`."""
        uclib.uc_context_restore(*self._arguments)

    def _locate(self, engine: Uc) -> _State:
        """What comes before them depends on the host's compiler, so look for a mark."""
        start = self._context.context.value
        before = ctypes.string_at(start, self._context.size)
        engine.reg_write(arm_const.UC_ARM_REG_BASEPRI, _MARK)
        engine.context_update(self._context)
        after = ctypes.string_at(start, self._context.size)
        engine.reg_write(arm_const.UC_ARM_REG_BASEPRI, 0)
        offset = after.index(_MARK)
        while before[offset] == _MARK:
            offset = after.index(_MARK, offset + 1)
        state = _State.from_address(start + offset - ctypes.sizeof(_WORD) * self.bank)
        assert (state.secure, state.fpccr[0]) == (self.bank, 1 << 31), "Unicorn's context has another layout"
        return state
