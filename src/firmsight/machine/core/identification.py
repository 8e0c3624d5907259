"""The read-only registers in which the core describes itself and its caches."""

from firmsight.boards.board import Board
from firmsight.boards.cores import FPUS

CCSIDR = 0xE000_ED80
CSSELR = 0xE000_ED84
SELECTS_INSTRUCTION_CACHE = 1  # of CSSELR

_ICTR = 0xE000_E004
_CPUID = 0xE000_ED00
_CLIDR = 0xE000_ED78
_CTR = 0xE000_ED7C
_DHCSR = 0xE000_EDF0
_MVFR = (0xE000_EF40, 0xE000_EF44, 0xE000_EF48)

_256_INTERRUPTS = 7  # of ICTR
# From the Cortex-M7's Technical Reference Manual, "System control registers".
_CACHE_TYPE = 0x8303_C003
_ONE_LEVEL = 0x0900_0000  # of CLIDR
_HAS_INSTRUCTION_CACHE = 1
_HAS_DATA_CACHE = 2
_ALL_POLICIES = 0xF000_0000  # of CCSIDR


def identification_of(board: Board) -> dict[int, int]:
    """Values by address. CCSIDR depends on CSSELR, and is not among them."""
    registers = {_ICTR: _256_INTERRUPTS, _CPUID: board.core.cpuid, _CLIDR: 0, _CTR: 0, _DHCSR: 0}
    registers.update(dict.fromkeys(_MVFR, 0))
    if board.fpu in FPUS:
        registers.update(zip(_MVFR, FPUS[board.fpu].mvfr, strict=True))
    if board.core.has_own_caches:  # a cache before the flash is the vendor's, and the core knows nothing of it
        registers[_CTR] = _CACHE_TYPE
        if board.instruction_cache:
            registers[_CLIDR] |= _ONE_LEVEL | _HAS_INSTRUCTION_CACHE
        if board.data_cache:
            registers[_CLIDR] |= _ONE_LEVEL | _HAS_DATA_CACHE
    return registers


def ccsidr_of(board: Board, csselr: int) -> int:
    """The geometry of the selected cache."""
    cache = board.instruction_cache if csselr & SELECTS_INSTRUCTION_CACHE else board.data_cache
    if cache is None or not board.core.has_own_caches:
        return 0
    sets = cache.size // cache.ways // cache.line_bytes
    line_size = cache.line_bytes.bit_length() - 5  # 0 stands for 16 bytes
    return _ALL_POLICIES | ((sets - 1) << 13) | ((cache.ways - 1) << 3) | line_size
