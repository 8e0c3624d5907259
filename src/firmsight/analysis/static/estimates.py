"""Predicts the cycles of a program's blocks and loops without running it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean

from firmsight.analysis.garbage_collection import collection_paused
from firmsight.analysis.profile.listing import Listing, listed
from firmsight.analysis.static.attributions import share_out
from firmsight.analysis.static.contexts import Contexts
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.dwarf import SourceLine, describe, source_lines
from firmsight.firmware.elf import Firmware
from firmsight.firmware.flow import FlowGraph, flow_graph
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow
from firmsight.firmware.loops import loops_of
from firmsight.firmware.support import first_unsupported
from firmsight.option_names import option
from firmsight.run.options import TargetOptions
from firmsight.run.target import choose_board
from firmsight.timing.model import BlockSequence, IntervalTimer, SequenceTimer
from firmsight.timing.selection import (
    Model,
    model_for_runs,
    sequence_timer,
    unknown_instruction_warnings,
)
from firmsight.toolchain.build import Paths, load_program

CONTEXT_BLOCKS = 20
MOST_EXPLAINED = 20_000  # instructions
_ITERATIONS = 2  # a loop of an odd number of slots is a cycle longer on every other trip
_ASSUMPTION = "Caches hit, the branch predictor is warm, and each path counts the same."


@dataclass(frozen=True)
class InstructionShare:
    address: int
    text: str
    cycles: float


@dataclass(frozen=True)
class BlockEstimate:
    address: int
    function: str
    file: str | None
    line: int | None
    instructions: int
    contexts: int
    cycles: float
    min_cycles: float
    max_cycles: float
    # When explained, these add up to `cycles`:
    attributions: tuple[InstructionShare, ...] | None = None
    context_cycles: float | None = None
    # From a model that has a 90% interval:
    low_cycles: float | None = None
    high_cycles: float | None = None


@dataclass(frozen=True)
class LoopEstimate:
    address: int
    function: str
    file: str | None
    line: int | None
    depth: int
    blocks: int
    has_calls: bool
    cycles_per_iteration: float
    min_cycles: float
    max_cycles: float


@dataclass(frozen=True)
class Estimates:
    """The fields are those of the JSON report, which docs/reference.md describes."""

    program: str
    board: str
    model: str
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    blocks: tuple[BlockEstimate, ...]
    loops: tuple[LoopEstimate, ...]
    checked_against: str | None = None


@collection_paused()
def estimate(
    program: Paths,
    target: TargetOptions,
    model: Model | None,
    function: str | None,
    explain: bool,
    is_listed: bool = False,
) -> tuple[Estimates, Listing]:
    loaded = load_program(program, load_board(target.board), target.cc, target.cflags, runs=False)
    firmware = loaded.firmware
    board, choice = choose_board(firmware, loaded.core, target)
    model = model_for_runs(model, board)
    timer = sequence_timer(model, board)
    only = firmware.symbols.function_from(firmware.symbols.require_function(function)) if function else None
    graphs = {each.origin: flow_graph(firmware, each) for each in (*firmware.symbols.functions, *filter(None, [only]))}
    chosen = [graphs[only.origin]] if only else list(graphs.values())
    blocks = [block for graph in chosen for block in graph.blocks.values()]
    if not blocks:
        raise FirmsightError(f"{firmware.name} has no functions. If it is stripped, keep its symbols.")
    for block in blocks:
        if unsupported := first_unsupported(block, board):
            address, problem = unsupported
            raise FirmsightError(problem.replace("{}", describe(firmware, address + block.shift), 1))
    _refuse_code_in_data_memory(firmware, board, blocks)
    if explain and (size := sum(len(block.instructions) for block in blocks)) > MOST_EXPLAINED:
        raise FirmsightError(
            f"that is {size:,} instructions, and at most {MOST_EXPLAINED:,} can be explained. "
            f"Choose with {option('--function')}."
        )
    contexts = Contexts(graphs.values())
    lines = source_lines(firmware, (at for block in blocks for at in (block.origin, block.origins[-1])))
    estimates = Estimates(
        program=firmware.name,
        board=board.name,
        model=str(model),
        assumptions=(*loaded.assumptions, *choice, _ASSUMPTION),
        warnings=(*unknown_instruction_warnings(blocks), *timer.warnings(board, blocks)),
        blocks=tuple(_block_estimates(chosen, contexts, timer, lines, explain)),
        loops=tuple(_loop_estimates(chosen, timer, lines)),
        checked_against=board.checked_against or None,
    )
    cycles = _by_instruction(blocks, estimates.blocks) if is_listed else {}
    return estimates, Listing(listed(firmware, blocks, cycles, None, {})) if is_listed else Listing()


def _refuse_code_in_data_memory(firmware: Firmware, board: Board, blocks: list[Block]) -> None:
    for block in blocks:
        memory = board.memory_at(block.address)
        if memory and not memory.executable:
            raise FirmsightError(
                f"{describe(firmware, block.origin)} is in {memory.name}, from which {board.name} cannot run code. "
                "Link it into another memory."
            )


def _by_instruction(blocks: list[Block], estimates: Sequence[BlockEstimate]) -> dict[int, float]:
    """A block that was not explained is shared out evenly. The context's share goes to the first instruction."""
    cycles: dict[int, float] = {}
    for block, each in zip(blocks, estimates, strict=True):
        cycles |= dict.fromkeys(block.origins, each.cycles / each.instructions)
        cycles |= {share.address + block.shift: share.cycles for share in each.attributions or ()}
        cycles[block.origin] += each.context_cycles or 0
    return cycles


def _block_estimates(
    graphs: list[FlowGraph], contexts: Contexts, timer: SequenceTimer, lines: dict[int, SourceLine], explain: bool
) -> Iterator[BlockEstimate]:
    found = [(graph, block, contexts.of(block, CONTEXT_BLOCKS)) for graph in graphs for block in graph.blocks.values()]
    # A timer is much faster on one large batch than on many small ones.
    passages = [BlockSequence(way, (block,)) for _, block, ways in found for way in ways]
    timed = iter(timer.intervals(passages) if isinstance(timer, IntervalTimer) else zip(timer.estimate(passages)))
    for graph, block, ways in found:
        place = _place(graph, block, lines.get(block.origin))
        cycles, *ends = zip(*islice(timed, len(ways)), strict=True)
        estimate = BlockEstimate(*place, len(block.instructions), len(ways), *_spread(cycles))
        if ends:
            estimate = replace(estimate, low_cycles=min(ends[0]), high_cycles=max(ends[1]))
        if explain:
            *own, of_context = (share_out(block, ways, timer).round(3) + 0).tolist()  # adding 0 turns -0 into 0
            shares = map(InstructionShare, block.addresses, (each.text for each in block.instructions), own)
            estimate = replace(estimate, attributions=tuple(shares), context_cycles=of_context)
        yield estimate


def _loop_estimates(
    graphs: list[FlowGraph], timer: SequenceTimer, lines: dict[int, SourceLine]
) -> Iterator[LoopEstimate]:
    found = [(graph, loop) for graph in graphs for loop in loops_of(graph)]
    timed = iter(timer.estimate([_going_round(path) for _, loop in found for path in loop.paths]))
    for graph, loop in found:
        cycles = [total / _ITERATIONS for total in islice(timed, len(loop.paths))]
        has_calls = any(block.last.flow is Flow.CALL for block in loop.blocks)
        # The branch at the bottom belongs to the line of the for or the while; the header is often the body's.
        place = _place(graph, loop.header, lines.get(loop.blocks[-1].origins[-1]))
        yield LoopEstimate(*place, loop.depth, len(loop.blocks), has_calls, *_spread(cycles))


def _going_round(path: tuple[Block, ...]) -> BlockSequence:
    return BlockSequence(path * -(-CONTEXT_BLOCKS // len(path)), path * _ITERATIONS)


def _place(graph: FlowGraph, block: Block, source: SourceLine | None) -> tuple[int, str, str | None, int | None]:
    return block.address, graph.function.label, source.file if source else None, source.line if source else None


def _spread(cycles: Sequence[float]) -> tuple[float, float, float]:
    return round(fmean(cycles), 2), round(min(cycles), 2), round(max(cycles), 2)
