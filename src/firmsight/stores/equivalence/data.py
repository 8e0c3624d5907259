"""Data whose value is the compiler's choice: weak constants, and the padding of structs."""

import re
from collections.abc import Iterator

from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.module import Function, Module, Value
from firmsight.stores.ir.parse import parse

_WEAK_CONSTANT = re.compile(r"^@([\w.$]+) = weak (?:\w+ )*?(?:constant |alias (?![^,]*\())", re.M)
_TYPE_OR_LAYOUT = re.compile(r"^(?:%|target datalayout).*", re.M)
_LOCAL = re.compile(r"^  (%\S+) = alloca (.*), align ", re.M)
# Clang copies a constant initialiser into a local. After any other, it fills each hole at its offset in bytes.
_INITIALISED_LOCAL = re.compile(
    r"@llvm\.memcpy\S*\(ptr [^%,]*(%[\w.]+), ptr [^@,]*@__const\.|getelementptr (?:\w+ )*?i8, ptr (%[\w.]+), i\d+ \d"
)
_ONLY_WRITES = re.compile(r"llvm\..*|mem(set|cpy|move)")
_MIN_MEMBERS_WITH_CHECKSUM = 3


def weak_constants(module: Module, unpromoted_ir: str) -> Iterator[str]:
    """GCC takes the value from this file, even if the linker picks another definition. Clang reads the linker's."""
    for name in _WEAK_CONSTANT.findall(unpromoted_ir):
        use = re.compile(rf".@{re.escape(name)}(?![\w.$])")
        for line in filter(use.search, module.lines):
            if " load volatile " not in line and not line.startswith("@llvm."):
                yield f"GCC may use this file's value of the weak constant '{name}', and clang would use the linker's"


def padding_reads(module: Module, unpromoted_ir: str) -> Iterator[str]:
    """An initialiser zeroes a struct's padding under clang, and may leave it under GCC."""
    declarations = "\n".join(_TYPE_OR_LAYOUT.findall(unpromoted_ir))  # promotion may drop a type's last use
    layout = parse(declarations).layout
    padded_types = set()
    for initialised_type in _initialised_types(unpromoted_ir):
        for ir_type in _types_within(initialised_type, layout):
            if _has_holes(ir_type, layout):
                padded_types.add(ir_type)
    if not padded_types:
        return
    analysis = _PaddingAnalysis(module, layout, padded_types)
    for function in module.functions.values():
        if analysis.reads_padding(function):
            yield f"{function.name} uses the bytes of a struct whose padding clang would fill differently"


def _initialised_types(ir: str) -> Iterator[str]:
    for function in ir.split("\n}\n"):
        initialised = {copied or filled for copied, filled in _INITIALISED_LOCAL.findall(function)}
        for name, ir_type in _LOCAL.findall(function):
            if name in initialised or name.startswith("%.compoundliteral"):
                yield ir_type


def _types_within(ir_type: str, layout: DataLayout) -> set[str]:
    """Itself too."""
    outer = layout.of(ir_type)
    part_types = {member.type for member in outer.members}
    if outer.element_type:
        part_types.add(outer.element_type)
    found = {ir_type}
    for part_type in part_types:
        found |= _types_within(part_type, layout)
    return found


def _has_holes(ir_type: str, layout: DataLayout) -> bool:
    struct = layout.of(ir_type)
    if not struct.members:
        return False
    used_bytes = sum(layout.of(member.type).stride for member in struct.members)
    return used_bytes < struct.size


class _PaddingAnalysis:
    """Finds code that takes one of the padded structs, or something that holds one, for plain memory."""

    def __init__(self, module: Module, layout: DataLayout, padded_types: set[str]) -> None:
        self._module = module
        self._layout = layout
        self._padded_types = padded_types
        self._lengths: dict[str, set[int]] = {}
        self._scanned_pointers: dict[Function, set[Value]] = {}

    def reads_padding(self, function: Function) -> bool:
        """It scans such a struct, or passes one to a function together with its length."""
        indexed_types = {}
        for instruction in function.instructions():
            if instruction.opcode == "getelementptr" and self._holds_padding(instruction.pointee_type):
                indexed_types[instruction.operands[0]] = instruction.pointee_type
        for pointer in self._scanned_in(function):
            if self._holds_padding(indexed_types.get(pointer) or _variable_type(pointer)):
                return True
        for call in function.instructions():
            if call.opcode != "call" or _ONLY_WRITES.fullmatch(call.callee):
                continue
            numbers = {operand.integer for operand in call.operands}
            for pointer in call.operands:
                if numbers & self._checksum_lengths(indexed_types.get(pointer) or _enclosing_type(pointer)):
                    return True
        return False

    def _holds_padding(self, ir_type: str) -> bool:
        return bool(self._checksum_lengths(ir_type))

    def _checksum_lengths(self, ir_type: str) -> set[int]:
        """Those that a sum of it, or of a part with padding, would be given. A checksum may be the last member."""
        if ir_type in self._lengths:
            return self._lengths[ir_type]
        lengths = set()
        for part_type in _types_within(ir_type, self._layout):
            if not any(map(self._is_padded, _types_within(part_type, self._layout))):
                continue
            part = self._layout.of(part_type)
            lengths.add(part.size)
            if len(part.members) >= _MIN_MEMBERS_WITH_CHECKSUM:
                lengths.add(part.members[-1].offset)
        self._lengths[ir_type] = lengths
        return lengths

    def _is_padded(self, ir_type: str) -> bool:
        """A variable with an initialiser has a type with no name, in which each hole is an array of bytes."""
        if not ir_type.startswith("{"):
            return ir_type in self._padded_types
        unnamed = self._layout.of(ir_type)
        offsets_with_holes = {member.offset for member in unnamed.members}
        for padded_type in self._padded_types:
            padded = self._layout.of(padded_type)
            offsets = {member.offset for member in padded.members}
            if padded.size == unnamed.size and offsets < offsets_with_holes:
                return True
        return False

    def _scanned_in(self, function: Function) -> set[Value]:
        """The pointers that it or a callee compares with memcmp, or indexes as an array of integers."""
        if function in self._scanned_pointers:
            return self._scanned_pointers[function]
        scanned: set[Value] = set()
        self._scanned_pointers[function] = scanned  # at once, for a function that calls itself
        for instruction in function.instructions():
            if _indexes_integers(instruction):
                scanned.add(instruction.operands[0])
            elif instruction.callee in ("memcmp", "bcmp"):
                scanned.update(instruction.operands[:2])
            elif callee := self._module.functions.get(instruction.callee):
                for argument, passed in zip(callee.arguments, instruction.operands, strict=False):
                    if argument in self._scanned_in(callee):
                        scanned.add(passed)
        for pointer in list(scanned):
            if pointer.opcode == "phi":
                scanned.update(pointer.operands)
        return scanned


def _indexes_integers(value: Value) -> bool:
    """Not at a fixed offset, as clang's own filling of a hole is. A step from a pointer that a loop carries counts."""
    if value.opcode != "getelementptr" or not re.fullmatch(r"i\d+", value.pointee_type):
        return False
    start, *indices = value.operands
    return start.opcode == "phi" or not all(index.is_constant for index in indices)


def _variable_type(pointer: Value) -> str:
    """Empty unless it points to a whole local or global."""
    if pointer.is_variable:
        return pointer.pointee_type
    return ""


def _enclosing_type(pointer: Value) -> str:
    while pointer.opcode == "getelementptr":
        if pointer.pointee_type != "i8":
            return pointer.pointee_type
        pointer = pointer.operands[0]
    return _variable_type(pointer)
