"""LLVM's data layout: the sizes of types, and where their members lie."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from firmsight.stores.ir.syntax import split_outside_brackets

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128, "ppc_fp128": 128}
# LLVM's own, where the data layout says nothing and the size is no guide.
_DEFAULT_ALIGNMENTS = {"i64": 4, "i128": 8}
_DEFAULT_POINTER_BITS = 64


class Member(NamedTuple):
    offset: int
    type: str


@dataclass(frozen=True)
class TypeLayout:
    size: int  # the bytes that a store writes
    alignment: int
    members: tuple[Member, ...] = ()  # of a struct
    element_type: str = ""  # of an array or a vector

    @property
    def stride(self) -> int:
        """From one element of an array to the next. LLVM calls it the alloc size."""
        return _round_up(self.size, self.alignment)


class DataLayout:
    def __init__(self, specification: str, named_types: dict[str, str]) -> None:
        """`specification` is the module's "target datalayout"."""
        pointer = re.search(r"(?:^|-)p0?:(\d+)", specification)
        self.pointer_bits = int(pointer[1]) if pointer else _DEFAULT_POINTER_BITS
        self.word_type = f"i{self.pointer_bits}"
        self.is_big_endian = specification.startswith("E")
        self._alignments = dict(_DEFAULT_ALIGNMENTS)
        for scalar, bits in re.findall(r"\b([ifv]\d+):(\d+)", specification):
            self._alignments[scalar] = int(bits) // 8
        self._named_types = named_types
        self._layouts: dict[str, TypeLayout] = {}

    def of(self, ir_type: str) -> TypeLayout:
        if ir_type not in self._layouts:
            self._layouts[ir_type] = self._lay_out(ir_type)
        return self._layouts[ir_type]

    def bits(self, ir_type: str) -> int:
        if ir_type.startswith("ptr"):
            return self.pointer_bits
        if ir_type.startswith("i") and ir_type[1:].isdigit():
            return int(ir_type[1:])
        if ir_type in _FLOAT_BITS:
            return _FLOAT_BITS[ir_type]
        if vector := re.fullmatch(r"<(\d+) x (.*)>", ir_type):
            return int(vector[1]) * self.bits(vector[2])
        return 8 * self.of(ir_type).size

    def parts(self, aggregate_type: str) -> Sequence[Member]:
        """The members of a struct, or the elements of an array."""
        aggregate = self.of(aggregate_type)
        if not aggregate.element_type:
            return aggregate.members
        stride = self.of(aggregate.element_type).stride or 1
        return [Member(offset, aggregate.element_type) for offset in range(0, aggregate.size, stride)]

    def _lay_out(self, ir_type: str) -> TypeLayout:
        if ir_type in self._named_types:
            return self.of(self._named_types[ir_type])
        if ir_type.startswith(("{", "<{")):
            return self._struct(ir_type)
        if array := re.fullmatch(r"\[(\d+) x (.*)\]", ir_type):
            return self._array(int(array[1]), array[2])
        if vector := re.fullmatch(r"<\d+ x (.*)>", ir_type):
            return self._scalar("v", self.bits(ir_type), element_type=vector[1])
        if ir_type in _FLOAT_BITS:
            return self._scalar("f", self.bits(ir_type))
        if re.fullmatch(r"i\d+|ptr.*", ir_type):
            return self._scalar(ir_type[0], self.bits(ir_type))
        return TypeLayout(size=0, alignment=1)  # opaque, or a vector whose length only the processor knows

    def _scalar(self, letter: str, bits: int, element_type: str = "") -> TypeLayout:
        """`letter` stands for its class of types in the data layout."""
        size = _round_up(bits, 8) // 8
        next_power_of_two = 1 << (size - 1).bit_length()
        alignment = self._alignments.get(f"{letter}{bits}", next_power_of_two)
        return TypeLayout(size, alignment, element_type=element_type)

    def _array(self, count: int, element_type: str) -> TypeLayout:
        element = self.of(element_type)
        return TypeLayout(count * element.stride, element.alignment, element_type=element_type)

    def _struct(self, ir_type: str) -> TypeLayout:
        is_packed = ir_type.startswith("<")
        inside_braces = ir_type.strip("<>")[1:-1].strip()
        if not inside_braces:
            return TypeLayout(size=0, alignment=1)
        members = []
        size = 0
        alignment = 1
        for member_type in split_outside_brackets(inside_braces):
            member = self.of(member_type)
            if not is_packed:
                size = _round_up(size, member.alignment)
                alignment = max(alignment, member.alignment)
            members.append(Member(size, member_type))
            size += member.stride
        return TypeLayout(_round_up(size, alignment), alignment, tuple(members))


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple
