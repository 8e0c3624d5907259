"""Estimates that look at one block alone, and are no LSTM."""

import re
import shutil
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPRegressor

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.instruction import Address, Block, Instruction, Target
from firmsight.firmware.isa import Flow, Kind
from firmsight.lab.timing.executions import Executions
from firmsight.timing.model import BlockSequence
from firmsight.toolchain.compilers import run

MCA = "llvm-mca"
_MCA_TRIPS = 10
_NOT_FOR_MCA = (Kind.IF_THEN, Kind.UNKNOWN, Kind.HINT, Kind.SYSTEM, Kind.FLOAT_COMPARE)  # LLVM 14 cannot time VCMP
_MCA_CYCLES = re.compile(r"^Total Cycles:\s+(\d+)", re.MULTILINE)


class Baseline(ABC):
    """A PassageTimer."""

    @abstractmethod
    def cycles(self, blocks: Sequence[Block]) -> list[float]: ...

    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        blocks = list(dict.fromkeys(block for each in passages for block in each.body))
        cycles = dict(zip(blocks, self.cycles(blocks), strict=True))
        return [sum(cycles[block] for block in each.body) for each in passages]

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        return []


class Counting(Baseline):
    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        return [len(each.instructions) for each in blocks]


class Mlp(Baseline):
    """The paper's MLPr, on the proportions of each operation and each addressing mode."""

    def __init__(self, training: Sequence[Executions], seed: int) -> None:
        blocks = [program.table[number] for program in training for number in program.path[program.ends]]
        rates = np.concatenate([each.cycles for each in training]) / Counting().cycles(blocks)
        self._columns = DictVectorizer(sparse=False)
        self._network = MLPRegressor(hidden_layer_sizes=(256, 256), learning_rate_init=0.001, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # that it ran all its epochs
            self._network.fit(self._columns.fit_transform(list(map(_proportions, blocks))), rates)

    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        rates = self._network.predict(self._columns.transform(list(map(_proportions, blocks))))
        return list(rates * Counting().cycles(blocks))


class Mca(Baseline):
    """LLVM's model of the M7, on each block in an endless loop."""

    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        regions = ("\n".join(["# LLVM-MCA-BEGIN", *_for_mca(each), "# LLVM-MCA-END\n"]) for each in blocks)
        with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
            (source := Path(folder) / "blocks.s").write_text("".join(regions), encoding="utf-8")
            options = ["-mtriple=thumbv7em", "-mcpu=cortex-m7", f"-iterations={_MCA_TRIPS}", "-all-views=false"]
            totals = _MCA_CYCLES.findall(run([MCA, *options, "-summary-view", source], f"running {MCA}"))
        if len(totals) != len(blocks):
            raise FirmsightError(f"{MCA} timed {len(totals):,} of {len(blocks):,} blocks.")
        return [int(total) / _MCA_TRIPS for total in totals]


def has_mca() -> bool:
    return shutil.which(MCA) is not None


def _proportions(block: Block) -> dict[str, float]:
    operations = Counter(each.operation for each in block.instructions)
    modes = Counter(_mode(operand) for each in block.instructions for operand in each.operands)
    return {name: count / counts.total() for counts in (operations, modes) for name, count in counts.items()}


def _mode(operand: object) -> str:
    if isinstance(operand, Address):
        return (
            "indirect" + " indexed" * bool(operand.index) + " offset" * bool(operand.offset) + "!" * operand.writeback
        )
    return type(operand).__name__


def _for_mca(block: Block) -> list[str]:
    """A block may end inside an IT, which an assembler refuses. So an IT becomes a NOP, and conditions go."""
    return [_unconditional(each) for each in block.instructions]


def _unconditional(instruction: Instruction) -> str:
    if instruction.kind in _NOT_FOR_MCA or instruction.flow is Flow.TRAP:
        return "nop"
    if instruction.flow is Flow.CALL or any(isinstance(each, Target) for each in instruction.operands):
        return "b ." if instruction.flow is not Flow.NEXT else "nop"  # it would charge a call 100 cycles
    name, _, operands = instruction.text.partition(" ")
    stem, dot, suffix = name.partition(".")
    return f"{stem.removesuffix(instruction.condition)}{dot}{suffix} {operands}"
