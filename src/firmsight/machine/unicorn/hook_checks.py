"""The native checks for faults that Unicorn knows nothing of. traps.py undoes what ran after one was found."""

from unicorn import UC_MEM_WRITE, arm_const

from firmsight.machine.unicorn.hook_calls import encoding_at, pause, read_memory, read_register, save_context
from firmsight.machine.unicorn.log import EXECUTE, READ, UNPRIVILEGED, WRITE, Pause, Trap
from firmsight.native import Record, helper, rare_helper

_IPSR = arm_const.UC_ARM_REG_IPSR
_CONTROL = arm_const.UC_ARM_REG_CONTROL
_FAULTMASK = arm_const.UC_ARM_REG_FAULTMASK
_NMI, _HARD_FAULT = 2, 3


@rare_helper
def spring(engine: int, log: Record, trap: int, pc: int, address: int, size: int) -> None:
    if log.pause == Pause.NONE:
        save_context(engine, log.snapshot)
        log.trap = trap
        log.trap_pc = pc
        log.checks_accesses = True
        log.cycles_left = 0
    pause(engine, log, Pause.TRAP, address, size)


@helper
def _keep_for_undo(engine: int, log: Record, address: int, size: int) -> None:
    entry = log.undo[log.undo_count]
    entry.address = address
    entry.size = size
    if log.undo_count + 1 < len(log.undo) and read_memory(engine, address, entry.content.ctypes.data, size) == 0:
        log.undo_count += 1


@helper
def _is_privileged(engine: int, log: Record) -> bool:
    return read_register(engine, log, _CONTROL) & 1 == 0 or read_register(engine, log, _IPSR) != 0


@helper
def _rights_at(log: Record, address: int) -> int:
    low = 0
    high = log.mpu_span_count
    while high - low > 1:
        middle = (low + high) // 2
        if log.mpu_spans[middle].start <= address:
            low = middle
        else:
            high = middle
    return int(log.mpu_spans[low].rights)


@helper
def _is_unprivileged_access(engine: int, log: Record, pc: int) -> bool:
    """LDRT, STRT and their narrow forms."""
    if not log.has_unprivileged_accesses:
        return False
    encoding = encoding_at(engine, log, pc)
    return encoding & 0x0F00_FE80 == 0x0E00_F800 and encoding & 0xF != 0xF


@rare_helper
def _mpu_allows(engine: int, log: Record, pc: int, address: int, size: int, right: int) -> bool:
    rights = _rights_at(log, address) & _rights_at(log, address + size - 1)
    if rights & right << UNPRIVILEGED:
        return True
    is_as_unprivileged = right != EXECUTE and _is_unprivileged_access(engine, log, pc)
    if rights & right and not is_as_unprivileged and _is_privileged(engine, log):
        return True
    if log.is_mpu_on_in_faults:
        return False
    return _NMI <= read_register(engine, log, _IPSR) <= _HARD_FAULT or read_register(engine, log, _FAULTMASK) != 0


@helper
def _may_use_fpu(engine: int, log: Record) -> bool:
    if log.fpu_rights & EXECUTE << UNPRIVILEGED:
        return True
    return log.fpu_rights != 0 and _is_privileged(engine, log)


@rare_helper
def may_trap(engine: int, log: Record, slot: Record, address: int, size: int) -> bool:
    if slot.is_guarded:
        return False
    if slot.uses_fpu and not _may_use_fpu(engine, log):
        return True
    return log.is_mpu_on and not _mpu_allows(engine, log, address, address, size, EXECUTE)


def check_instruction(engine: int, address: int, size: int, log: Record) -> None:
    if log.is_mpu_on and not _mpu_allows(engine, log, address, address, size, EXECUTE):
        spring(engine, log, Trap.PROTECTED_FETCH.value, address, address, size)
    is_for_fpu = encoding_at(engine, log, address) & 0x0E00_EC00 == 0x0A00_EC00
    if is_for_fpu and not _may_use_fpu(engine, log):
        spring(engine, log, Trap.FPU_IS_OFF.value, address, address, size)


@helper
def _needs_alignment(engine: int, log: Record, pc: int) -> bool:
    """LDM, STM, LDRD, STRD, exclusives and FPU transfers fault when unaligned. Unicorn lets them pass."""
    encoding = encoding_at(engine, log, pc)
    return encoding & 0xF000 in (0xB000, 0xC000) or encoding & 0xFA00 == 0xE800


@rare_helper
def check_access(engine: int, log: Record, pc: int, access: int, address: int, size: int) -> None:
    is_write = access == UC_MEM_WRITE
    is_unaligned = address & min(size, 4) - 1 != 0
    if is_unaligned and (log.all_must_align or (size >= 4 and _needs_alignment(engine, log, pc))):
        spring(engine, log, Trap.UNALIGNED.value, pc, address, size)
    elif log.is_mpu_on and not _mpu_allows(engine, log, pc, address, size, WRITE if is_write else READ):
        spring(engine, log, Trap.PROTECTED_WRITE.value if is_write else Trap.PROTECTED_READ.value, pc, address, size)
    if is_write and log.pause == Pause.TRAP:
        _keep_for_undo(engine, log, address, size)
