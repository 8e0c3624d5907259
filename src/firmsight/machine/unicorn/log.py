"""The record that the native hooks share with Python."""

from enum import IntEnum, auto
from typing import Any, cast

import numpy as np

from firmsight.boards.board import MOST_MEMORIES, MOST_MPU_REGIONS, PAGE
from firmsight.native import Record, Records, compiled, helper, record
from firmsight.trace.chunk import EVENT

CHUNK_BLOCKS = 1 << 16
CHUNK_EVENTS = 1 << 17
TABLE_SLOTS = 1 << 20
OPERAND_SITE = 1  # stands in for the size in the key of an instruction whose operands are recorded; no block's is odd
MAIN_STACK, PROCESS_STACK = 0, 1
MOST_DEVICE_SPANS = 1024
MOST_CHECKED_BYTES = 16 * PAGE  # of a block and the code around it
READ, WRITE, EXECUTE = 1, 2, 4  # the rights of privileged code
UNPRIVILEGED = 3  # how far to shift those, for the rights of other code

_MOST_EVENTS_OF_A_BLOCK = 512 * 32  # Unicorn's longest block, all of it VLDM
_MOST_MPU_SPANS = 9 * MOST_MPU_REGIONS + 16  # each region's eighths, and the default map
_MOST_UNDONE_WRITES = 5 * 32  # a whole IT block of VSTM, and the instruction after it
_RECENT_BLOCKS = 1024
_WEIGHT_OF_NEWS = 0.25


class Pause(IntEnum):
    NONE = 0
    FULL = auto()
    NEW_BLOCK = auto()
    LIMIT = auto()
    TRAP = auto()  # an instruction must not complete; `pause_address` is what it accessed
    MAY_TRAP = auto()  # the block needs a guard on each of its instructions
    STALE = auto()  # the block has become other code, and Unicorn has not noticed
    DUE = auto()  # `cycles_left` has run out
    WATCHED = auto()
    EXCEPTION = auto()  # Unicorn raised one, and `pause_size` is its number


class Trap(IntEnum):
    """The faults that Unicorn knows nothing of, and the hooks find."""

    NONE = 0
    UNALIGNED = auto()
    PROTECTED_READ = auto()
    PROTECTED_WRITE = auto()
    PROTECTED_FETCH = auto()
    DIVISION_BY_ZERO = auto()
    FPU_IS_OFF = auto()


_BLOCK_FIELDS = [
    ("number", "i4"),
    ("stack_depth", "i4"),  # how far it lowers the stack pointer
    ("witness", "u4"),  # where the bytes start that show the block to be the same code as before
    ("checksum", "u4"),  # of those bytes
    ("witness_size", "u2"),
    ("instructions", "i2"),
    ("has_conditions", "?"),
    ("is_special", "?"),  # any of the next five, or it has a `stack_depth`
    ("is_watched", "?"),
    ("may_unmask", "?"),
    ("sends_event", "?"),
    ("yields", "?"),
    ("reads_basepri", "?"),
    ("uses_fpu", "?"),
    ("is_guarded", "?"),
    ("may_change", "?"),  # so it is learned again whenever it has been written over
    ("is_checked", "?"),  # each time that it runs, since it may become other code with no write that Unicorn sees
]
_OPERAND_FIELDS = [("first_register", "u1"), ("second_register", "u1"), ("divides", "?")]
_SLOT = record([("key", "i8"), *_BLOCK_FIELDS, *_OPERAND_FIELDS])
_SPAN = record([("lowest", "i8"), ("highest", "i8")])
_ALIAS = record([("start", "i8"), ("end", "i8"), ("original", "i8")])
_UNDO = record([("address", "i8"), ("size", "i8"), ("content", "u1", (8,))])
MPU_SPAN = record([("start", "i8"), ("rights", "i8")])  # it ends where the next starts
_HEAD = [
    ("pause", "i8"),
    ("pause_address", "i8"),
    ("pause_size", "i8"),
    ("trap", "i8"),
    ("trap_pc", "i8"),
    ("snapshot", "u8"),  # a pointer to the context in which a trap saves the core
    ("undo_count", "i8"),
    ("instructions_left", "i8"),
    ("cycles_left", "f8"),  # until the machine must look at the time, by the estimates in `costs`
    ("learned_at", "i8"),  # `instructions_left` as the latest block was learned
    ("passing", "i8"),  # the address of a watched block that may now run once
    ("after_yield", "i8"),  # where the running block ends, if its last instruction is YIELD
    ("has_conditions", "?"),  # the running block
    ("checks_blocks", "?"),  # the MPU is on, the FPU is not on for all code, or some block is checked
    ("checks_accesses", "?"),  # the MPU is on, or a trap has sprung
    ("all_must_align", "?"),
    ("traps_division", "?"),
    ("is_mpu_on", "?"),
    ("is_mpu_on_in_faults", "?"),
    ("has_unprivileged_accesses", "?"),  # LDRT or STRT has been seen
    ("fpu_rights", "i8"),  # EXECUTE, for each kind of code that may use it
    ("unimplemented_priority_bits", "i8"),
    ("has_bit_band", "?"),
    ("is_interrupt_waiting", "?"),  # for a mask to be lifted
    ("has_event", "?"),  # for WFE
    ("block_count", "u8"),
    ("event_count", "u8"),
]
LOG = record(
    [
        *_HEAD,
        ("scratch", "u4", (1,)),
        ("overwritten", "i8", (1,)),
        ("code", "u1", (MOST_CHECKED_BYTES,)),
        ("undo", _UNDO, (_MOST_UNDONE_WRITES,)),
        ("mpu_span_count", "i8"),
        ("mpu_spans", MPU_SPAN, (_MOST_MPU_SPANS,)),
        ("alias_count", "i8"),
        ("aliases", _ALIAS, (MOST_MEMORIES,)),
        ("stack_top", "i8"),
        ("stacks", _SPAN, (2,)),
        ("device_count", "i8"),
        ("devices", _SPAN, (MOST_DEVICE_SPANS,)),
        ("blocks", "i4", (CHUNK_BLOCKS,)),
        ("first_events", "i4", (CHUNK_BLOCKS,)),
        ("events", EVENT, (CHUNK_EVENTS + _MOST_EVENTS_OF_A_BLOCK,)),
        ("costs", "f4", (TABLE_SLOTS,)),  # by block number: its cycles of late
        ("table", _SLOT, (TABLE_SLOTS,)),
    ]
)


def head_of(logs: Records) -> Record:
    """The first fields of the one log, as attributes. Python reaches them ten times as fast as through NumPy."""
    structure: Any = np.ctypeslib.as_ctypes_type(cast(Any, record(_HEAD)))
    return structure.from_address(logs.ctypes.data)


@helper
def key_of(address: int, size: int) -> int:
    return address | size << 32


@helper
def slot_of(table: Records, address: int, size: int) -> Record:
    """The slot that has this key, or the empty one where it belongs."""
    index, key = address >> 1 & TABLE_SLOTS - 1, key_of(address, size)
    while table[index]["key"] != key and table[index]["key"] != 0:
        index = index + 1 & TABLE_SLOTS - 1
    return table[index]


@compiled
def checksum(code: Records) -> int:
    """FNV-1a."""
    total = 0x811C_9DC5
    for byte in code:
        total = (total ^ byte) * 0x0100_0193 & 0xFFFF_FFFF
    return total


@compiled
def learn_costs(costs: Records, blocks: Records, cycles: Records) -> None:
    for place in range(max(len(blocks) - _RECENT_BLOCKS, 0), len(blocks)):
        costs[blocks[place]] += _WEIGHT_OF_NEWS * (cycles[place] - costs[blocks[place]])
