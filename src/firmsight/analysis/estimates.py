"""Predicts the cycles of a program's blocks and loops without running it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean

from firmsight.analysis.block_reasons import share_out
from firmsight.analysis.contexts import Contexts
from firmsight.analysis.models import (
    Model,
    board_notes,
    model_for_passages,
    passage_timer,
    unknown_instruction_warnings,
)
from firmsight.boards.catalogue import BoardName, load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.dwarf import SourceLine, describe, source_lines
from firmsight.firmware.flow import FlowGraph, flow_graph
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow
from firmsight.firmware.loops import loops_of
from firmsight.firmware.support import first_unsupported
from firmsight.timing.model import Passage, PassageTimer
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


@contextmanager
def _collection_paused() -> Iterator[None]:
    """A large firmware is millions of live objects, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collection_paused()
def estimate_blocks(
    program: Paths,
    *,
    function: str | None = None,
    board: BoardName | None = None,
    model: Model | None = None,
    explain: bool = False,
    cc: str | None = None,
    cflags: Sequence[str] = (),
) -> Estimates:
    """Predict each basic block and loop of an ELF, object, C or assembly file, as `firmsight blocks` does."""
    loaded = load_program(program, load_board(board), cc, cflags, runs=False)
    firmware, target = loaded.firmware, load_board(board or loaded.core)
    model = model_for_passages(model, target)
    timer = passage_timer(model, target)
    only = firmware.symbols.function_from(firmware.symbols.require_function(function)) if function else None
    graphs = {each.address: flow_graph(firmware, each) for each in (*firmware.symbols.functions, *filter(None, [only]))}
    chosen = [graphs[only.address]] if only else list(graphs.values())
    blocks = [block for graph in chosen for block in graph.blocks.values()]
    if not blocks:
        raise FirmsightError(f"{firmware.name} has no functions. If it is stripped, keep its symbols.")
    if unsupported := next(filter(None, (first_unsupported(block, target) for block in blocks)), None):
        address, problem = unsupported
        raise FirmsightError(problem.replace("{}", describe(firmware, address), 1))
    if explain and (size := sum(len(block.instructions) for block in blocks)) > MOST_EXPLAINED:
        raise FirmsightError(
            f"that is {size:,} instructions, and at most {MOST_EXPLAINED:,} can be explained. Choose with --function."
        )
    contexts = Contexts(graphs.values())
    lines = source_lines(firmware, (at for block in blocks for at in (block.address, block.addresses[-1])))
    return Estimates(
        program=firmware.name,
        board=target.name,
        model=str(model),
        assumptions=(*loaded.assumptions, *board_notes(target, board is not None, loaded.core), _ASSUMPTION),
        warnings=(*unknown_instruction_warnings(blocks), *timer.warnings(target, blocks)),
        blocks=tuple(_block_estimates(chosen, contexts, timer, lines, explain)),
        loops=tuple(_loop_estimates(chosen, timer, lines)),
        checked_against=target.checked_against or None,
    )


def _block_estimates(
    graphs: list[FlowGraph], contexts: Contexts, timer: PassageTimer, lines: dict[int, SourceLine], explain: bool
) -> Iterator[BlockEstimate]:
    found = [(graph, block, contexts.of(block, CONTEXT_BLOCKS)) for graph in graphs for block in graph.blocks.values()]
    timed = _time_together([[Passage(way, (block,)) for way in ways] for _, block, ways in found], timer)
    for (graph, block, ways), cycles in zip(found, timed, strict=True):
        place = _place(graph, block, lines.get(block.address))
        estimate = BlockEstimate(*place, len(block.instructions), len(ways), *_spread(cycles))
        if explain:
            *own, of_context = (share_out(block, ways, timer).round(3) + 0).tolist()  # adding 0 turns -0 into 0
            shares = map(InstructionShare, block.addresses, (each.text for each in block.instructions), own)
            estimate = replace(estimate, attributions=tuple(shares), context_cycles=of_context)
        yield estimate


def _loop_estimates(
    graphs: list[FlowGraph], timer: PassageTimer, lines: dict[int, SourceLine]
) -> Iterator[LoopEstimate]:
    found = [(graph, loop) for graph in graphs for loop in loops_of(graph)]
    timed = _time_together([list(map(_going_round, loop.paths)) for _, loop in found], timer)
    for (graph, loop), totals in zip(found, timed, strict=True):
        cycles = [total / _ITERATIONS for total in totals]
        has_calls = any(block.last.flow is Flow.CALL for block in loop.blocks)
        # The branch at the bottom belongs to the line of the for or the while; the header is often the body's.
        place = _place(graph, loop.header, lines.get(loop.blocks[-1].addresses[-1]))
        yield LoopEstimate(*place, loop.depth, len(loop.blocks), has_calls, *_spread(cycles))


def _going_round(path: tuple[Block, ...]) -> Passage:
    return Passage(path * -(-CONTEXT_BLOCKS // len(path)), path * _ITERATIONS)


def _time_together(groups: list[list[Passage]], timer: PassageTimer) -> list[list[float]]:
    """The cycles of each group's passages. A timer is much faster on one large batch than on many small ones."""
    cycles = iter(timer.estimate([passage for group in groups for passage in group]))
    return [list(islice(cycles, len(group))) for group in groups]


def _place(graph: FlowGraph, block: Block, source: SourceLine | None) -> tuple[int, str, str | None, int | None]:
    return block.address, graph.function.name, source.file if source else None, source.line if source else None


def _spread(cycles: list[float]) -> tuple[float, float, float]:
    return round(fmean(cycles), 2), round(min(cycles), 2), round(max(cycles), 2)
