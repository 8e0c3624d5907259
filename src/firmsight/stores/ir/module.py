"""Modules, functions, blocks and values. They compare by identity."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.metadata import Location, Metadata

_BIT_CASTS = ("trunc", "zext", "sext", "ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast")
_FLOAT_CASTS = ("fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp")
CASTS = frozenset(_BIT_CASTS + _FLOAT_CASTS)
INTEGER_CASTS = frozenset(("sext", "zext", "trunc", "freeze"))
POINTER_CASTS = frozenset(("bitcast", "addrspacecast"))
ZEROS = frozenset(("0", "null", "false", "zeroinitializer", "0.000000e+00", "0xK00000000000000000000"))

_BOOLEANS = {"true": 1, "false": 0}
_ATTRIBUTE_GROUP = re.compile(r"attributes (#\d+) = (.*)")


@dataclass(eq=False, slots=True)
class Value:
    name: str  # as the IR spells it: %x, @x, 42. Empty for an instruction with no result
    opcode: str = "unknown"  # an instruction's, or "argument", "global" or "constant"
    type: str = ""
    operands: tuple[Value, ...] = ()
    block: Block = field(default_factory=lambda: NO_BLOCK)
    line_index: int = 0  # of an instruction, in `Module.lines`
    argument_number: int = 0
    pointee_type: str = ""  # what an alloca or a global holds, or what a getelementptr steps over
    predicate: str = ""  # of a comparison
    callee: str = ""  # of a direct call: without its @ and, for an intrinsic, no more than "llvm.memset"
    called_symbol: str = ""  # the same, as the IR spells it
    called_pointer: Value | None = None  # of an indirect call

    @property
    def is_constant(self) -> bool:
        return self.opcode == "constant"

    @property
    def is_zero(self) -> bool:
        return self.name in ZEROS

    @property
    def integer(self) -> int | None:
        if self.opcode != "constant":
            return None
        if self.name.lstrip("-").isdigit():
            return int(self.name)
        return _BOOLEANS.get(self.name)

    @property
    def is_variable(self) -> bool:
        """Whether it is the address of a whole local or global."""
        return self.opcode in ("alloca", "global")

    @property
    def is_merge(self) -> bool:
        return self.opcode in ("phi", "select")

    @property
    def data_operands(self) -> tuple[Value, ...]:
        """Without the condition of a select."""
        if self.opcode == "select":
            return self.operands[1:]
        return self.operands

    @property
    def is_intrinsic_call(self) -> bool:
        return self.callee.startswith("llvm.")

    @property
    def address(self) -> Value:
        """Of a load or a store."""
        return self.operands[-1]

    @property
    def stored_value(self) -> Value:
        """Of a store."""
        return self.operands[0]

    @property
    def as_operand(self) -> str:
        return f"{self.type} {self.name}"

    def without_casts(self, casts: frozenset[str] = INTEGER_CASTS) -> Value:
        """By default, the value before any change of width."""
        value = self
        while value.opcode in casts:
            value = value.operands[0]
        return value


@dataclass(eq=False, slots=True)
class Block:
    name: str
    instructions: list[Value] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)  # a conditional branch's: if true, then if false
    predecessors: list[Block] = field(default_factory=list)

    @property
    def terminator(self) -> Value:
        return self.instructions[-1]

    @property
    def phis(self) -> list[Value]:
        return [instruction for instruction in self.instructions if instruction.opcode == "phi"]


NO_BLOCK: Block = Block("")  # that of a value that is no instruction


@dataclass(eq=False)
class Function:
    name: str
    is_internal: bool
    line_index: int  # of its definition, in `Module.lines`
    arguments: list[Value]
    blocks: list[Block]  # the entry first

    def instructions(self) -> Iterator[Value]:
        for block in self.blocks:
            yield from block.instructions


@dataclass(frozen=True)
class GlobalVariable:
    initialiser: str  # empty if it is defined elsewhere
    is_constant: bool
    section: str  # empty unless the source names one


@dataclass(eq=False)
class Module:
    lines: list[str]
    layout: DataLayout
    metadata: Metadata
    functions: dict[str, Function]  # those defined here
    declared: set[str]  # the other functions
    variables: dict[Value, GlobalVariable]

    def text_of(self, item: Value | Function) -> str:
        """An instruction's line of IR, or the first line of a function."""
        return self.lines[item.line_index]

    def location_of(self, instruction: Value) -> Location:
        """By its own debug data alone."""
        return self.metadata.location(self.text_of(instruction), definition="", function_name="")

    def attributes_of(self, item: Value | Function) -> str:
        """Those of the groups that a call or a function names."""
        groups = re.findall(r" (#\d+)", self.text_of(item))
        return " ".join(self._attribute_groups.get(group, "") for group in groups)

    def is_volatile(self, access: Value) -> bool:
        return f" {access.opcode} volatile " in self.text_of(access)

    def is_volatile_or_atomic(self, access: Value) -> bool:
        return self.is_volatile(access) or " atomic " in self.text_of(access)

    @cached_property
    def _attribute_groups(self) -> dict[str, str]:
        matches = map(_ATTRIBUTE_GROUP.match, self.lines)
        return {match[1]: match[2] for match in matches if match}
