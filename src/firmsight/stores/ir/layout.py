"""The sizes of types, and where their members lie."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from firmsight.stores.ir.syntax import split

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128, "ppc_fp128": 128}
_DEFAULT_ALIGNMENTS = {"i64": 4, "i128": 8}  # LLVM's, where the data layout says nothing and the size is no guide


@dataclass(frozen=True)
class Shape:
    size: int  # the bytes that a store writes
    alignment: int
    members: tuple[tuple[int, str], ...] = ()  # a struct's offsets and types
    element: str = ""  # an array's or a vector's

    @property
    def stride(self) -> int:
        return self.size + -self.size % self.alignment


class Layout:
    def __init__(self, data_layout: str, named_types: dict[str, str]) -> None:
        pointer = re.search(r"(?:^|-)p0?:(\d+)", data_layout)
        self.pointer_bits = int(pointer[1]) if pointer else 64
        self.word = f"i{self.pointer_bits}"
        self.is_big_endian = data_layout.startswith("E")
        stated = {name: int(bits) // 8 for name, bits in re.findall(r"\b([ifv]\d+):(\d+)", data_layout)}
        self._alignments = _DEFAULT_ALIGNMENTS | stated
        self._named_types = named_types
        self._shapes: dict[str, Shape] = {}

    def shape(self, kind: str) -> Shape:
        if kind not in self._shapes:
            self._shapes[kind] = self._measure(kind)
        return self._shapes[kind]

    def bits(self, kind: str) -> int:
        if kind.startswith("ptr"):
            return self.pointer_bits
        if kind[:1] == "i" and kind[1:].isdigit():
            return int(kind[1:])
        if vector := re.fullmatch(r"<(\d+) x (.*)>", kind):
            return int(vector[1]) * self.bits(vector[2])
        return _FLOAT_BITS.get(kind) or 8 * self.shape(kind).size

    def parts(self, kind: str) -> Sequence[tuple[int, str]]:
        """The offsets and types in a struct or an array."""
        shape = self.shape(kind)
        if not shape.element:
            return shape.members
        return [(offset, shape.element) for offset in range(0, shape.size, self.shape(shape.element).stride or 1)]

    def _measure(self, kind: str) -> Shape:
        if kind in self._named_types:
            return self.shape(self._named_types[kind])
        if kind.startswith(("{", "<{")):
            return self._struct(kind.strip("<>")[1:-1].strip(), is_packed=kind[0] == "<")
        if sequence := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
            count, element = int(sequence[1]), self.shape(sequence[2])
            if kind[0] == "[":
                return Shape(count * element.stride, element.alignment, element=sequence[2])
            return self._scalar("v", count * self.bits(sequence[2]), sequence[2])
        if kind in _FLOAT_BITS or re.fullmatch(r"i\d+|ptr.*", kind):
            return self._scalar("f" if kind in _FLOAT_BITS else kind[0], self.bits(kind))
        return Shape(0, 1)  # opaque, or a vector whose length only the processor knows

    def _scalar(self, letter: str, bits: int, element: str = "") -> Shape:
        size = -(-bits // 8)
        return Shape(size, self._alignments.get(f"{letter}{bits}", 1 << (size - 1).bit_length()), element=element)

    def _struct(self, fields: str, is_packed: bool) -> Shape:
        members, size, alignment = [], 0, 1
        for field in split(fields) if fields else ():
            shape = self.shape(field)
            if not is_packed:
                size += -size % shape.alignment
                alignment = max(alignment, shape.alignment)
            members.append((size, field))
            size += shape.stride
        return Shape(size + -size % alignment, alignment, tuple(members))
