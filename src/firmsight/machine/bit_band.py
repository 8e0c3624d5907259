"""Bit-banding: each word of an alias region stands for one bit of memory or of a peripheral."""

from unicorn import Uc, UcError

from firmsight.machine.core.fault import Cause
from firmsight.machine.memory import SRAM_ALIAS
from firmsight.machine.traps import Traps


def aliased(address: int) -> tuple[int, int]:
    """The word that an address in either alias stands for, and the number of the bit."""
    return address & 0xF000_0000 | address >> 5 & 0xF_FFFC, address >> 2 & 31


def map_sram_alias(engine: Uc, traps: Traps) -> None:
    engine.mmio_map(SRAM_ALIAS.start, len(SRAM_ALIAS), _read, traps, _write, traps)


def _read(engine: Uc, offset: int, _size: int, traps: Traps) -> int:
    _, bit = aliased(SRAM_ALIAS.start + offset)
    return _word_behind(engine, offset, traps) >> bit & 1


def _write(engine: Uc, offset: int, _size: int, value: int, traps: Traps) -> None:
    word, bit = aliased(SRAM_ALIAS.start + offset)
    others = _word_behind(engine, offset, traps) & ~(1 << bit)
    if not traps.has_sprung:
        engine.mem_write(word, (others | (value & 1) << bit).to_bytes(4, "little"))


def _word_behind(engine: Uc, offset: int, traps: Traps) -> int:
    word, _ = aliased(SRAM_ALIAS.start + offset)
    try:
        return int.from_bytes(engine.mem_read(word, 4), "little")
    except UcError:
        problem = f"{{}} used the bit-band alias of {word:#010x}, where there is no memory: a wild pointer."
        traps.spring(Cause.PRECISERR, problem, SRAM_ALIAS.start + offset)
        return 0
