"""Blocks of harmless instructions with one stall planted among them."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from firmsight.analysis.static.estimates import CONTEXT_BLOCKS
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.board import Board
from firmsight.timing.model import BlockSequence
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.sequences import PipelineSequenceTimer

# The instructions that cause each stall. Their registers are drawn afresh for each block.
KINDS = {
    "a load, used at once": (Cause.LOAD_USE, ["ldrb {a}, [{b}, #1]", "add {c}, {c}, {a}"]),
    "a load, used as an address": (Cause.LOAD_USE, ["ldr {a}, [{b}, #4]", "ldr {c}, [{a}, #8]"]),
    "a product, used at once": (Cause.MULTIPLY, ["mul {a}, {b}, {c}", "lsl {c}, {a}, #2"]),
    "a sum, used as an index": (Cause.DEPENDENCY, ["add {a}, {a}, {b}, lsl #1", "ldr {b}, [{c}, {a}, lsl #2]"]),
    "a divide": (Cause.DIVIDE, ["sdiv {a}, {b}, {c}"]),
    "a floating-point result, used at once": (Cause.FPU, ["vmul.f32 s15, s14, s13", "vadd.f32 s12, s12, s15"]),
    "a floating-point divide": (Cause.FPU, ["vdiv.f32 s15, s14, s13"]),
    "a product of doubles": (Cause.FPU, ["vmul.f64 d7, d6, d5"]),
    "a push of several registers": (Cause.MULTIPLE_TRANSFER, ["push {{r4, r5, r6, r7, r8, lr}}"]),
    "a load of what was just stored": (Cause.STORE_TO_LOAD, ["str {a}, [sp, #4]", "ldr {b}, [sp, #4]"]),
}
_HARMLESS = (
    "add {0}, {0}, #1",
    "sub {0}, {0}, #4",
    "eor {0}, {0}, #3",
    "and {0}, {0}, #15",
    "mov {0}, #0",
    "ldr {0}, [sp, #16]",
)
_REGISTERS = [f"r{number}" for number in range(13)]


@dataclass(frozen=True)
class Planted:
    kind: str
    passage: BlockSequence
    culprits: range  # places in the block
    cycles: float  # by the pipeline model
    lost: int  # of those, to the stall


def planted_blocks(board: Board, each_kind: int, seed: int) -> Iterator[Planted]:
    """Only those in which the pipeline model finds that stall and no other."""
    chance, pipeline = random.Random(seed), PipelineSequenceTimer(board)
    for kind, (cause, culprits) in KINDS.items():
        candidates = (_candidate(culprits, chance) for _ in range(50 * each_kind))
        stalling = (each for each in candidates if pipeline.stalls(each[0]).keys() == {cause})
        for passage, places in islice(stalling, each_kind):
            yield Planted(kind, passage, places, pipeline.estimate([passage])[0], pipeline.stalls(passage)[cause])


def _candidate(culprits: list[str], chance: random.Random) -> tuple[BlockSequence, range]:
    a, b, c, *others = chance.sample(_REGISTERS, len(_REGISTERS))

    def harmless(least: int, most: int) -> list[str]:
        return [chance.choice(_HARMLESS).format(each) for each in chance.sample(others, chance.randint(least, most))]

    lines = harmless(6, 10)
    at = chance.randint(0, len(lines))
    lines[at:at] = [line.format(a=a, b=b, c=c) for line in culprits]
    earlier = [harmless(3, 8) for _ in range(CONTEXT_BLOCKS)]
    *context, block = lay_out([[*each, "b .L1"] for each in (*earlier, lines)])
    return BlockSequence(tuple(context), (block,)), range(at, at + len(culprits))
