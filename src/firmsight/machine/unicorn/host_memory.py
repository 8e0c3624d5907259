"""The host's bytes behind the emulator's memory, and what they hold at power-on.

Unicorn is given arrays that are already filled: its own writes would take several times as long.
"""

import mmap
import tempfile
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from unicorn import Uc

Bytes = NDArray[np.uint8]

ERASED = 0xFF
_JUNK_PERIOD = 65_521  # a prime, so that aligned buffers do not start out equal
_IN_USE: WeakKeyDictionary[Uc, list[Bytes]] = WeakKeyDictionary()  # Unicorn keeps only a pointer to each


def map_bytes(engine: Uc, address: int, content: Bytes, permissions: int) -> None:
    _IN_USE.setdefault(engine, []).append(content)
    engine.mem_map_ptr(address, len(content), permissions, content.ctypes.data)


def fill_with_junk(content: Bytes, address: int) -> None:
    """The same address gets the same junk in every run. None is zero, a small number or erased flash."""
    phase = address % _JUNK_PERIOD
    period = _junk()[phase : phase + _JUNK_PERIOD]
    for offset in range(0, len(content), _JUNK_PERIOD):
        piece = content[offset : offset + _JUNK_PERIOD]
        piece[:] = period[: len(piece)]


def shared_views(size: int, count: int) -> list[Bytes]:
    """Arrays that show the same bytes, each at a host address of its own.

    Unicorn files translated code by host address. With one array behind two regions, it would lose track of that code.
    """
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        return [np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8) for _ in range(count)]


@cache
def _junk() -> Bytes:
    """Two periods, so that one can start anywhere."""
    period = np.random.default_rng(0).integers(0x80, ERASED, _JUNK_PERIOD, np.uint8)
    return np.tile(period, 2)
