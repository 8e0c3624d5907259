"""The native hooks that record a run. Hooks in Python would make it twenty times slower.

They never call back into Python: when they need it, they say why in the log and stop the emulator.
"""

import ctypes
from functools import cache

import numba
import numpy as np
from numba import types
from unicorn import (
    UC_HOOK_BLOCK,
    UC_HOOK_CODE,
    UC_HOOK_EDGE_GENERATED,
    UC_HOOK_INSN_INVALID,
    UC_HOOK_INTR,
    UC_HOOK_MEM_READ,
    UC_HOOK_MEM_WRITE,
    UC_MEM_WRITE,
    Uc,
    arm_const,
)
from unicorn.unicorn_py3.unicorn import uclib

from firmsight.machine.memory import CLEAR_EXCLUSIVE, LONGEST_PUSH, SRAM_ALIAS, SYSTEM_SPACE
from firmsight.machine.unicorn.engine import IT_BITS
from firmsight.machine.unicorn.hook_calls import pause, read_memory, read_register, write_register
from firmsight.machine.unicorn.hook_checks import check_access, check_instruction, may_trap, spring
from firmsight.machine.unicorn.log import CHUNK_BLOCKS, CHUNK_EVENTS, LOG, OPERAND_SITE, Pause, Trap, checksum, slot_of
from firmsight.native import Record, Records, callback, helper, rare_helper, record
from firmsight.trace.chunk import EventKind

_PC = arm_const.UC_ARM_REG_PC
_SP = arm_const.UC_ARM_REG_SP
_EPSR = arm_const.UC_ARM_REG_EPSR
_CONTROL = arm_const.UC_ARM_REG_CONTROL
_BASEPRI = arm_const.UC_ARM_REG_BASEPRI
_DEVICES_START = SYSTEM_SPACE.start
_BIT_BAND_START = SRAM_ALIAS.start
_BIT_BAND_END = SRAM_ALIAS.stop
_SRAM_START = 0x2000_0000
_TRANSLATION = record([("address", "i8"), ("instructions", "i2"), ("size", "i2")])  # Unicorn's uc_tb


@helper
def _add_event(log: Record, pc: int, value: int, kind: EventKind) -> None:
    event = log.events[log.event_count]
    event.pc, event.value, event.kind = pc, value, kind.value
    log.event_count += np.uint64(1)


@rare_helper
def _trim_basepri(engine: int, log: Record) -> None:
    """Unicorn keeps all eight bits. A write to it ends a block, so this comes between any write and any read."""
    basepri = read_register(engine, log, _BASEPRI)
    if basepri & log.unimplemented_priority_bits:
        log.scratch[0] = basepri & ~log.unimplemented_priority_bits
        write_register(engine, _BASEPRI, log.scratch.ctypes.data)


@helper
def _note_special(engine: int, log: Record, slot: Record, end: int) -> None:
    log.passing = -1
    log.has_event |= slot.sends_event
    if slot.yields:
        log.after_yield = end
    if slot.reads_basepri:
        _trim_basepri(engine, log)
    if slot.may_unmask and log.is_interrupt_waiting:
        log.cycles_left = 0
    if slot.stack_depth:
        top = np.int64(read_register(engine, log, _SP))
        bottom = top - slot.stack_depth
        if not (log.stacks[0].lowest <= bottom and top <= log.stacks[0].highest):
            span = log.stacks[read_register(engine, log, _CONTROL) >> 1 & 1]
            span.lowest, span.highest = min(span.lowest, bottom), max(span.highest, top)


@rare_helper
def _has_changed(engine: int, log: Record, slot: Record) -> bool:
    read_memory(engine, slot.witness, log.code.ctypes.data, slot.witness_size)
    return bool(checksum(log.code[: slot.witness_size]) != slot.checksum)


def _on_block(engine: int, address: int, size: int, log: Record) -> None:
    slot = slot_of(log.table, address, size)
    if slot.key == 0:
        if address != CLEAR_EXCLUSIVE:
            pause(engine, log, Pause.DUE if log.cycles_left <= 0 else Pause.NEW_BLOCK, address, size)
    elif log.cycles_left <= 0:
        pause(engine, log, Pause.DUE, address, size)
    elif log.block_count == CHUNK_BLOCKS or log.event_count >= CHUNK_EVENTS:
        pause(engine, log, Pause.FULL, address, size)
    elif log.instructions_left < slot.instructions:
        pause(engine, log, Pause.LIMIT, address, size)
    elif log.checks_blocks and slot.is_checked and _has_changed(engine, log, slot):
        pause(engine, log, Pause.STALE, address, size)
    elif slot.is_watched and log.passing != address:
        pause(engine, log, Pause.WATCHED, address, size)
    elif log.checks_blocks and (slot.uses_fpu or log.is_mpu_on) and may_trap(engine, log, slot, address, size):
        pause(engine, log, Pause.MAY_TRAP, address, size)
    else:
        if slot.is_special:
            _note_special(engine, log, slot, address + size)
        log.cycles_left -= log.costs[np.uint32(slot.number)]
        log.instructions_left -= slot.instructions
        log.has_conditions = slot.has_conditions
        log.blocks[log.block_count] = slot.number
        log.first_events[log.block_count] = log.event_count
        log.block_count += np.uint64(1)


def _on_translation(engine: int, translation: Record, _previous: int, log: Record) -> None:
    """Unicorn translates code again once it has been overwritten. It may then be another block of the same size.

    Even the same bytes may now be a part of another function.
    """
    address = translation.address
    size = translation.size
    slot = slot_of(log.table, address, size)
    if slot.key == 0:
        return
    if (slot.may_change and log.learned_at != log.instructions_left) or _has_changed(engine, log, slot):
        pause(engine, log, Pause.NEW_BLOCK, address, size)


def _on_invalid_instruction(engine: int, log: Record) -> bool:
    """Unicorn takes YIELD for one. Return whether to go on."""
    has_yielded = read_register(engine, log, _PC) == log.after_yield
    log.after_yield = -1
    return bool(has_yielded)


def _on_exception(engine: int, number: int, log: Record) -> None:
    pause(engine, log, Pause.EXCEPTION, read_register(engine, log, _PC), number)


def _on_operands(engine: int, address: int, size: int, log: Record) -> None:
    site = slot_of(log.table, address, OPERAND_SITE)
    if not site.first_register:  # other code has taken its place
        return
    second = read_register(engine, log, site.second_register)
    _add_event(log, address, read_register(engine, log, site.first_register), EventKind.OPERAND)
    _add_event(log, address, second, EventKind.OPERAND)
    if second == 0 and site.divides and log.traps_division:
        spring(engine, log, Trap.DIVISION_BY_ZERO.value, address, address, size)


@helper
def _leave_it_block(engine: int, log: Record) -> None:
    """Before a memory hook Unicorn stores the IT state, and never clears it again (unicorn#2309)."""
    log.scratch[0] = read_register(engine, log, _EPSR) & ~IT_BITS
    write_register(engine, _EPSR, log.scratch.ctypes.data)


@helper
def _record_access(engine: int, access: int, address: int, size: int, log: Record) -> None:
    pc = read_register(engine, log, _PC)
    _add_event(log, pc, address, EventKind.WRITE if access == UC_MEM_WRITE else EventKind.READ)
    if log.has_conditions:
        _leave_it_block(engine, log)
    if address & size - 1 or log.checks_accesses:
        check_access(engine, log, pc, access, address, size)


def _on_access(engine: int, access: int, address: int, size: int, _value: int, log: Record) -> None:
    _record_access(engine, access, address, size, log)


@helper
def _is_among_devices(log: Record, address: int) -> bool:
    found = False
    for number in range(log.device_count):
        found |= log.devices[number].lowest <= address <= log.devices[number].highest
    return found


@helper
def _unaliased(log: Record, address: int) -> int:
    for number in range(log.alias_count):
        alias = log.aliases[number]
        if alias.start <= address < alias.end:
            return int(address - alias.start + alias.original)
    return address


def _on_watched_access(engine: int, access: int, address: int, size: int, value: int, log: Record) -> None:
    """It runs before the write, so memory still has the old value. Reading a device could change it."""
    event = log.events[log.event_count]
    _record_access(engine, access, address, size, log)
    if address >= _DEVICES_START or _is_among_devices(log, address):
        event.size = 0
        return
    written_bits = -1
    if log.has_bit_band and _BIT_BAND_START <= address < _BIT_BAND_END:
        bit = address >> 2 & 7
        written_bits = 1 << bit
        value = (value & 1) << bit
        address = _SRAM_START + (address - _BIT_BAND_START) // 32
        size = 1
    address = _unaliased(log, address)
    event.value = address
    event.size = size
    if access == UC_MEM_WRITE and read_memory(engine, address, log.overwritten.ctypes.data, size) == 0:
        event.on_stack = read_register(engine, log, _SP) - LONGEST_PUSH <= address < log.stack_top
        changed_bits = (log.overwritten[0] ^ value) & written_bits
        if changed_bits << 64 - 8 * size == 0:
            event.kind = EventKind.SILENT_WRITE.value


_LOG_POINTER = numba.from_dtype(LOG)  # Numba passes a record by its address
CODE_HOOK = types.void(types.voidptr, types.int64, types.uint32, _LOG_POINTER)
MEMORY_HOOK = types.void(types.voidptr, types.int32, types.int64, types.int32, types.int64, _LOG_POINTER)
_TRANSLATION_HOOK = types.void(types.voidptr, numba.from_dtype(_TRANSLATION), types.voidptr, _LOG_POINTER)
_INVALID_INSTRUCTION_HOOK = types.boolean(types.voidptr, _LOG_POINTER)
_EXCEPTION_HOOK = types.void(types.voidptr, types.uint32, _LOG_POINTER)
_compiled = cache(callback)  # when first needed, since most runs need only some


def hook_blocks_and_accesses(engine: Uc, log: Records, watch_writes: bool) -> None:
    hooks = (
        (UC_HOOK_BLOCK, _on_block, CODE_HOOK),
        (UC_HOOK_EDGE_GENERATED, _on_translation, _TRANSLATION_HOOK),
        (UC_HOOK_INSN_INVALID, _on_invalid_instruction, _INVALID_INSTRUCTION_HOOK),
        (UC_HOOK_INTR, _on_exception, _EXCEPTION_HOOK),
        (UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, _on_watched_access if watch_writes else _on_access, MEMORY_HOOK),
    )
    for kinds, function, signature in hooks:
        add_native_hook(engine, kinds, _compiled(function, signature).address, log.ctypes.data)


def hook_operands(engine: Uc, log: Records, address: int) -> None:
    function = _compiled(_on_operands, CODE_HOOK).address
    add_native_hook(engine, UC_HOOK_CODE, function, log.ctypes.data, (address, address))


def hook_guard(engine: Uc, log: Records, start: int, end: int) -> None:
    """Before each instruction there, check that it may run."""
    function = _compiled(check_instruction, CODE_HOOK).address
    add_native_hook(engine, UC_HOOK_CODE, function, log.ctypes.data, (start, end - 1))


def add_native_hook(engine: Uc, kinds: int, function: int, data: int, span: tuple[int, int] = (1, 0)) -> None:
    """Hook `span`, both ends included. A span that ends before it starts means every address."""
    handle = ctypes.c_size_t()
    pointers = ctypes.c_void_p(function), ctypes.c_void_p(data)
    status = uclib.uc_hook_add(engine._uch, ctypes.byref(handle), kinds, *pointers, *map(ctypes.c_uint64, span))
    assert status == 0, f"Unicorn refused a hook with error {status}"
