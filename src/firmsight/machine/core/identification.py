"""The read-only registers in which the core describes itself and its caches."""

from firmsight.boards.board import Board, Cache

CCSIDR, CSSELR = 0xE000_ED80, 0xE000_ED84

_ICTR, _CPUID, _CLIDR, _CTR, _DHCSR = 0xE000_E004, 0xE000_ED00, 0xE000_ED78, 0xE000_ED7C, 0xE000_EDF0
_MVFR = range(0xE000_EF40, 0xE000_EF4C, 4)
_FPU_FEATURES = {
    "fpv4-sp-d16": (0x1011_0021, 0x1100_0011, 0),
    "fpv5-sp-d16": (0x1011_0021, 0x1100_0011, 0x40),
    "fpv5-d16": (0x1011_0221, 0x1200_0011, 0x40),
}
# From the Cortex-M7's Technical Reference Manual, "System control registers".
_CACHE_TYPE = 0x8303_C003
_ONE_LEVEL = 0x0900_0000  # of CLIDR
_ALL_POLICIES = 0xF000_0000  # of CCSIDR


def identification_of(board: Board) -> dict[int, int]:
    """Values by address. CCSIDR depends on CSSELR, and is not among them."""
    registers = {_ICTR: 7, _CPUID: board.core.cpuid, _CLIDR: 0, _CTR: 0, _DHCSR: 0}  # 256 interrupts
    registers |= zip(_MVFR, _FPU_FEATURES.get(board.fpu, (0, 0, 0)), strict=True)
    data, instruction = _own_caches(board)
    if board.core.has_own_caches:
        registers[_CTR] = _CACHE_TYPE
    if instruction:
        registers[_CLIDR] |= _ONE_LEVEL | 1
    if data:
        registers[_CLIDR] |= _ONE_LEVEL | 2
    return registers


def cache_geometry(board: Board, selection: int) -> int:
    """CCSIDR, for this value of CSSELR."""
    cache = _own_caches(board)[selection & 1]
    if cache is None:
        return 0
    sets = cache.size // cache.ways // cache.line_bytes
    line_size = cache.line_bytes.bit_length() - 5  # 0 stands for 16 bytes
    return _ALL_POLICIES | sets - 1 << 13 | cache.ways - 1 << 3 | line_size


def _own_caches(board: Board) -> tuple[Cache | None, Cache | None]:
    """For data and for instructions. A cache before the flash is the vendor's, and the core knows nothing of it."""
    return (board.data_cache, board.instruction_cache) if board.core.has_own_caches else (None, None)
