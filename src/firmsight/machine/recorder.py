"""Turns what the hooks log into Trace chunks for the clock."""

import numpy as np
from unicorn import Uc, arm_const

from firmsight.boards.cores import Architecture, Core
from firmsight.errors import FirmsightError
from firmsight.firmware.decode import decode_block
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Kind
from firmsight.machine import hooks
from firmsight.native import Records
from firmsight.trace.chunk import Clock, Trace

MAX_BLOCKS = hooks.TABLE_SLOTS // 4
_LONG_MULTIPLIES = (Kind.LONG_MULTIPLY, Kind.LONG_ACCUMULATE)


class Recorder:
    def __init__(self, engine: Uc, core: Core, clock: Clock, watch_writes: bool) -> None:
        self.table: list[Block] = []
        self._engine = engine
        self._clock = clock
        self._storage = np.zeros(1, hooks.LOG)
        self.log = self._storage[0]
        self._arrays = self.log["blocks"], self.log["first_events"], self.log["events"]
        self._beginnings: dict[tuple[int, int], int | None] = {}
        self._timed_by_operands = (Kind.DIVIDE, *(_LONG_MULTIPLIES if core.multiplies_by_halves else ()))
        self.log["all_must_align"] = core.architecture is Architecture.V6_M
        hooks.hook_blocks_and_accesses(engine, self._storage, watch_writes)

    @property
    def running_block(self) -> Block | None:
        count = int(self.log["block_count"])
        return self.table[self.log["blocks"][count - 1]] if count else None

    @property
    def events(self) -> Records:
        """Those that the clock has not had yet."""
        events: Records = self.log["events"][: self.log["event_count"]]
        return events

    def learn_block(self, address: int, size: int) -> Block:
        """Decode a block that is about to run for the first time, from memory as it now is."""
        if len(self.table) >= MAX_BLOCKS:
            raise FirmsightError(f"the run reached {MAX_BLOCKS:,} different blocks of code, which is the limit.")
        status = self._engine.reg_read(arm_const.UC_ARM_REG_EPSR)
        it_state = status >> 8 & 0xFC | status >> 25 & 0x03
        block = decode_block(bytes(self._engine.mem_read(address, size)), address, it_state)
        slot = hooks.slot_of(self.log["table"], address, size)
        slot["key"] = hooks.key_of(address, size)
        slot["number"] = len(self.table)
        slot["instructions"] = len(block.instructions)
        slot["has_conditions"] = bool(it_state) or any(each.kind is Kind.IF_THEN for each in block.instructions)
        self.table.append(block)
        self._watch_operands(block)
        return block

    def flush(self) -> None:
        blocks, events = int(self.log["block_count"]), int(self.log["event_count"])
        self.log["block_count"] = self.log["event_count"] = 0
        if blocks:
            self._clock.advance(self._trace(blocks, events))

    def cycles_at(self, pc: int) -> int:
        """What the clock says as the running block issues the instruction at `pc`."""
        blocks, first_events, events = self._arrays
        finished, event_count = int(self.log["block_count"]) - 1, int(self.log["event_count"])
        running, first_event = int(blocks[finished]), int(first_events[finished])
        if finished:
            self._clock.advance(self._trace(finished, first_event))
            event_count -= first_event
            events[:event_count] = events[first_event : first_event + event_count]
            blocks[0] = running
            self.log["block_count"], self.log["event_count"] = 1, event_count
        unfinished = np.array([self._beginning(running, pc + 1)], np.int32)
        return self._clock.now(Trace(self.table, unfinished, np.zeros_like(unfinished), events[:event_count]))

    def abandon_block_at(self, pc: int) -> None:
        """Forget the part of the running block that a fault at `pc` kept from running."""
        block, last = self.running_block, int(self.log["block_count"]) - 1
        if block and block.address <= pc < block.end:
            beginning = self._beginning(int(self.log["blocks"][last]), pc)
            if beginning is None:
                self.log["block_count"], self.log["event_count"] = last, self.log["first_events"][last]
            else:
                self.log["blocks"][last] = beginning

    def _beginning(self, number: int, pc: int) -> int | None:
        """The number of a block that holds the instructions of block `number` below `pc`."""
        if (number, pc) not in self._beginnings:
            beginning = self.table[number].before(pc)
            self._beginnings[number, pc] = len(self.table) if beginning else None
            self.table.extend([beginning] if beginning else [])
        return self._beginnings[number, pc]

    def _trace(self, block_count: int, event_count: int) -> Trace:
        blocks, first_events, events = self._arrays
        return Trace(self.table, blocks[:block_count], first_events[:block_count], events[:event_count])

    def _watch_operands(self, block: Block) -> None:
        for address, instruction in zip(block.addresses, block.instructions, strict=True):
            if instruction.kind not in self._timed_by_operands:
                continue
            site = hooks.slot_of(self.log["table"], address, hooks.OPERAND_SITE)
            if not site["key"]:
                site["key"] = hooks.key_of(address, hooks.OPERAND_SITE)
                sources = [getattr(arm_const, f"UC_ARM_REG_R{each.number}") for each in instruction.registers[-2:]]
                site["first_register"], site["second_register"] = sources
                hooks.hook_operands(self._engine, self._storage, address)
                self._engine.ctl_remove_cache(block.address, block.end)  # it was translated without the hook
