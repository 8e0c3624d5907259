"""The calls into Unicorn that native hooks make. Each takes the `engine` that Unicorn passed to the hook."""

import ctypes
from typing import Any

import llvmlite.binding
from numba import types
from unicorn.unicorn_py3.unicorn import uclib

from firmsight.machine.unicorn.log import Pause
from firmsight.native import Record, helper

_FIRST_WIDE_ENCODING = 0xE800  # a halfword from here up starts a 32-bit instruction


def _unicorn_function(name: str, *parameters: Any) -> Any:
    # Linked by name, since code that holds a ctypes pointer cannot be cached on disk.
    llvmlite.binding.add_symbol(name, ctypes.cast(getattr(uclib, name), ctypes.c_void_p).value)
    return types.ExternalFunction(name, types.int32(types.voidptr, *parameters))


_stop = _unicorn_function("uc_emu_stop")
save_context = _unicorn_function("uc_context_save", types.uintp)
_read_register = _unicorn_function("uc_reg_read", types.int32, types.uintp)
_write_register = _unicorn_function("uc_reg_write", types.int32, types.uintp)
read_memory = _unicorn_function("uc_mem_read", types.uint64, types.uintp, types.uint64)


@helper
def read_register(engine: int, log: Record, register: int) -> int:
    _read_register(engine, register, log.scratch.ctypes.data)
    value: int = log.scratch[0]
    return value


@helper
def write_register(engine: int, log: Record, register: int, value: int) -> None:
    log.scratch[0] = value
    _write_register(engine, register, log.scratch.ctypes.data)


@helper
def encoding_at(engine: int, log: Record, pc: int) -> int:
    """The first halfword of the instruction, and above it the second, if it has one."""
    log.scratch[0] = 0
    read_memory(engine, pc, log.scratch.ctypes.data, 2)
    if log.scratch[0] >= _FIRST_WIDE_ENCODING:
        read_memory(engine, pc, log.scratch.ctypes.data, 4)
    return int(log.scratch[0])


@helper
def pause(engine: int, log: Record, reason: Pause, address: int, size: int) -> None:
    """Only the first reason is kept."""
    if log.pause == Pause.NONE:
        log.pause = reason.value
        log.pause_address = address
        log.pause_size = size
    _stop(engine)
