"""Backward slices: which kinds of operation and constant each value is computed from, within its function.

Each kind goes by the code of its feature.
"""

from collections import defaultdict

from firmsight.stores.dataflow.linear_forms import gep_indices
from firmsight.stores.ir.module import CASTS, Function, Module, Value

_OPCODES_BY_CODE = {
    "ARG": ("argument", "va_arg"),
    "LD": ("load", "atomicrmw", "cmpxchg"),
    "CAL": ("call",),
    "CMP": ("icmp", "fcmp"),
    "PHI": ("phi",),
    "SEL": ("select",),
    "ADD": ("add", "fadd"),
    "SUB": ("sub", "fsub"),
    "MUL": ("mul", "fmul"),
    "DIV": ("sdiv", "udiv", "fdiv"),
    "REM": ("srem", "urem", "frem"),
    "SHF": ("shl", "lshr", "ashr"),
    "BIT": ("and", "or", "xor"),
    "GEP": ("getelementptr",),
    "NEG": ("fneg",),
    "CST": tuple(CASTS),
    "ALC": ("alloca",),
    "VEC": ("extractelement", "insertelement", "shufflevector"),
    "AGG": ("extractvalue", "insertvalue"),
}
_CODES_BY_OPCODE = {opcode: code for code, opcodes in _OPCODES_BY_CODE.items() for opcode in opcodes}
_CODES_OF_INTRINSICS = {"llvm.fmuladd": ("MUL", "ADD"), "llvm.fshl": ("SHF",), "llvm.fshr": ("SHF",)}
_CODES_OF_CONSTANTS = ("ZER", "INT", "FTP", "NUL", "GLB", "FUN", "CN?")
_BITS = {code: 1 << number for number, code in enumerate((*_OPCODES_BY_CODE, *_CODES_OF_CONSTANTS))}


def own_code(value: Value, module: Module) -> str:
    """That of the last operation that the value itself does, or of its kind of constant. Empty if it has none."""
    if value.is_constant:
        return _code_of_constant(value)
    if value.opcode == "global":
        return "GLB" if value in module.variables else "FUN"
    if value.callee in _CODES_OF_INTRINSICS:
        return _CODES_OF_INTRINSICS[value.callee][-1]
    return _CODES_BY_OPCODE.get(value.opcode, "")


def _code_of_constant(constant: Value) -> str:
    if constant.name == "null":
        return "NUL"
    if constant.is_zero:
        return "ZER"
    if constant.integer is not None:
        return "INT"
    if constant.name[0] in "-0123456789":
        return "FTP"
    return "CN?"


class BackwardSlices:
    """All of a function's slices at once, as masks of bits that flow forwards until none changes."""

    def __init__(self, module: Module, function: Function) -> None:
        self._module = module
        self._masks: dict[Value, int] = {}
        users: dict[Value, list[Value]] = defaultdict(list)
        for instruction in function.instructions():
            if not instruction.name:
                continue
            self._masks[instruction] = self._own_mask(instruction)
            for source in self._sources(instruction):
                users[source].append(instruction)
        self._propagate(users)

    def codes(self, value: Value) -> list[str]:
        mask = self._mask(value)
        return [code for code, bit in _BITS.items() if mask & bit]

    def _propagate(self, users: dict[Value, list[Value]]) -> None:
        pending = list(reversed(users))
        while pending:
            source = pending.pop()
            mask = self._mask(source)
            for user in users.get(source, ()):
                if mask & ~self._masks[user]:
                    self._masks[user] |= mask
                    pending.append(user)

    def _mask(self, value: Value) -> int:
        if value not in self._masks:  # an argument, a constant or a constant expression
            self._masks[value] = self._own_mask(value)
            for source in self._sources(value):
                self._masks[value] |= self._mask(source)
        return self._masks[value]

    def _own_mask(self, value: Value) -> int:
        if value.callee in _CODES_OF_INTRINSICS:
            return sum(_BITS[code] for code in _CODES_OF_INTRINSICS[value.callee])
        return _BITS.get(own_code(value, self._module), 0)

    def _sources(self, value: Value) -> tuple[Value, ...]:
        """The constants that pick a struct's member are no part of the computation."""
        if value.opcode != "getelementptr":
            return value.operands
        sources = [value.operands[0]]
        for index in gep_indices(value, self._module.layout):
            if index.scale and not index.value.is_zero:
                sources.append(index.value)
        return tuple(sources)
