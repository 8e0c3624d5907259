"""Turns what the hooks log into Trace chunks for the clock, and keeps the time."""

from math import inf

import numpy as np
from unicorn import Uc, arm_const

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.decode import decode_block, it_state_after
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block, Instruction, Name
from firmsight.firmware.isa import Kind
from firmsight.firmware.origins import NO_IMAGE, origin_in
from firmsight.machine.locator import Location, Locator
from firmsight.machine.slice_estimator import SliceEstimator
from firmsight.machine.stacks import Stacks, depth_of, moves_main_stack
from firmsight.machine.unicorn import hooks
from firmsight.machine.unicorn.engine import PC, XPSR, it_state_of
from firmsight.machine.unicorn.log import (
    EXECUTE,
    LOG,
    OPERAND_SITE,
    TABLE_SLOTS,
    UNPRIVILEGED,
    checksum,
    head_of,
    key_of,
    learn_costs,
    slot_of,
)
from firmsight.native import Record, Records
from firmsight.trace.chunk import Clock, ExceptionTransition, Trace

MAX_BLOCKS = TABLE_SLOTS // 4
_LONG_MULTIPLIES = (Kind.LONG_MULTIPLY, Kind.LONG_ACCUMULATE)
_UNPRIVILEGED_ACCESSES = ("ldrt", "ldrbt", "ldrht", "ldrsbt", "ldrsht", "strt", "strbt", "strht")
_RETURN = b"\x70\x47"  # BX LR
_FIRST_STRETCH = 256  # in cycles, after a block whose cost is only a guess


def origins_that_mean(block: Block) -> tuple[int, int]:
    """It may be asked for as the code that it is, or as whatever runs at its address."""
    return block.origin, origin_in(NO_IMAGE, block.address)


def _reads_basepri(instruction: Instruction) -> bool:
    return instruction.operation == "mrs" and instruction.operands[-1] in (Name("basepri"), Name("basepri_max"))


class Recorder:
    def __init__(self, engine: Uc, firmware: Firmware, board: Board, clock: Clock, watch_writes: bool) -> None:
        self.table: list[Block] = []
        self.stack_movers: set[int] = set()  # where blocks start that put the main stack elsewhere; all are watched
        self._watched: set[int] = set()  # origins
        self.cycles_beside = 0  # the clock's: asleep, and entering and leaving exceptions
        self.cycles_asleep = 0
        self.has_exclusive_loads = False
        self._engine, self._clock = engine, clock
        self._storage = np.zeros(1, LOG)
        self.log, self.head = self._storage[0], head_of(self._storage)
        self.locator = Locator(engine, firmware, board, self.log)
        self.stacks = Stacks(self.log["stacks"])
        self._arrays = self.log["blocks"], self.log["first_events"], self.log["events"]
        self._costs, self._flushed_last = self.log["costs"], -1
        self._beginnings: dict[tuple[int, int], int | None] = {}
        self._pace = SliceEstimator()
        self._stubs: dict[Block, int] = {}
        self._numbers: dict[tuple[int, int, bytes], int] = {}  # of blocks, by address, origin and code
        self._codes: dict[Block, tuple[bytes, int]] = {}  # each with the IT state that it starts in
        self._operand_sites: dict[int, Instruction | None] = {}
        self._guarded: set[tuple[int, int]] = set()
        self._timed_by_operands = (Kind.DIVIDE, *(_LONG_MULTIPLIES if board.core.multiplies_by_halves else ()))
        self._mirrored_ram = [
            each for each in board.memories if each.writable and len(board.views_of(board.original_of(each))) > 1
        ]
        self._has_checked_code = False
        self.head.after_yield = -1
        self.head.unimplemented_priority_bits = 0xFF >> (board.priority_bits or 8)
        self.head.has_bit_band = board.bit_band
        aliases = [(each.start, each.end, board.original_of(each).start) for each in board.memories if each.alias_of]
        for number, alias in enumerate(aliases):
            self.log["aliases"][number] = alias
        self.log["alias_count"] = len(aliases)
        hooks.hook_blocks_and_accesses(engine, self._storage, watch_writes)

    @property
    def now(self) -> int:
        """As of the latest flush."""
        return self._clock.cycles + self.cycles_beside

    @property
    def instructions_left(self) -> int:
        return int(self.head.instructions_left)

    @property
    def running_block(self) -> Block | None:
        """Or the one that ran last."""
        count = self.head.block_count
        number = self._arrays[0][count - 1] if count else self._flushed_last
        return self.table[number] if number >= 0 else None

    @property
    def last_address(self) -> int:
        block = self.running_block
        return block.addresses[-1] if block else 0

    @property
    def events(self) -> Records:
        """Those that the clock has not had yet."""
        events: Records = self._arrays[2][: self.head.event_count]
        return events

    @property
    def is_in_unprivileged_access(self) -> bool:
        """Whether the instruction that is under way is LDRT, STRT or one of their kind."""
        block = self.running_block
        if not (self.head.has_unprivileged_accesses and block):
            return False
        instructions = dict(zip(block.addresses, block.instructions, strict=True))
        running = instructions.get(self._engine.reg_read(PC))
        return running is not None and running.operation in _UNPRIVILEGED_ACCESSES

    def learn_block(self, address: int, size: int) -> Block:
        """Decode a block from memory as it now is. It is about to run for the first time, or in place of another."""
        code = bytes(self._engine.mem_read(address, size))
        before = self.running_block
        location = self.locator.locate(address, code, before.origin if before else 0)
        identity = (address, location.origin, code)
        if identity not in self._numbers:
            self._numbers[identity] = self._add_block(*identity)
        number = self._numbers[identity]
        block = self.table[number]
        slot = slot_of(self.log["table"], address, size)
        slot["key"] = key_of(address, size)
        slot["number"] = number
        self.head.learned_at = self.head.instructions_left
        self._watch_for_change(block, location, slot)
        self._describe(block, slot)
        self._watch_operands(block)
        return block

    def block_at(self, address: int, size: int) -> Block:
        """One that has been learned."""
        return self.table[int(slot_of(self.log["table"], address, size)["number"])]

    def origin_of(self, pc: int) -> int:
        """Of an instruction that has just run, or is about to."""
        block = self.running_block
        if block and block.address <= pc < block.end:
            return pc + block.shift
        return self.locator.origin_at(pc)

    def guard(self, address: int, size: int) -> None:
        """From now on, check before each instruction of this block that it may run."""
        slot_of(self.log["table"], address, size)["is_guarded"] = True
        self._guarded.add((address, address + size))
        hooks.hook_guard(self._engine, self._storage, address, address + size)
        self._engine.ctl_remove_cache(address, address + size)

    def protect(self, is_on: bool, in_faults: bool) -> None:
        """Have the hooks enforce the MPU's spans, or not."""
        self.head.is_mpu_on = self.head.checks_accesses = is_on
        self.head.is_mpu_on_in_faults = in_faults
        self._choose_checks()

    def allow_fpu(self, rights: int) -> None:
        self.head.fpu_rights = rights
        self._choose_checks()

    def it_state_at(self, pc: int) -> int:
        """In the running block."""
        block = self.running_block
        assert block
        code, it_state = self._codes[block]
        return it_state_after(code[: pc - block.address], it_state)

    def watch(self, origins: set[int]) -> None:
        """Pause before each block that starts at one of these."""
        changed = self._watched ^ origins
        self._watched = origins
        for block in self._codes if changed else ():
            if changed.isdisjoint(origins_that_mean(block)) or block.address in self.stack_movers:
                continue
            size = block.end - block.address
            if self.block_at(block.address, size) is block:
                slot = slot_of(self.log["table"], block.address, size)
                slot["is_special"] = True
                slot["is_watched"] = not origins.isdisjoint(origins_that_mean(block))

    def pause_at(self, time: float) -> None:
        """Or a little before it, to run the rest separately. The recorder must be flushed."""
        self.head.cycles_left = self._pace.stretch(self._clock.cycles, self.head.cycles_left, time - self.now)

    def pause_soon(self) -> None:
        """When the running block ends."""
        self.head.cycles_left = 0

    def flush(self) -> None:
        blocks, events = self.head.block_count, self.head.event_count
        self.head.block_count = self.head.event_count = 0
        if blocks:
            self._advance(blocks, events)

    def switch(self, switch: ExceptionTransition) -> None:
        self.cycles_beside += (switch.leaving_cycles or 0) + switch.entering_cycles
        self._clock.switch(switch)

    def sleep(self, cycles: int) -> None:
        self.cycles_beside += cycles
        self.cycles_asleep += cycles

    def record_stub(self, entry: Block) -> None:
        """Let the trace show a function that returns at once."""
        if entry not in self._stubs:
            self._stubs[entry] = len(self.table)
            self.table.append(decode_block(_RETURN, entry.address, shift=entry.shift))
        count = self.head.block_count
        self._arrays[0][count], self._arrays[1][count] = self._stubs[entry], self.head.event_count
        self.head.block_count += 1
        self.head.instructions_left -= 1

    def cycles_at(self, pc: int) -> int:
        """The time as the running block issues the instruction at `pc`."""
        blocks, first_events, events = self._arrays
        finished, event_count = self.head.block_count - 1, self.head.event_count
        running, first_event = int(blocks[finished]), int(first_events[finished])
        if finished:
            self._advance(finished, first_event)
            event_count -= first_event
            events[:event_count] = events[first_event : first_event + event_count]
            blocks[0] = running
            self.head.block_count, self.head.event_count = 1, event_count
        unfinished = np.array([self._beginning(running, pc + 1)], np.int32)
        beginning = Trace(self.table, unfinished, np.zeros_like(unfinished), events[:event_count])
        return self._clock.now(beginning) + self.cycles_beside

    def abandon_block_at(self, pc: int) -> None:
        """Forget the part of the running block that a fault at `pc` kept from running."""
        block, last = self.running_block, self.head.block_count - 1
        if not (block and last >= 0 and block.address <= pc < block.end):
            return
        blocks, first_events, _ = self._arrays
        first_event = int(first_events[last])
        self.head.event_count = first_event + int(np.count_nonzero(self.events["pc"][first_event:] < pc))
        self.head.instructions_left += sum(address >= pc for address in block.addresses)
        beginning = self._beginning(int(blocks[last]), pc)
        if beginning is None:
            self.head.block_count = last
        else:
            blocks[last] = beginning

    def _choose_checks(self) -> None:
        is_fpu_on_for_all = self.head.fpu_rights & EXECUTE << UNPRIVILEGED
        self.head.checks_blocks = self.head.is_mpu_on or not is_fpu_on_for_all or self._has_checked_code

    def _add_block(self, address: int, origin: int, code: bytes) -> int:
        if len(self.table) >= MAX_BLOCKS:
            raise FirmsightError(f"the run reached {MAX_BLOCKS:,} different blocks of code, which is the limit.")
        it_state = it_state_of(self._engine.reg_read(XPSR))
        block = decode_block(code, address, it_state, origin - address)
        self._codes[block] = code, it_state
        self._costs[len(self.table)] = 2 * len(block.addresses) + 4
        if self.head.cycles_left < inf:  # that was a guess
            self.head.cycles_left = min(self.head.cycles_left, _FIRST_STRETCH)
        self.table.append(block)
        return len(self.table) - 1

    def _watch_for_change(self, block: Block, location: Location, slot: Record) -> None:
        witness = location.witness
        slot["witness"] = witness.start
        slot["witness_size"] = len(witness)
        slot["checksum"] = checksum(np.frombuffer(self._engine.mem_read(witness.start, len(witness)), np.uint8))
        slot["may_change"] = location.may_change
        # A loader may write through an alias, or write only the words that differ.
        slot["is_checked"] = location.has_twin or any(each.holds(block.address) for each in self._mirrored_ram)
        if slot["is_checked"]:
            self._has_checked_code = True
            self._choose_checks()

    def _describe(self, block: Block, slot: Record) -> None:
        """Tell the hooks what they need to know of it."""
        operations = {each.operation for each in block.instructions}
        self.has_exclusive_loads |= any(each.startswith(("ldrex", "ldaex")) for each in operations)
        self.head.has_unprivileged_accesses |= not operations.isdisjoint(_UNPRIVILEGED_ACCESSES)
        if is_mover := moves_main_stack(block):
            self.stack_movers.add(block.address)
        starts_in_it_block = self._codes[block][1] != 0
        slot["instructions"] = len(block.addresses)
        slot["has_conditions"] = starts_in_it_block or any(each.kind is Kind.IF_THEN for each in block.instructions)
        slot["uses_fpu"] = any(each.startswith("v") for each in operations)
        slot["is_guarded"] = (block.address, block.end) in self._guarded
        specials = {
            "stack_depth": 0 if is_mover else depth_of(block),
            "is_watched": is_mover or not self._watched.isdisjoint(origins_that_mean(block)),
            "may_unmask": not operations.isdisjoint(("cpsie", "msr")),
            "sends_event": "sev" in operations,
            "yields": block.last.operation == "yield",
            "reads_basepri": "mrs" in operations and any(map(_reads_basepri, block.instructions)),
        }
        for name, value in (*specials.items(), ("is_special", any(specials.values()))):
            slot[name] = value

    def _beginning(self, number: int, pc: int) -> int | None:
        """The number of a block that holds the instructions of block `number` below `pc`."""
        if (number, pc) not in self._beginnings:
            beginning = self.table[number].before(pc)
            self._beginnings[number, pc] = len(self.table) if beginning else None
            self.table.extend([beginning] if beginning else [])
        return self._beginnings[number, pc]

    def _advance(self, block_count: int, event_count: int) -> None:
        blocks, first_events, events = self._arrays
        trace = Trace(self.table, blocks[:block_count], first_events[:block_count], events[:event_count])
        if self.stacks.task_frame:
            self.stacks.note_saving(trace.events)
        self._flushed_last = int(blocks[block_count - 1])
        if (cycles := self._clock.advance(trace)) is not None:
            learn_costs(self._costs, trace.blocks, cycles)

    def _watch_operands(self, block: Block) -> None:
        for address, instruction in zip(block.addresses, block.instructions, strict=True):
            timed = instruction if instruction.kind in self._timed_by_operands else None
            if self._operand_sites.get(address) == timed:
                continue
            if address in self._operand_sites:
                self._doubt_blocks_at(address, but=block)
            else:
                hooks.hook_operands(self._engine, self._storage, address)
                self._engine.ctl_remove_cache(block.address, block.end)  # it was translated without the hook
            self._operand_sites[address] = timed
            site = slot_of(self.log["table"], address, OPERAND_SITE)
            site["key"] = key_of(address, OPERAND_SITE)
            site["first_register"] = 0
            if timed:
                sources = [getattr(arm_const, f"UC_ARM_REG_R{each.number}") for each in timed.registers[-2:]]
                site["first_register"], site["second_register"] = sources
                site["divides"] = timed.kind is Kind.DIVIDE

    def _doubt_blocks_at(self, address: int, but: Block) -> None:
        """Code there has been replaced. If the old code comes back, it must be learned again."""
        for block in self._codes:
            if block.address <= address < block.end and (block.address, block.end) != (but.address, but.end):
                slot_of(self.log["table"], block.address, block.end - block.address)["checksum"] = 0
