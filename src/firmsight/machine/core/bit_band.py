"""The bit-band alias of SRAM. That of the peripherals is decoded by their bus."""

from firmsight.machine.architecture import SRAM_ALIAS, bit_band_target
from firmsight.machine.core.fault import Cause
from firmsight.machine.core.traps import Traps
from firmsight.machine.unicorn.emulator import Emulator, UnmappedError


def map_sram_alias(emulator: Emulator, traps: Traps) -> None:
    def word_behind(address: int) -> int:
        word, _ = bit_band_target(address)
        try:
            return emulator.read_word(word)
        except UnmappedError:
            problem = f"{{}} used the bit-band alias of {word:#010x}, where there is no memory: a wild pointer."
            traps.trap_access(Cause.PRECISERR, problem, address)
            return 0

    def read(address: int, _size: int) -> int:
        _, bit = bit_band_target(address)
        return (word_behind(address) >> bit) & 1

    def write(address: int, _size: int, value: int) -> None:
        word, bit = bit_band_target(address)
        content = word_behind(address) & ~(1 << bit)
        content |= (value & 1) << bit
        if not traps.is_pending:
            emulator.write(word, content.to_bytes(4, "little"))

    emulator.map_device(SRAM_ALIAS, read, write)
