"""The compiled part of the call stack: follows calls and returns through blocks."""

import numpy as np

from firmsight.firmware.instructions.isa import Flow
from firmsight.native import Record, Records, compiled, helper, record
from firmsight.run.profiler.call_tree import ROOT, TREE, node_for

NO_BLOCK = -1
_MOST_FRAMES = 1 << 21  # more than the stack can hold return addresses for
_TAIL_CALL = -1  # in place of a return address
_CALL = Flow.CALL.value
_RETURN = Flow.RETURN.value
_INDIRECT = Flow.INDIRECT.value

BLOCK = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("last_origin", "i8"),
        ("runs", "i8"),
        ("function", "i4"),
        ("instructions", "i4"),
        ("flow", "i1"),
        ("is_conditional", "?"),
        ("is_entry", "?"),
        ("may_leave", "?"),
        ("starts_program", "?"),
    ]
)
FUNCTION = record(
    [
        ("calls", "i8"),
        ("depth", "i8"),
        ("cycles", "f8"),
        ("self_cycles", "f8"),
        ("whole_calls", "i8"),  # that were seen from start to end; the next three are of these
        ("whole_cycles", "f8"),
        ("least", "f8"),
        ("greatest", "f8"),
        ("node", "i8"),  # in the tree, of its outermost call that is under way
    ]
)
FRAME = record(
    [
        ("function", "i8"),
        ("return_address", "i8"),
        ("entered_at", "f8"),  # by the clock of its task or handler, which stands still while that is interrupted
        ("is_whole", "?"),
        ("node", "i8"),
    ]
)
STACK = record(
    [
        ("now", "f8"),
        ("instructions", "i8"),
        ("last_block", "i8"),
        ("height", "i8"),
        ("frames", FRAME, (_MOST_FRAMES,)),
        ("tree", TREE),
    ]
)


@compiled
def follow(stacks: Records, blocks: Records, functions: Records, executed: Records, cycles: Records) -> None:
    stack = stacks[0]
    is_first = stack.last_block == NO_BLOCK
    previous = blocks[executed[0] if is_first else stack.last_block]
    # Since the last transfer. Summed here, they stay in registers.
    spent = 0.0
    instructions = 0
    for place in range(len(executed)):
        block = blocks[np.uint32(executed[place])]
        may_transfer = block.function != previous.function or previous.may_leave
        if may_transfer and (place or not is_first):
            _charge(stack, functions[previous.function], spent, instructions)
            spent = 0.0
            instructions = 0
            _transfer(stack, functions, previous, block)
        spent += cycles[place]
        instructions += block.instructions
        block.runs += 1
        previous = block
    _charge(stack, functions[previous.function], spent, instructions)
    stack.last_block = executed[-1]


@compiled
def begin(stacks: Records, functions: Records, number: int, is_entry: bool, cycles: float) -> None:
    """Start the run, a task or a handler in this function, and charge it what it cost to get there."""
    stack = stacks[0]
    stack.now = 0
    stack.height = 0
    stack.last_block = NO_BLOCK
    functions[number].calls += 1
    _push(stack, functions, number, 0, ROOT, 0)
    stack.frames[0].is_whole = is_entry
    _charge(stack, functions[number], cycles, 0)


@compiled
def end(stacks: Records, functions: Records, cycles: float, has_returned: bool) -> float:
    """Charge the way out, take every call off the stack, and return the time."""
    stack = stacks[0]
    while stack.height:
        if stack.height == 1:
            _charge(stack, functions[stack.frames[0].function], cycles, 0)
        stack.frames[stack.height - 1].is_whole &= has_returned
        _pop(stack, functions)
    return float(stack.now)


@compiled
def suspend(stacks: Records, functions: Records) -> tuple[float, int, int]:
    """Return the time, the last block and the height, with which `resume` goes on."""
    stack = stacks[0]
    for height in range(stack.height):
        functions[stack.frames[height].function].depth -= 1
    return stack.now, stack.last_block, stack.height


@compiled
def resume(stacks: Records, functions: Records, frames: Records, now: float, last_block: int) -> None:
    stack = stacks[0]
    stack.now = now
    stack.last_block = last_block
    stack.height = len(frames)
    for height in range(len(frames)):
        stack.frames[height] = frames[height]
        function = functions[frames[height].function]
        function.depth += 1
        function.node = frames[height].node


@helper
def _charge(stack: Record, function: Record, cycles: float, instructions: int) -> None:
    stack.now += cycles
    stack.instructions += instructions
    function.self_cycles += cycles
    stack.tree.nodes[function.node].cycles += cycles
    stack.tree.nodes[function.node].instructions += instructions


@helper
def _transfer(stack: Record, functions: Records, source: Record, block: Record) -> None:
    function = functions[block.function]
    is_elsewhere = block.function != source.function
    if source.is_conditional and block.address == source.end and not is_elsewhere:
        return
    if source.flow == _CALL:
        is_new_call = block.is_entry or is_elsewhere  # else it is a subroutine within the function
        if is_new_call:
            function.calls += 1
        _push(stack, functions, block.function, source.end, functions[source.function].node, source.last_origin)
        stack.frames[stack.height - 1].is_whole = is_new_call
        return
    if source.flow in (_RETURN, _INDIRECT) and not block.is_entry and _returns(stack, functions, source, block):
        return
    if not is_elsewhere:
        return
    if source.flow == _RETURN and not block.is_entry and function.depth:  # longjmp
        while stack.frames[stack.height - 1].function != block.function:
            _pop(stack, functions)
        return
    if source.flow == _RETURN and not block.is_entry and _latest_call(stack) == 0:  # to before the count
        while stack.height:
            _pop(stack, functions)
        function.calls += 1
        _push(stack, functions, block.function, 0, ROOT, 0)
        stack.frames[0].is_whole = False
        return
    # A tail call. Its caller stays on the stack, as in the source. Each function is there once, however long the chain.
    if block.is_entry or not function.depth:
        function.calls += 1
    if not function.depth:
        _push(stack, functions, block.function, _TAIL_CALL, functions[source.function].node, source.last_origin)


@helper
def _latest_call(stack: Record) -> int:
    """The height of the innermost frame that is no tail call."""
    height = stack.height - 1
    while stack.frames[height].return_address == _TAIL_CALL:
        height -= 1
    return int(height)


@helper
def _returns(stack: Record, functions: Records, source: Record, block: Record) -> bool:
    """If `block` is where the latest call returns to, take that call and its tail calls off the stack."""
    height = _latest_call(stack)
    # libgcc calls subroutines within a function that return straight to that function's caller.
    if stack.frames[height].return_address != block.address and height and source.flow == _RETURN:
        height -= 1
    if stack.frames[height].return_address != block.address or height == 0:
        return False
    while stack.height > height:
        _pop(stack, functions)
    return True


@helper
def _push(stack: Record, functions: Records, number: int, return_address: int, parent: int, site: int) -> None:
    if stack.height == _MOST_FRAMES:
        return
    frame = stack.frames[stack.height]
    frame.function = number
    frame.return_address = return_address
    frame.entered_at = stack.now
    frame.is_whole = True
    function = functions[number]
    node = node_for(stack.tree, functions, parent, number, site)
    stack.tree.nodes[node].calls += 1
    if not function.depth:
        function.node = node
    frame.node = function.node
    stack.height += 1
    function.depth += 1


@helper
def _pop(stack: Record, functions: Records) -> None:
    stack.height -= 1
    frame = stack.frames[stack.height]
    function = functions[frame.function]
    cycles = stack.now - frame.entered_at
    function.depth -= 1
    if function.depth == 0:
        function.cycles += cycles
    if frame.is_whole:
        if not function.whole_calls or cycles < function.least:
            function.least = cycles
        function.greatest = max(function.greatest, cycles)
        function.whole_calls += 1
        function.whole_cycles += cycles
