"""Lets time pass: runs up to the next interrupt, skips sleep, and ends a run that has nothing more to show."""

from math import ceil, inf

from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block
from firmsight.firmware.roles import is_error_handler, may_be_main_loop
from firmsight.firmware.vectors import exception_name
from firmsight.machine.core.fault import Fault
from firmsight.machine.devices import Devices
from firmsight.machine.endless import WORK_OF_AN_ACCESS, WORK_OF_AN_EXCEPTION, MainLoopDetector, PollingWatch, spins
from firmsight.machine.outcome import Halt, Limits, Reached, Stop
from firmsight.machine.recorder import Recorder

_MOST_EMPTY_WAKES = 1000
_MOST_FRUITLESS_RESETS = 100
_BLOCKS_OF_AN_ERROR_HANDLER, _PATIENCE_IF_LOST = 200, 0.25  # one that blinks for ever is not waited for long
_ENDLESS = "{} is an endless loop. To time a part, --call it or stop at --until."
_WAITING = "{} is an endless loop: it waits for a change that nothing will make."
_AWAITING = "{} loops until an interrupt comes, and none is due."
_ASLEEP = "{} waits for an interrupt, and none is due."


class EventScheduler:
    """Each method returns where the run goes on, or raises Halt."""

    def __init__(self, engine: Uc, firmware: Firmware, board: Board, recorder: Recorder, devices: Devices) -> None:
        self._symbols, self._recorder, self._devices = firmware.symbols, recorder, devices
        self._interrupts, self._hertz = devices.interrupts, board.clock_mhz * 1e6
        self._polling = PollingWatch(engine)
        self._has_waited = False
        self._error_met_at = -inf  # in blocks met
        self._blocks_met = self._empty_wakes = self._time_reads = 0
        self._fruitless_resets = 0  # since new code last ran

    def begin(self, pc: int, limits: Limits) -> int:
        self._limits, self._novelty = limits, MainLoopDetector(blocks=-1)
        self._end = self._recorder.now + (limits.cycles or inf)
        self._recorder.head.instructions_left = min(limits.instructions, 1 << 62)
        self._polling.forget()
        self._recorder.pause_at(min(self._end, self._devices.system.next_due()))
        return pc

    def attend(self, pc: int, is_full: bool = False) -> int:
        """Bring the time up to date, and take any interrupt that is due."""
        if is_full:
            self._look_for_dead_loop(pc)
        else:
            self._polling.forget()
        self._recorder.flush()
        self._check_limits(pc)
        return self._go_on(self._interrupts.attend(pc))

    def meet(self, block: Block) -> None:
        """The block is about to run for the first time."""
        self._blocks_met, self._empty_wakes = self._blocks_met + 1, 0
        self._fruitless_resets = 0
        function = self._symbols.function_at(block.origin)
        if function and function.origin == block.origin and is_error_handler(function.label):
            self._error_met_at = self._blocks_met
        if spins(block):
            self._recorder.flush()
            self._interrupts.raise_what_is_due()
            is_lost = is_error_handler(self._symbols.label_at(block.origin)) or self._devices.system.nvic.active
            if is_lost or self._interrupts.next_wake(despite_primask=False) == inf:
                raise self._dead_loop(block.address, _ENDLESS)
            self._has_waited = True

    def call_supervisor(self, pc: int, return_address: int) -> int:
        self._recorder.flush()
        return self._go_on(self._interrupts.call_supervisor(pc, return_address))

    def take_fault(self, fault: Fault, return_address: int) -> int:
        self._recorder.flush()
        self._polling.forget()
        self._devices.note_fault()
        self._interrupts.raise_what_is_due()
        return self._go_on(self._interrupts.take(fault, return_address))

    def restart(self, pc: int) -> int:
        """The chip has been reset, as the instruction before asked."""
        self._fruitless_resets += 1
        if self._fruitless_resets > _MOST_FRUITLESS_RESETS:
            problem = "the firmware keeps resetting the chip, last in {}, and gets no further."
            raise Halt(Stop.FAULT, self._recorder.last_address, problem, is_endless=True)
        return self.attend(pc)

    def leave_handler(self, code: int) -> int:
        self._recorder.flush()
        self._check_limits(pc := self._recorder.last_address)
        if self._interrupts.sleeps_on_exit(code):
            self._sleep(pc, self._interrupts.next_wake(despite_primask=True, after_return=True))
        return self._go_on(self._interrupts.leave(code))

    def can_wake(self) -> bool:
        return self._interrupts.next_wake(despite_primask=True) < inf

    def wait(self, operation: str, pc: int, next_pc: int) -> int:
        head = self._recorder.head
        if operation == "wfe" and head.has_event:
            head.has_event = False
            return next_pc
        self._recorder.flush()
        self._interrupts.raise_what_is_due()
        wake = self._interrupts.next_wake(despite_primask=operation == "wfi", by_event=operation == "wfe")
        self._empty_wakes += wake == inf
        # A peripheral that is polled between two WFEs may send the event, so WFE goes on for a while.
        if wake < inf or operation == "wfi" or self._empty_wakes > _MOST_EMPTY_WAKES:
            self._sleep(pc, wake)
        return self.attend(next_pc)

    def _sleep(self, pc: int, wake: float) -> None:
        if wake == inf:
            raise self._dead_loop(pc, _ASLEEP, is_asleep=True)
        self._recorder.sleep(max(ceil(min(wake, self._end)) - self._recorder.now, 0))
        self._has_waited = True
        if wake > self._end:
            raise Halt(Stop.UNTIL, pc, reached=Reached.SPAN)

    def _go_on(self, pc: int) -> int:
        self._recorder.pause_at(min(self._end, self._devices.system.next_due()))
        return pc

    def _check_limits(self, pc: int) -> None:
        now, devices = self._recorder.now, self._devices
        if now >= self._end:
            raise Halt(Stop.UNTIL, pc, reached=Reached.SPAN)
        is_in_fault = self._interrupts.faults.unresolved is not None
        may_never_end = is_in_fault or self._has_waited or self._interrupts.has_tasks or devices.peripherals.accesses
        if self._end < inf or not may_never_end:
            return
        work = WORK_OF_AN_ACCESS * (devices.peripherals.accesses + devices.system.stopwatch.reads)
        work += WORK_OF_AN_EXCEPTION * self._interrupts.count - self._recorder.instructions_left
        quiet = self._novelty.quiet_for(self._blocks_met, now / self._hertz, work)
        if is_in_fault and quiet >= _PATIENCE_IF_LOST and not self._interrupts.faults.may_be_resolved:
            raise Halt(Stop.LIMIT, pc)
        may_be_lost = self._blocks_met - self._error_met_at < _BLOCKS_OF_AN_ERROR_HANDLER
        if quiet >= (_PATIENCE_IF_LOST if may_be_lost else self._limits.patience) and self._limits.ends_in_main_loop:
            raise Halt(Stop.UNTIL, pc, reached=Reached.MAIN_LOOP)
        if quiet >= self._limits.patience:
            problem = "the run has long reached no new code, and was stopped in {}. To let it go on, give --for."
            raise Halt(Stop.LIMIT, pc, problem)

    def _look_for_dead_loop(self, pc: int) -> None:
        reads = self._devices.system.stopwatch.reads + self._devices.peripherals.ticks
        block, events = self._recorder.running_block, self._recorder.events
        if reads != self._time_reads or self._interrupts.next_wake(despite_primask=False) < inf:
            self._time_reads = reads
            self._polling.forget()
        elif block and spins(block):
            raise self._dead_loop(block.address, _ENDLESS)
        elif self._polling.is_stuck(events, self._devices.are_used):
            raise self._dead_loop(pc, _WAITING if len(events) else _ENDLESS)

    def _dead_loop(self, pc: int, problem: str, is_asleep: bool = False) -> Halt:
        name, active = self._symbols.label_at(self._recorder.origin_of(pc)), self._devices.system.nvic.active
        if is_error_handler(name):
            serving = f", serving {exception_name(active[-1])}" if active else ""  # many may share a default handler
            return Halt(Stop.FAULT, pc, f"the run ended in the error handler {{}}{serving}.", is_endless=True)
        if self._interrupts.awaits_an_irq() and not (active and problem == _ENDLESS):
            return Halt(Stop.IDLE, pc, _ASLEEP if is_asleep else _AWAITING, is_endless=True)
        if active:
            problem = f"the handler of {exception_name(active[-1])} never returns: {problem}"
            return Halt(Stop.FAULT, pc, problem, is_endless=True)
        if self._devices.are_used and may_be_main_loop(name) and not self._interrupts.are_masked and not is_asleep:
            return Halt(Stop.IDLE, pc, "{} is an endless loop in which nothing more can happen.", is_endless=True)
        return Halt(Stop.IDLE if is_asleep else Stop.LIMIT, pc, problem, is_endless=True)
