"""Functions that count on what one compiler makes of them: its choice of registers, its inlining, and its frames."""

import re
from collections.abc import Iterator

from firmsight.stores.equivalence.side_effects import InlineAssembly, inline_assembly
from firmsight.stores.ir.module import Module
from firmsight.stores.ir.syntax import unquote

_REGISTER = re.compile(r"\b(r\d|r1[0-2]|r14|sb|sl|fp|ip|lr)\b|%(?:[re][a-d]x|[re][sd]i|r\d+)\b", re.I)
_REGISTER_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "r14": "lr", "r13": "sp"}
_REGISTER_VARIABLE = re.compile(r'\bregister\b[^;(){}]*?(\w+)\s+(?:__)?asm(?:__)?\s*\(\s*"(\w+)"')
_PASSES_ARGUMENTS = re.compile(r"\b(svc|swi|blx?)\s", re.I)
_SECTION = re.compile(r' section ("[^"]*")')


def assumed_registers(module: Module) -> Iterator[str]:
    for function in module.functions.values():
        if " naked " in module.attributes_of(function):
            continue
        for instruction in function.instructions():
            assembly = inline_assembly(module, instruction)
            if assembly and _assumes_registers(assembly):
                yield f"assembly in {function.name} counts on what GCC keeps in which register"


def _assumes_registers(assembly: InlineAssembly) -> bool:
    if assembly.only_takes_time:
        return False
    declared = {_usual_name(name) for name in re.findall(r"\{(\w+)\}", assembly.constraints)}
    used = {_usual_name(match[0]) for match in _REGISTER.finditer(assembly.template)}
    if used - declared:
        return True
    declares_no_register = declared <= {"memory", "cc"}
    return declares_no_register and bool(_PASSES_ARGUMENTS.search(assembly.template))


def _usual_name(register: str) -> str:
    """On x86, the same for each width of a register."""
    name = re.sub(r"^%?[re](?=[a-d]x|[sd]i)|^%", "", register.lower())
    return _REGISTER_ALIASES.get(name, name)


def register_variables(preprocessed: str, unpromoted_ir: str) -> Iterator[str]:
    for name, register in _REGISTER_VARIABLE.findall(preprocessed):
        is_used = f"%{name} = alloca " in unpromoted_ir
        constraint = "{" + _REGISTER_ALIASES.get(register, register) + "}"
        if is_used and constraint not in unpromoted_ir:
            yield f"clang ties '{name}' to {register} only as an operand of assembly"


def code_in_named_sections(module: Module) -> Iterator[str]:
    """Code that runs from RAM while flash is busy needs its callees inlined, and itself not inlined."""
    for function in module.functions.values():
        if section := _SECTION.search(module.text_of(function)):
            yield f"{function.name} must run from {unquote(section[1])}, and clang inlines other code than GCC"


def setjmp_calls(module: Module) -> Iterator[str]:
    """For -O0, where a local keeps its value over a longjmp only since it is in memory."""
    for function in module.functions.values():
        calls = [instruction for instruction in function.instructions() if instruction.opcode == "call"]
        if any("returns_twice" in module.attributes_of(call) for call in calls):
            yield f"{function.name} calls setjmp, and its locals would be in registers"
