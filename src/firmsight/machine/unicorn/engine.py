"""Opens Unicorn, and reaches several of its registers for the price of one call.

Its binding takes microseconds for each call, which would be much of the cost of an interrupt.
"""

import ctypes
import gc
import struct
import weakref

import unicorn
from unicorn import Uc, UcError, arm_const
from unicorn.unicorn_py3.unicorn import uclib

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture

PC, SP, LR = arm_const.UC_ARM_REG_PC, arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
R0, R1, S0 = arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_R1, arm_const.UC_ARM_REG_S0
XPSR = arm_const.UC_ARM_REG_XPSR
THUMB_STATE, EXCEPTION_NUMBER, IT_BITS = 1 << 24, 0x1FF, 0x0600_FC00  # of xPSR

_TRANSLATION_BYTES = 128 << 20  # Unicorn would reserve 1 GB. When this is full, it translates afresh.
_MOST_ENGINES = 8  # a plain run opens fewer, and so never waits for a collection
_engines: weakref.WeakSet[Uc] = weakref.WeakSet()


def new_engine(board: Board) -> Uc:
    if len(_engines) >= _MOST_ENGINES:
        gc.collect()  # an engine and its hooks refer to each other, and the collector does not know how large they are
    engine = Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)  # UC_MODE_MCLASS would force a Cortex-M33
    _engines.add(engine)
    engine.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
    # The M7 runs the code of all older cores. What a core lacks is refused by the machine, with a reason.
    is_v8 = board.core.architecture is Architecture.V8_M
    engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M33 if is_v8 else arm_const.UC_CPU_ARM_CORTEX_M7)
    return engine


class Registers:
    """A fixed list of 32-bit registers, which are written in order."""

    def __init__(self, engine: Uc, names: str) -> None:
        numbers = [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names.split()]
        count = len(numbers)
        self._values = (ctypes.c_uint32 * count)()
        pointers = (ctypes.c_void_p * count)(*(ctypes.addressof(self._values) + 4 * at for at in range(count)))
        self._arguments = engine._uch, (ctypes.c_int * count)(*numbers), pointers, count

    def read(self) -> list[int]:
        uclib.uc_reg_read_batch(*self._arguments)
        return self._values[:]

    def write(self, *values: int) -> None:
        self._values[:] = list(values)
        uclib.uc_reg_write_batch(*self._arguments)


class Words:
    """A fixed number of 32-bit words in memory."""

    def __init__(self, engine: Uc, count: int) -> None:
        self.size, self._handle = 4 * count, engine._uch
        self._buffer, self._layout = ctypes.create_string_buffer(self.size), struct.Struct(f"<{count}I")

    def read(self, address: int) -> tuple[int, ...]:
        if status := uclib.uc_mem_read(self._handle, address, self._buffer, self.size):
            raise UcError(status)
        return self._layout.unpack(self._buffer)


def it_state_of(status: int) -> int:
    """ITSTATE, which xPSR holds in two pieces."""
    return status >> 8 & 0xFC | status >> 25 & 0x03


def with_it_state(status: int, it_state: int) -> int:
    return status & ~IT_BITS | (it_state & 0xFC) << 8 | (it_state & 0x03) << 25


def numbered(prefix: str, count: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(count))
