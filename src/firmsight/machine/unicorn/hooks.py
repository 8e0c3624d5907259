"""The native hooks that record a run. Hooks in Python would make it twenty times slower.

They never call back into Python: when they need it, they say why in the log and stop the emulator.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import unicorn
from numba import types
from unicorn import UC_MEM_WRITE

from firmsight.machine.architecture import IT_BITS, LONGEST_PUSH, SPSEL, SRAM_ALIAS, SRAM_START, SYSTEM_SPACE
from firmsight.machine.unicorn.emulator import CLEAR_EXCLUSIVE, Emulator, Reg
from firmsight.machine.unicorn.hook_calls import pause, read_memory, read_register, write_register
from firmsight.machine.unicorn.hook_checks import check_access, check_instruction, may_trap, trap
from firmsight.machine.unicorn.log import (
    CHUNK_BLOCKS,
    CHUNK_EVENTS,
    LOG,
    MAIN_STACK,
    NOWHERE,
    OPERAND_SITE,
    PROCESS_STACK,
    HookLog,
    Pause,
    Trap,
    checksum,
    slot_of,
)
from firmsight.native import Record, callback, helper, rare_helper, record
from firmsight.trace.chunk import EventKind

# Compiled code needs plain numbers.
_PC = Reg.PC.value
_SP = Reg.SP.value
_EPSR = Reg.EPSR.value
_CONTROL = Reg.CONTROL.value
_BASEPRI = Reg.BASEPRI.value
_SYSTEM_SPACE_START = SYSTEM_SPACE.start
_BIT_BAND_START = SRAM_ALIAS.start
_BIT_BAND_END = SRAM_ALIAS.stop
_ALL_BITS = -1

_TRANSLATION = record([("address", "i8"), ("instructions", "i2"), ("size", "i2")])  # Unicorn's uc_tb
_LOG_POINTER = numba.from_dtype(LOG)  # Numba passes a record by its address
_CODE_HOOK = types.void(types.voidptr, types.int64, types.uint32, _LOG_POINTER)
_MEMORY_HOOK = types.void(types.voidptr, types.int32, types.int64, types.int32, types.int64, _LOG_POINTER)
_TRANSLATION_HOOK = types.void(types.voidptr, numba.from_dtype(_TRANSLATION), types.voidptr, _LOG_POINTER)
_INVALID_INSTRUCTION_HOOK = types.boolean(types.voidptr, _LOG_POINTER)
_EXCEPTION_HOOK = types.void(types.voidptr, types.uint32, _LOG_POINTER)
_compiled = cache(callback)  # when first needed, since most runs need only some


def record_run(emulator: Emulator, log: HookLog, watch_writes: bool) -> None:
    """Log each block and each access. With `watch_writes`, also tell which writes are silent."""
    on_access = _on_watched_access if watch_writes else _on_access
    hooks = (
        (unicorn.UC_HOOK_BLOCK, _on_block, _CODE_HOOK),
        (unicorn.UC_HOOK_EDGE_GENERATED, _on_translation, _TRANSLATION_HOOK),
        (unicorn.UC_HOOK_INSN_INVALID, _on_invalid_instruction, _INVALID_INSTRUCTION_HOOK),
        (unicorn.UC_HOOK_INTR, _on_exception, _EXCEPTION_HOOK),
        (unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, on_access, _MEMORY_HOOK),
    )
    for kinds, function, signature in hooks:
        emulator.add_native_hook(kinds, _address_of(function, signature), log.host_address)


def record_operands(emulator: Emulator, log: HookLog, address: int) -> None:
    """Of the instruction there. Its slot names the registers."""
    function = _address_of(_on_operands, _CODE_HOOK)
    emulator.add_native_hook(unicorn.UC_HOOK_CODE, function, log.host_address, range(address, address + 1))


def guard_instructions(emulator: Emulator, log: HookLog, span: range) -> None:
    """Before each instruction there, check that it may run."""
    function = _address_of(check_instruction, _CODE_HOOK)
    emulator.add_native_hook(unicorn.UC_HOOK_CODE, function, log.host_address, span)


def _address_of(function: Callable[..., object], signature: Any) -> int:
    return int(_compiled(function, signature).address)


def _on_block(engine: int, address: int, size: int, log: Record) -> None:
    slot = slot_of(log.table, address, size)
    if slot.key == 0:
        _on_unknown_block(engine, log, address, size)
    elif log.cycles_left <= 0:
        pause(engine, log, Pause.DUE, address, size)
    elif log.block_count == CHUNK_BLOCKS or log.event_count >= CHUNK_EVENTS:
        pause(engine, log, Pause.FULL, address, size)
    elif log.instructions_left < slot.instructions:
        pause(engine, log, Pause.LIMIT, address, size)
    elif log.checks_blocks and slot.is_checked and _has_changed(engine, log, slot):
        pause(engine, log, Pause.STALE, address, size)
    elif slot.is_watched and log.step_over != address:
        pause(engine, log, Pause.WATCHED, address, size)
    elif log.checks_blocks and (slot.uses_fpu or log.is_mpu_on) and may_trap(engine, log, slot, address, size):
        pause(engine, log, Pause.MAY_TRAP, address, size)
    else:
        if slot.is_special:
            _note_special(engine, log, slot, address + size)
        _add_block(log, slot)


@helper
def _on_unknown_block(engine: int, log: Record, address: int, size: int) -> None:
    if address == CLEAR_EXCLUSIVE:
        return
    if log.cycles_left <= 0:
        pause(engine, log, Pause.DUE, address, size)
    else:
        pause(engine, log, Pause.NEW_BLOCK, address, size)


@helper
def _add_block(log: Record, slot: Record) -> None:
    log.cycles_left -= log.costs[np.uint32(slot.number)]
    log.instructions_left -= slot.instructions
    log.has_conditions = slot.has_conditions
    log.blocks[log.block_count] = slot.number
    log.first_events[log.block_count] = log.event_count
    log.block_count += np.uint64(1)


@helper
def _note_special(engine: int, log: Record, slot: Record, end: int) -> None:
    log.step_over = NOWHERE
    if slot.sends_event:
        log.has_event = True
    if slot.yields:
        log.after_yield = end
    if slot.reads_basepri:
        _trim_basepri(engine, log)
    if slot.may_unmask and log.is_interrupt_waiting:
        log.cycles_left = 0
    if slot.stack_depth:
        _widen_stack(engine, log, slot.stack_depth)


@helper
def _widen_stack(engine: int, log: Record, depth: int) -> None:
    top = np.int64(read_register(engine, log, _SP))
    bottom = top - depth
    span = log.stacks[MAIN_STACK]
    if span.lowest <= bottom and top <= span.highest:
        return
    if read_register(engine, log, _CONTROL) & SPSEL:
        span = log.stacks[PROCESS_STACK]
    span.lowest = min(span.lowest, bottom)
    span.highest = max(span.highest, top)


@rare_helper
def _trim_basepri(engine: int, log: Record) -> None:
    """Unicorn keeps all eight bits. A write to it ends a block, so this comes between any write and any read."""
    basepri = read_register(engine, log, _BASEPRI)
    if basepri & log.unimplemented_priority_bits:
        write_register(engine, log, _BASEPRI, basepri & ~log.unimplemented_priority_bits)


@rare_helper
def _has_changed(engine: int, log: Record, slot: Record) -> bool:
    read_memory(engine, slot.fingerprint_start, log.code.ctypes.data, slot.fingerprint_size)
    return bool(checksum(log.code[: slot.fingerprint_size]) != slot.checksum)


def _on_translation(engine: int, translation: Record, _previous: int, log: Record) -> None:
    """Unicorn translates code again once it has been overwritten. It may then be another block of the same size.

    Even the same bytes may now be a part of another function.
    """
    address = translation.address
    size = translation.size
    slot = slot_of(log.table, address, size)
    if slot.key == 0:
        return
    has_run_since_learning = log.learned_at != log.instructions_left
    if (slot.may_change and has_run_since_learning) or _has_changed(engine, log, slot):
        pause(engine, log, Pause.NEW_BLOCK, address, size)


def _on_invalid_instruction(engine: int, log: Record) -> bool:
    """Unicorn takes YIELD for one. Return whether to go on."""
    has_yielded = read_register(engine, log, _PC) == log.after_yield
    log.after_yield = NOWHERE
    return bool(has_yielded)


def _on_exception(engine: int, number: int, log: Record) -> None:
    pause(engine, log, Pause.EXCEPTION, read_register(engine, log, _PC), number)


def _on_operands(engine: int, address: int, size: int, log: Record) -> None:
    site = slot_of(log.table, address, OPERAND_SITE)
    if not site.first_register:  # other code has taken its place
        return
    first = read_register(engine, log, site.first_register)
    second = read_register(engine, log, site.second_register)
    _add_event(log, address, first, EventKind.OPERAND)
    _add_event(log, address, second, EventKind.OPERAND)
    if second == 0 and site.divides and log.traps_division:
        trap(engine, log, Trap.DIVISION_BY_ZERO.value, address, address, size)


def _on_access(engine: int, access: int, address: int, size: int, _value: int, log: Record) -> None:
    _record_access(engine, access, address, size, log)


def _on_watched_access(engine: int, access: int, address: int, size: int, value: int, log: Record) -> None:
    """It runs before the write, so memory still has the old value. Reading a device could change it."""
    event = log.events[log.event_count]
    _record_access(engine, access, address, size, log)
    if address >= _SYSTEM_SPACE_START or _is_in_peripheral(log, address):
        event.size = 0
        return

    written_bits = _ALL_BITS
    if log.has_bit_band and _BIT_BAND_START <= address < _BIT_BAND_END:
        bit = (address >> 2) & 7
        written_bits = 1 << bit
        value = (value & 1) << bit
        address = SRAM_START + (address - _BIT_BAND_START) // 32
        size = 1
    address = _unaliased(log, address)
    event.value = address
    event.size = size

    if access == UC_MEM_WRITE and read_memory(engine, address, log.overwritten.ctypes.data, size) == 0:
        event.on_stack = read_register(engine, log, _SP) - LONGEST_PUSH <= address < log.stack_top
        changed_bits = (log.overwritten[0] ^ value) & written_bits
        bits_beyond_size = 64 - 8 * size
        if changed_bits << bits_beyond_size == 0:
            event.kind = EventKind.SILENT_WRITE.value


@helper
def _record_access(engine: int, access: int, address: int, size: int, log: Record) -> None:
    pc = read_register(engine, log, _PC)
    kind = EventKind.WRITE if access == UC_MEM_WRITE else EventKind.READ
    _add_event(log, pc, address, kind)
    if log.has_conditions:
        _leave_it_block(engine, log)
    is_unaligned = address & (size - 1) != 0
    if is_unaligned or log.checks_accesses:
        check_access(engine, log, pc, access, address, size)


@helper
def _add_event(log: Record, pc: int, value: int, kind: EventKind) -> None:
    event = log.events[log.event_count]
    event.pc = pc
    event.value = value
    event.kind = kind.value
    log.event_count += np.uint64(1)


@helper
def _leave_it_block(engine: int, log: Record) -> None:
    """Before a memory hook Unicorn stores the IT state, and never clears it again (unicorn#2309)."""
    epsr = read_register(engine, log, _EPSR)
    write_register(engine, log, _EPSR, epsr & ~IT_BITS)


@helper
def _is_in_peripheral(log: Record, address: int) -> bool:
    found = False
    for number in range(log.peripheral_count):
        span = log.peripherals[number]
        found |= span.lowest <= address <= span.highest
    return found


@helper
def _unaliased(log: Record, address: int) -> int:
    for number in range(log.alias_count):
        alias = log.aliases[number]
        if alias.start <= address < alias.end:
            return int(address - alias.start + alias.original)
    return address
