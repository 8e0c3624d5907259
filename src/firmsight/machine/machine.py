"""Runs firmware on Unicorn, from reset or from a call."""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress

from unicorn import UcError, arm_const

from firmsight.boards.board import Board
from firmsight.firmware.decode import it_state_after
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow
from firmsight.firmware.origins import NO_IMAGE, origin_in
from firmsight.firmware.support import first_unsupported
from firmsight.firmware.symbols import Symbol
from firmsight.machine.call import Call
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.core.fault_reports import fatal_fault, fatal_problem, notices
from firmsight.machine.core.frames import EXC_RETURN
from firmsight.machine.core.semihosting import SEMIHOSTING_BREAKPOINT, Semihosting
from firmsight.machine.core.tt import TargetTests
from firmsight.machine.devices import Devices
from firmsight.machine.memory import RETURN_ADDRESS, Start, map_memory
from firmsight.machine.outcome import Breakpoint, Halt, Limits, Outcome, Stop
from firmsight.machine.recorder import Recorder, origins_that_mean
from firmsight.machine.refusals import Faults, fault_at
from firmsight.machine.rtt import Rtt
from firmsight.machine.scheduler import EventScheduler
from firmsight.machine.stacks import Stacks
from firmsight.machine.traps import Traps
from firmsight.machine.unicorn.engine import (
    EXCEPTION_NUMBER,
    LR,
    PC,
    R0,
    R1,
    S0,
    SP,
    THUMB_STATE,
    XPSR,
    Registers,
    it_state_of,
    new_engine,
    numbered,
    with_it_state,
)
from firmsight.machine.unicorn.log import Pause
from firmsight.option_names import offers, option_in_outcome
from firmsight.trace.chunk import Clock, ExceptionTransition

_ON_PROCESS_STACK = 2  # of CONTROL


class Machine:
    def __init__(
        self,
        firmware: Firmware,
        board: Board,
        clock: Clock,
        output: Callable[[bytes], object],
        watch_writes: bool = False,
        junk: bool = True,
        start: Start = Start.CALL,
    ) -> None:
        self._firmware, self._board = firmware, board
        self._engine = engine = new_engine(board)
        stack = map_memory(engine, firmware, board, junk, start)
        self.recorder = Recorder(engine, firmware, board, clock, watch_writes)
        self.recorder.log["stack_top"] = self._stack_top = stack.top
        self._power_on = engine.context_save()
        self._first_stack_top = stack.top
        self._traps = Traps(engine, self.recorder)
        self.devices = Devices(engine, firmware, board, self.recorder, self._traps, output, start)
        self._rtt = Rtt(engine, firmware, output)
        self.recorder.watch(set(self.devices.stubs))
        self._timeline = EventScheduler(engine, firmware, board, self.recorder, self.devices)
        self._faults = Faults(engine, board, stack, self.devices, self._traps)
        self._target_tests = TargetTests(engine, self.devices.system, self.devices.interrupts.priority)
        self._semihosting = Semihosting(engine, output, self.devices.system.stopwatch.now, round(board.clock_mhz * 1e6))
        self._position, self._context = Registers(engine, "PC XPSR"), Registers(engine, f"{numbered('R', 15)} APSR")
        self._parked: list[int] = []
        self._exits: tuple[int, ...] = ()
        self._calls_wanted: dict[int, int] = {}  # by origin
        self._called: int | None = None  # the origin of the function whose call is under way
        self._awaits_main = False  # after a reset
        self._resets: list[int] = []  # the origin of each request

    @property
    def stacks(self) -> Stacks:
        return self.recorder.stacks

    @property
    def cycles_asleep(self) -> int:
        return self.recorder.cycles_asleep

    def origin_at(self, address: int) -> int:
        return self.recorder.locator.origin_at(address)

    def watch_cycle_counter(self, on_read: Callable[[int], None]) -> None:
        """It is told the time whenever the firmware reads CYCCNT."""
        self.devices.system.stopwatch.on_counter_read = on_read

    @property
    def assumptions(self) -> list[str]:
        files = self._semihosting.refused_files
        return [
            *self.devices.assumptions(),
            *(f"Opening {name!r} failed: emulated code cannot reach the host's files." for name in files[:5]),
        ]

    def notices(self) -> Iterator[tuple[int, str]]:
        """Of the faults and resets that the run went on after: each an origin, and a sentence with "{}" for it."""
        return notices(self.devices.interrupts.faults, self._resets, self._firmware.symbols)

    @property
    def float_result(self) -> bytes:
        """The eight bytes in which a function that has just returned would leave a float or a double."""
        first = S0 if self._firmware.floats_in_fpu_registers else R0
        return struct.pack("<II", self._engine.reg_read(first), self._engine.reg_read(first + 1))

    @property
    def is_in_task(self) -> bool:
        return bool(self._engine.reg_read(arm_const.UC_ARM_REG_CONTROL) & _ON_PROCESS_STACK)

    def stop_at(self, *goals: Breakpoint) -> None:
        """End every run just before any of these instructions, and no others."""
        exits = tuple(goal.address for goal in goals if goal.call is None and not self._may_be_replaced(goal))
        self._engine.ctl_exits_enabled(True)
        self._engine.ctl_set_exits([RETURN_ADDRESS, *exits])
        for address in (*self._exits, *exits):
            self._engine.ctl_remove_cache(address, address + 2)
        self._exits = exits
        self._calls_wanted = {goal.origin: goal.call or 1 for goal in goals}  # each may also run at another address
        self._watch()

    def _may_be_replaced(self, goal: Breakpoint) -> bool:
        """Then its address does not say that it is reached. But only the start of a function surely starts a block."""
        function = self._firmware.symbols.function_at(goal.origin)
        is_entry = function is not None and function.is_function and function.origin == goal.origin
        return is_entry and self.recorder.locator.may_change(goal.origin)

    def write(self, address: int, data: bytes) -> None:
        self._engine.mem_write(address, data)

    def park(self) -> None:
        """Keep the place where the run has stopped. Calls are made from there, and `resume` goes on from there."""
        self._parked = [*self._context.read(), self._engine.reg_read(PC)]
        self._stack_top = self._engine.reg_read(SP)
        self._faults.is_starting = False

    def resume(self, limits: Limits) -> Outcome:
        self._called = None
        self._context.write(*self._parked[:-1])
        return self._run(self._parked[-1], limits)

    def call(self, call: Call, limits: Limits) -> Outcome:
        """Run the call to its end, or until it can go no further. The clock gets all that ran."""
        stack_pointer = self._stack_top - len(call.stack) & ~7
        self._engine.mem_write(stack_pointer, call.stack)
        self._engine.reg_write(SP, stack_pointer)
        self._engine.reg_write(LR, RETURN_ADDRESS | 1)
        for number, word in enumerate(struct.unpack("<4I", call.core_registers.ljust(16, b"\0"))):
            self._engine.reg_write(R0 + number, word)
        for number, word in call.fpu_registers:
            self._engine.reg_write(S0 + number, word)
        self._called = call.function.origin
        self._put_in_place(call.function)
        return self._run(call.function.address, limits)

    def _put_in_place(self, function: Symbol) -> None:
        """Load its overlay, as its caller would have."""
        section = self._firmware.section_of(function.origin)
        if section is None or section not in self._firmware.file_of(function.origin).overlays:
            return
        if self.recorder.locator.origin_at(function.address) != function.origin:
            self._engine.mem_write(section.address, section.data)
            self._engine.ctl_remove_cache(section.address, section.end)

    def _run(self, pc: int, limits: Limits) -> Outcome:
        self._calls_left = self._calls_wanted.copy()
        try:
            pc = self._timeline.begin(pc, limits)
            while True:
                pc = self._run_from(pc, limits)
        except Halt as halt:
            self.recorder.flush()
            self._rtt.drain()
            self.devices.interrupts.raise_what_is_due()
            return self._outcome_of(halt)

    def _outcome_of(self, halt: Halt) -> Outcome:
        result = self._engine.reg_read(R0) if halt.exit_code is None else halt.exit_code
        if taken := fatal_fault(self.devices.interrupts.faults, halt):
            problem = fatal_problem(taken, halt, self._firmware.symbols)
            return Outcome(Stop.FAULT, result, taken.fault.pc, problem, origin=taken.origin)
        origin = self.recorder.origin_of(halt.pc)
        return Outcome(halt.stop, result, halt.pc, halt.problem, halt.is_endless, halt.reached, origin)

    def _run_from(self, pc: int, limits: Limits) -> int:
        """Run until Unicorn stops, and find out why. Return where to go on."""
        head = self.recorder.head
        head.pause = Pause.NONE
        self._faults.refused_fetch = None
        with suppress(UcError):  # what follows tells more than the error's number does
            self._engine.emu_start(pc | 1, RETURN_ADDRESS)
        pause = head.pause
        if pause == Pause.TRAP:
            return self._after_trap(self._traps.rewind())
        if self.devices.system.wants_reset:
            return self._reset()
        pc, status = self._position.read()
        is_thumb = bool(status & THUMB_STATE)
        if pc >= EXC_RETURN and status & EXCEPTION_NUMBER:
            return self._timeline.leave_handler(pc | is_thumb)
        refused = self._faults.refused_fetch
        # The core looks at the Thumb bit once it has fetched, whether or not what it got is code.
        is_bad_target = refused is not None and not self._faults.admit_code(refused)
        if is_bad_target and (is_thumb or not self._faults.can_fetch(pc)):
            return self._fail_to_fetch(pc)
        if not is_thumb:
            problem = f"{{}} jumped to {pc:#010x}, which lacks the Thumb bit. Check its function pointers."
            fault = Fault(Cause.INVSTATE, self.recorder.last_address, problem + self._faults.rom_advice)
            return self._timeline.take_fault(fault, pc)
        if refused is not None:
            return pc
        if pause in (Pause.NONE, Pause.EXCEPTION):
            return self._after_special_instruction(pc, pause)
        return self._before_block(head.pause_address, head.pause_size, pause, limits)

    def _before_block(self, address: int, size: int, pause: int, limits: Limits) -> int:
        special_registers = self.devices.interrupts.special_registers
        if address in special_registers.places:
            special_registers.correct()
        if pause in (Pause.DUE, Pause.FULL):
            return self._timeline.attend(address, is_full=pause == Pause.FULL)
        if pause == Pause.NEW_BLOCK:
            return self._learn(address, size)
        if pause == Pause.WATCHED:
            return self._arrive(self.recorder.block_at(address, size))
        if pause == Pause.STALE:
            self._engine.ctl_remove_cache(address, address + size)
            return address
        if pause == Pause.MAY_TRAP:
            self.recorder.guard(address, size)
            return address
        problem = f"{{}} was still running after {limits.instructions:,} instructions."
        if offers("--max-instructions"):
            limit = option_in_outcome("--max-instructions")
            advice = f"If it is no endless loop, raise {limit}; or give {option_in_outcome('--for')}."
        else:
            advice = f"Check its {option_in_outcome('--arg')}, or end it with {option_in_outcome('--until')}."
        raise Halt(Stop.LIMIT, address, f"{problem} {advice}")

    def _learn(self, address: int, size: int) -> int:
        self._rtt.drain()
        known = len(self.recorder.table)
        block = self.recorder.learn_block(address, size)
        if len(self.recorder.table) > known and self.devices.stubs.keys().isdisjoint(origins_that_mean(block)):
            if unsupported := first_unsupported(block, self._board):
                raise Halt(Stop.FAULT, *unsupported)
            if self.devices.interrupts.special_registers.meet(block):
                self._watch()
            self._target_tests.meet(block)
            self._timeline.meet(block)
            function = self._firmware.symbols.function_at(block.origin)
            if function and function.starts_program:
                self._make_room_for_program()
        return address

    def _make_room_for_program(self) -> None:
        """A further program may have its variables and its stack anywhere in the chip's memory."""
        self._faults.is_starting = True
        self.recorder.log["stack_top"] = max(self.recorder.log["stack_top"], self._engine.reg_read(SP))

    def _fail_to_fetch(self, pc: int) -> int:
        block = self.recorder.running_block
        if block and block.last.operation in ("bxns", "blxns"):
            problem = "{} went into the Non-secure state, and TrustZone is not modelled. Time each side by itself."
            raise Halt(Stop.FAULT, self.recorder.last_address, problem)
        return self._timeline.take_fault(self._faults.fetch_fault(pc, self.recorder.last_address or pc), pc)

    def _after_trap(self, fault: Fault) -> int:
        fault = self.devices.system.fpu.failed_saving(fault) or fault
        if not self.devices.interrupts.ignores(fault):
            return self._timeline.take_fault(fault, fault.pc)
        size = 4 if self._engine.mem_read(fault.pc + 1, 1)[0] >= 0xE8 else 2
        status = self._engine.reg_read(XPSR)
        it_state = it_state_after(bytes(self._engine.mem_read(fault.pc, size)), it_state_of(status))
        self._engine.reg_write(XPSR, with_it_state(status, it_state))
        return fault.pc + size

    def _reset(self) -> int:
        """RAM keeps what it holds. A call of main goes on with the main that the start-up code comes to."""
        self.recorder.flush()
        self._rtt.drain()
        self.devices.system.wants_reset = False
        vectors = self._firmware.vectors
        asker = self.recorder.last_address
        main = self._firmware.symbols.get("main")
        if vectors is None or self._called not in (None, vectors.reset, main and main.origin):
            raise Halt(Stop.FAULT, asker, "{} asked for a reset of the chip, so the call never returns.")
        history = self.devices.interrupts.faults
        if history.unresolved in history.reset_after:
            raise Halt(Stop.FAULT, asker)
        self._resets.append(self.recorder.origin_of(asker))
        self._engine.context_restore(self._power_on)
        self.devices.reset()
        self._engine.reg_write(SP, self._first_stack_top)
        self._engine.reg_write(LR, RETURN_ADDRESS | 1)
        self._faults.is_starting = True
        self._awaits_main = self._called not in (None, vectors.reset)
        self._watch()
        self.recorder.switch(ExceptionTransition(None, 0, None, vectors.reset, None, asker, is_reset=True))
        return self._timeline.restart(vectors.reset)

    def _watch(self) -> None:
        awaited = [self._called] if self._awaits_main and self._called is not None else []
        corrected = (origin_in(NO_IMAGE, each) for each in self.devices.interrupts.special_registers.places)
        self.recorder.watch({*self._calls_wanted, *self.devices.stubs, *awaited, *corrected})

    def _arrive(self, block: Block) -> int:
        address = block.address
        if self._awaits_main and block.origin == self._called:
            self._engine.reg_write(LR, RETURN_ADDRESS | 1)
            self._faults.is_starting = self._awaits_main = False
            self._watch()
        for origin in origins_that_mean(block):
            if origin in self._calls_left and not self._loops_back_to(block):
                self._calls_left[origin] -= 1
                if self._calls_left[origin] == 0:
                    raise Halt(Stop.UNTIL, address)
        for origin in origins_that_mean(block):
            if origin in self.devices.stubs:
                return self._skip(block, self.devices.stubs[origin])
        if address in self.recorder.stack_movers:
            self.recorder.stacks.move_main()
        self.recorder.head.passing = address
        return address

    def _skip(self, entry: Block, result: int) -> int:
        self.recorder.record_stub(entry)
        self._engine.reg_write(R0, result)
        link = self._engine.reg_read(LR)
        is_handler = link >= EXC_RETURN and self.devices.system.nvic.active
        return self._timeline.leave_handler(link) if is_handler else int(link & ~1)

    def _loops_back_to(self, entry: Block) -> bool:
        block = self.recorder.running_block
        function = self._firmware.symbols.function_at(entry.origin)
        if not (block and function and function.origin == entry.origin and block.last.flow is Flow.JUMP):
            return False
        return self._firmware.symbols.function_at(block.origin) == function

    def _after_special_instruction(self, pc: int, pause: int) -> int:
        block = self.recorder.running_block
        has_ended = block and pc == block.end and self.recorder.head.block_count
        operation = block.last.operation if block and has_ended else ""
        if operation == "svc":
            return self._timeline.call_supervisor(self.recorder.last_address, pc)
        if operation in ("wfi", "wfe") and (pc not in self._exits or self._timeline.can_wake()):
            return self._timeline.wait(operation, self.recorder.last_address, pc)
        if pause == Pause.NONE and (pc == RETURN_ADDRESS or pc in self._exits):
            raise Halt(Stop.RETURNED if pc == RETURN_ADDRESS else Stop.UNTIL, pc)
        if block is None or not block.address <= pc < block.end:
            return self._fail_to_fetch(pc)
        instruction = block.instructions[block.addresses.index(pc)] if pc in block.addresses else block.last
        if instruction.text == SEMIHOSTING_BREAKPOINT:
            self._serve_semihosting(pc)
            return block.end
        fault = fault_at(instruction, pc, self.recorder.head.pause_size if pause == Pause.EXCEPTION else None)
        if instruction.operation == "bkpt":  # a probe would halt the core here
            raise self._fault(pc, fault.problem)
        self.recorder.abandon_block_at(pc)
        return self._timeline.take_fault(fault, pc)

    def _serve_semihosting(self, pc: int) -> None:
        self._rtt.drain()
        request = self._engine.reg_read(R0), self._engine.reg_read(R1)
        try:
            if self._semihosting.is_abort(*request):
                raise self._fault(pc, "the program called abort, as a failed assert does, and ended in {}.")
            if (exit_code := self._semihosting.exit_code(*request)) is not None:
                raise Halt(Stop.EXITED, pc, exit_code=exit_code)
            self._engine.reg_write(R0, self._semihosting.serve(*request) & 0xFFFF_FFFF)
        except UcError as error:
            raise self._fault(pc, "{} passed a wild pointer in a semihosting request.") from error

    def _fault(self, pc: int, problem: str) -> Halt:
        self.recorder.abandon_block_at(pc)
        return Halt(Stop.FAULT, pc, problem)
