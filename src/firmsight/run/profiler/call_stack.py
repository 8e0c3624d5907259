"""Follows calls and returns through a trace, with a stack for each task and handler, and gives each its cycles."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow
from firmsight.firmware.roles import is_task_wrapper
from firmsight.firmware.symbols import Symbol, Symbols
from firmsight.firmware.vectors import exception_name
from firmsight.native import Record, with_room
from firmsight.run.profiler import call_frames
from firmsight.run.profiler.call_tree import CallNode, call_nodes
from firmsight.run.profiler.costs import FunctionCost, HandlerCost, TaskCost, UnfinishedHandler
from firmsight.trace.chunk import ExceptionTransition, Trace

UNNAMED = "(unnamed code)"
_NO_FRAMES = np.zeros(0, call_frames.FRAME)


@dataclass(eq=False)
class _Context:
    """A task, the code before any task, or one run of a handler."""

    handler: tuple[int, int] | None = None  # the exception, and the number of its function
    entry: int | None = None  # the number of the function that it began at the start of
    below: "_Context | None" = None  # what the handler interrupted
    stack_span: tuple[int, int] | None = None
    # While it is interrupted:
    frames: NDArray[np.void] = field(default_factory=lambda: _NO_FRAMES)
    now: float = 0
    last_block: int = call_frames.NO_BLOCK
    pc: int = 0

    def widen(self, span: tuple[int, int] | None) -> None:
        if span:
            lowest, highest = self.stack_span or span
            self.stack_span = min(lowest, span[0]), max(highest, span[1])


class CallStack:
    def __init__(self, symbols: Symbols) -> None:
        self.origin_at: Callable[[int], int] = int  # of what is at an address now; a machine knows better
        self._symbols = symbols
        self._has_further_program = False
        self._numbers: dict[Symbol | None, int] = {}
        self._starts: dict[int, tuple[int, bool]] = {}  # a function's number, and whether the origin is its entry
        self._table: list[Block] = []
        self._blocks = np.zeros(0, call_frames.BLOCK)
        self._functions = np.zeros(len(symbols.functions) + 1, call_frames.FUNCTION)
        self._stacks = np.zeros(1, call_frames.STACK)
        self._stack, self._frames = self._stacks[0], self._stacks["frames"][0]
        self._running: _Context | None = None
        self._first: _Context | None = None
        self._interrupted: dict[int | None, _Context] = {}  # by stack pointer
        self._ended: list[_Context] = []  # tasks
        self._handlers: dict[tuple[int, int], tuple[float, ...]] = {}  # calls, cycles, least and greatest
        self._has_restarted = False
        self._elsewhere = 0.0  # the cycles of all but the running context

    @property
    def cycles(self) -> float:
        return self._elsewhere + float(self._stack["now"])

    @property
    def instructions(self) -> int:
        return int(self._stack["instructions"])

    def add(self, trace: Trace, cycles: NDArray[np.float32]) -> None:
        for block in trace.table[len(self._table) :]:
            self._blocks = with_room(self._blocks, len(trace.table))
            self._describe(block, self._blocks[len(self._table)])
            self._table.append(block)
        if self._running is None:
            self._begin(trace.table[trace.blocks[0]].origin)
        if self._has_further_program:
            self._follow_programs(trace, cycles)
        else:
            call_frames.follow(self._stacks, self._blocks, self._functions, trace.blocks, cycles)

    def switch(self, switch: ExceptionTransition) -> None:
        if self._running is None:
            self._begin(self.origin_at(switch.interrupted_at))
        assert self._running
        if switch.is_reset:
            self._restart(self.origin_at(switch.address))
            return
        below = self._running if switch.leaving_cycles is None else self._running.below
        if switch.leaving_cycles is None:
            self._suspend(switch.stack_pointer, switch.interrupted_at, switch.task_stack)
        else:
            self._end_handler(switch.leaving_cycles)
            if below:
                below.widen(switch.task_stack)
        earlier = None if switch.number else self._interrupted.pop(switch.stack_pointer, None)
        if earlier and (earlier.pc == switch.address or not self._start(self.origin_at(switch.address))[1]):
            self._resume(earlier)
        else:  # a handler, or a task that is new, if only on the stack of one that is gone
            self._ended += [earlier] if earlier else []
            self._begin(self.origin_at(switch.address), switch.number, switch.entering_cycles)
            self._running.below = below if switch.number else None

    def chains(self) -> list[list[str]]:
        """The calls in progress, innermost first: the running code's with those it interrupted, then other tasks'."""
        names, nest = self._names(), self._nest()
        running = np.concatenate([each.frames for each in reversed(nest)])
        stacks = [running, *(each.frames for each in self._interrupted.values() if each not in nest)]
        return [[names[number] for number in frames["function"][::-1].tolist()] for frames in stacks]

    def lasting_calls(self) -> list[str]:
        """Those in progress that have taken most of the time of their task or handler, outermost first."""
        names, longest = self._names(), max(self._nest(), key=lambda each: each.now)
        return [names[each["function"]] for each in longest.frames if each["entered_at"] < longest.now / 2]

    def close(self, has_returned: bool, task_stack: tuple[int, int] | None = None) -> None:
        """End the run. Only then are the costs complete."""
        if self._running is None:
            return
        self._suspend(None, 0, task_stack)
        self._ended += self._interrupted.values()
        for context in self._ended:
            self._resume(context)
            call_frames.end(self._stacks, self._functions, 0.0, has_returned and context is self._interrupted[None])
            self._elsewhere, self._stack["now"] = self.cycles, 0

    def functions(self) -> list[FunctionCost]:
        """Every function that ran, those with most cycles of their own first."""
        costs = []
        for name, row in zip(self._names(), self._functions, strict=False):
            totals, whole = (int(row["calls"]), round(row["cycles"]), round(row["self_cycles"])), row["whole_calls"]
            if whole:
                mean = round(float(row["whole_cycles"] / whole), 1)
                costs.append(FunctionCost(name, *totals, round(row["least"]), mean, round(row["greatest"])))
            elif row["calls"]:
                costs.append(FunctionCost(name, *totals))
        return sorted(costs, key=lambda cost: (-cost.self_cycles, cost.name))

    def handlers(self) -> list[HandlerCost]:
        names, costs = self._names(), []
        for (number, function), (calls, cycles, least, greatest) in self._handlers.items():
            each = round(least), round(cycles / calls, 1), round(greatest)
            costs.append(HandlerCost(exception_name(number), names[function], int(calls), round(cycles), *each))
        return sorted(costs, key=lambda cost: -cost.cycles)

    def unfinished_handlers(self) -> list[UnfinishedHandler]:
        names = self._names()
        return [
            UnfinishedHandler(exception_name(each.handler[0]), names[each.handler[1]], round(each.now))
            for each in self._interrupted.values()
            if each.handler
        ]

    def tasks(self) -> list[TaskCost]:
        """Those with the same outermost function are one. A program with one thread on the main stack has none."""
        names, cycles, stacks = self._names(), Counter[str](), Counter[str]()
        for context in (each for each in self._ended if not each.handler):
            outermost = [names[number] for number in context.frames["function"][:3].tolist()]
            # The count may have begun inside a task, at a function that it calls again and again.
            if context.entry is not None and (
                context is not self._first or self._functions[context.entry]["calls"] == 1
            ):
                outermost.insert(0, names[context.entry])
            name = next((each for each in outermost if not is_task_wrapper(each)), outermost[0])
            lowest, highest = context.stack_span or (0, -1)
            cycles[name] += round(context.now)
            stacks[name] = max(stacks.get(name, -1), highest - lowest)
        costs = [
            TaskCost(name, spent, stacks[name] if stacks[name] >= 0 else None) for name, spent in cycles.most_common()
        ]
        has_one_thread = len(costs) == 1 or self._has_restarted
        return [] if has_one_thread and all(each.peak_stack_bytes is None for each in costs) else costs

    def nodes(self) -> list[CallNode]:
        entries = (symbol.origin if symbol else None for symbol in self._numbers)
        return call_nodes(self._stack["tree"], list(zip(self._names(), entries, strict=True)))

    def block_runs(self) -> dict[Block, int]:
        return {block: runs for block, runs in zip(self._table, self._blocks["runs"].tolist(), strict=False) if runs}

    def _nest(self) -> list[_Context]:
        """The running context, then each that it has interrupted."""
        frames, now = self._frames[: self._stack["height"]], float(self._stack["now"])
        nest = [_Context(below=self._running and self._running.below, frames=frames, now=now)]
        while nest[-1].below:
            nest.append(nest[-1].below)
        return nest

    def _names(self) -> list[str]:
        return [symbol.label if symbol else UNNAMED for symbol in self._numbers]

    def _follow_programs(self, trace: Trace, cycles: NDArray[np.float32]) -> None:
        done = 0
        for place in np.flatnonzero(self._blocks["starts_program"][trace.blocks]).tolist():
            self._follow(trace.blocks[done:place], cycles[done:place])
            self._enter_program(trace.table[trace.blocks[place]])
            done = place
        self._follow(trace.blocks[done:], cycles[done:])

    def _follow(self, blocks: NDArray[np.int32], cycles: NDArray[np.float32]) -> None:
        if len(blocks):
            call_frames.follow(self._stacks, self._blocks, self._functions, blocks, cycles)

    def _enter_program(self, first: Block) -> None:
        """A bootloader's calls and tasks end where it starts the next program, which never returns to them."""
        innermost = self._frames[self._stack["height"] - 1]["function"]
        if innermost != self._start(first.origin)[0]:  # else it is a loop, or the count begins here
            self._restart(first.origin)

    def _begin(self, origin: int, exception: int | None = None, cycles: float = 0) -> None:
        number, is_entry = self._start(origin)
        self._running = _Context((exception, number) if exception else None, number if is_entry else None)
        self._first = self._first or self._running
        call_frames.begin(self._stacks, self._functions, number, is_entry, float(cycles))

    def _restart(self, origin: int) -> None:
        self._suspend(None, 0, None)
        self._ended += self._interrupted.values()
        self._interrupted.clear()
        self._begin(origin)
        self._frames[0]["is_whole"] = False  # start-up code never returns
        self._has_restarted = True

    def _suspend(self, stack_pointer: int | None, pc: int, task_stack: tuple[int, int] | None) -> None:
        context = self._running
        assert context
        context.now, context.last_block, height = call_frames.suspend(self._stacks, self._functions)
        context.frames = np.frombuffer(self._frames[:height].tobytes(), call_frames.FRAME)  # copy() is slow on records
        context.pc = pc
        context.widen(task_stack)
        self._elsewhere += context.now
        if stack_pointer in self._interrupted:
            self._ended.append(self._interrupted[stack_pointer])
        self._interrupted[stack_pointer] = context

    def _resume(self, context: _Context) -> None:
        call_frames.resume(self._stacks, self._functions, context.frames, context.now, context.last_block)
        self._running, self._elsewhere = context, self._elsewhere - context.now

    def _end_handler(self, leaving_cycles: int) -> None:
        cycles = call_frames.end(self._stacks, self._functions, float(leaving_cycles), True)
        self._elsewhere += cycles
        if self._running and self._running.handler:
            calls, total, least, greatest = self._handlers.get(self._running.handler, (0, 0, cycles, cycles))
            least, greatest = min(least, cycles), max(greatest, cycles)
            self._handlers[self._running.handler] = calls + 1, total + cycles, least, greatest

    def _start(self, origin: int) -> tuple[int, bool]:
        if origin not in self._starts:
            function = self._symbols.function_at(origin)
            is_entry = function is not None and function.origin == origin
            self._starts[origin] = self._numbers.setdefault(function, len(self._numbers)), is_entry
            self._functions = with_room(self._functions, len(self._numbers))
        return self._starts[origin]

    def _describe(self, block: Block, row: Record) -> None:
        row["address"], row["end"], row["instructions"] = block.address, block.end, len(block.instructions)
        row["last_origin"] = block.addresses[-1] + block.shift
        row["function"], row["is_entry"] = self._start(block.origin)
        if row["is_entry"] and (function := self._symbols.function_at(block.origin)) and function.starts_program:
            row["starts_program"] = self._has_further_program = True
        row["flow"], row["is_conditional"] = block.last.flow, block.last.is_conditional
        row["may_leave"] = block.last.flow in (Flow.CALL, Flow.RETURN, Flow.INDIRECT)
