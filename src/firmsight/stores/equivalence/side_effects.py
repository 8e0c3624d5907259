"""Which instructions and functions do something that a program can tell, other than take time."""

import re
from typing import NamedTuple

from firmsight.stores.ir.module import Function, Module, Value
from firmsight.stores.ir.syntax import unquote

_INLINE_ASSEMBLY = re.compile(r' asm (?:\w+ )*(?P<template>"[^"]*"), (?P<constraints>"[^"]*")')
_ONLY_TAKES_TIME = re.compile(r"(?:\s|;|nop(?:\.[nw])?|yield|pause|[di][sm]b(?: \w+)?|mov (r\d), ?\1)*", re.I)
_BARRIER_OR_NOP = re.compile(r"^  fence |@llvm\.arm\.([di][sm]b\(|hint\(i32 [01]\))")  # hints 0 and 1 are nop and yield
_PURE_INTRINSIC = re.compile(r"llvm\.(lifetime|expect|f?abs|ct[lt]z|ctpop|bswap|bitreverse|fsh[lr])")
_WRITES_NO_MEMORY = re.compile(r"memory\((?![^)]*write)")
_OPCODES_WITH_SIDE_EFFECTS = ("store", "atomicrmw", "cmpxchg", "fence", "va_arg")


class InlineAssembly(NamedTuple):
    template: str
    constraints: str

    @property
    def only_takes_time(self) -> bool:
        """Also if it is empty."""
        return bool(_ONLY_TAKES_TIME.fullmatch(self.template))


def inline_assembly(module: Module, instruction: Value) -> InlineAssembly | None:
    match = _INLINE_ASSEMBLY.search(module.text_of(instruction))
    if not match:
        return None
    return InlineAssembly(unquote(match["template"]), unquote(match["constraints"]))


def is_nop_or_barrier(module: Module, instruction: Value) -> bool:
    """One that the processor runs, and not one that only the compiler sees."""
    if assembly := inline_assembly(module, instruction):
        return bool(assembly.template.strip()) and assembly.only_takes_time
    return bool(_BARRIER_OR_NOP.search(module.text_of(instruction)))


class SideEffects:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._of_functions: dict[Function, bool] = {}

    def has_any(self, instruction: Value) -> bool:
        """Whether it does more than compute, read ordinary memory, or pass time."""
        if instruction.opcode == "load":
            return self.module.is_volatile_or_atomic(instruction)
        if instruction.opcode == "call":
            return self._call_has_any(instruction)
        return instruction.opcode in _OPCODES_WITH_SIDE_EFFECTS

    def _call_has_any(self, call: Value) -> bool:
        if assembly := inline_assembly(self.module, call):
            return not assembly.only_takes_time
        if callee := self.module.functions.get(call.callee):
            return self._function_has_any(callee)
        if call.is_intrinsic_call:
            return not _PURE_INTRINSIC.fullmatch(call.callee)
        return not _WRITES_NO_MEMORY.search(self.module.attributes_of(call))

    def _function_has_any(self, function: Function) -> bool:
        if function not in self._of_functions:
            self._of_functions[function] = True  # for a function that calls itself
            self._of_functions[function] = any(map(self.has_any, function.instructions()))
        return self._of_functions[function]
