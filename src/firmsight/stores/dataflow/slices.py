"""Backward slices: which kinds of operation and constant each value is computed from, within its function."""

from collections import defaultdict

from firmsight.stores.dataflow.forms import steps
from firmsight.stores.ir.model import CASTS, Function, Module, Value

_OPERATIONS = {
    "ARG": "argument va_arg",
    "LD": "load atomicrmw cmpxchg",
    "CAL": "call",
    "CMP": "icmp fcmp",
    "PHI": "phi",
    "SEL": "select",
    "ADD": "add fadd",
    "SUB": "sub fsub",
    "MUL": "mul fmul",
    "DIV": "sdiv udiv fdiv",
    "REM": "srem urem frem",
    "SHF": "shl lshr ashr",
    "BIT": "and or xor",
    "GEP": "getelementptr",
    "NEG": "fneg",
    "CST": " ".join(CASTS),
    "ALC": "alloca",
    "VEC": "extractelement insertelement shufflevector",
    "AGG": "extractvalue insertvalue",
}
_CODE_OF = {op: code for code, ops in _OPERATIONS.items() for op in ops.split()}
_ARITHMETIC_INTRINSICS = {"llvm.fmuladd": ("MUL", "ADD"), "llvm.fshl": ("SHF",), "llvm.fshr": ("SHF",)}
_CODES = (*_OPERATIONS, "ZER", "INT", "FTP", "NUL", "GLB", "FUN", "CN?")
_BITS = {code: 1 << number for number, code in enumerate(_CODES)}


def kind_of(value: Value, module: Module) -> str:
    """The code that this value itself adds to a slice; empty if it has none."""
    if value.op == "global":
        return "GLB" if value in module.variables else "FUN"
    if not value.is_constant:
        return _ARITHMETIC_INTRINSICS.get(value.callee, (_CODE_OF.get(value.op, ""),))[-1]
    if value.is_zero:
        return "NUL" if value.name == "null" else "ZER"
    return "INT" if value.integer is not None else "FTP" if value.name[0] in "-0123456789" else "CN?"


class Slices:
    """All of a function's slices at once, as sets of bits that flow forwards until none changes."""

    def __init__(self, module: Module, function: Function) -> None:
        self._module = module
        self._bits: dict[Value, int] = {}
        users = defaultdict(list)
        values = [each for each in function.instructions() if each.name]
        for value in values:
            self._bits[value] = self._own_bits(value)
        for value in values:
            for source in self._sources(value):
                users[source].append(value)
        pending = list(users)[::-1]
        while pending:
            source = pending.pop()
            bits = self._bits_of(source)
            for user in users.get(source, ()):
                if bits & ~self._bits[user]:
                    self._bits[user] |= bits
                    pending.append(user)

    def codes(self, value: Value) -> list[str]:
        bits = self._bits_of(value)
        return [code for code, bit in _BITS.items() if bits & bit]

    def _bits_of(self, value: Value) -> int:
        if value not in self._bits:  # an argument, a constant or a constant expression
            self._bits[value] = self._own_bits(value)
            for source in self._sources(value):
                self._bits[value] |= self._bits_of(source)
        return self._bits[value]

    def _own_bits(self, value: Value) -> int:
        codes = _ARITHMETIC_INTRINSICS.get(value.callee, (kind_of(value, self._module),))
        return sum(_BITS.get(code, 0) for code in codes)

    def _sources(self, value: Value) -> tuple[Value, ...]:
        """The constants that pick a struct's member are no part of the computation."""
        if value.op != "getelementptr":
            return value.operands
        indices = (step.value for step in steps(value, self._module.layout) if step.scale and not step.value.is_zero)
        return value.operands[0], *indices
