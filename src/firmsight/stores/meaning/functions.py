"""Code that depends on what one compiler makes of it: delay loops, assembly that assumes registers, code in RAM.

All of it is judged in unoptimised IR with its locals promoted, where nothing has been deleted yet.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from firmsight.stores.dataflow.flow import Flow, Loop
from firmsight.stores.ir.model import Block, Function, Module, Value
from firmsight.stores.ir.syntax import unquote

_ASSEMBLY = re.compile(r' asm (?:\w+ )*("[^"]*"), ("[^"]*")')
_ONLY_TAKES_TIME = re.compile(r"(?:\s|;|nop(?:\.[nw])?|yield|pause|[di][sm]b(?: \w+)?|mov (r\d), ?\1)*", re.I)
_REGISTER = re.compile(r"\b(r\d|r1[0-2]|r14|sb|sl|fp|ip|lr)\b|%(?:[re][a-d]x|[re][sd]i|r\d+)\b", re.I)
_OTHER_NAMES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "r14": "lr", "r13": "sp"}
_PASSES_ARGUMENTS = re.compile(r"\b(svc|swi|blx?)\s", re.I)
_ATTRIBUTE_GROUP = re.compile(r"attributes (#\d+) = (.*)")
_READS_AT_MOST = re.compile(r"memory\((?![^)]*write)")
_BARRIER = re.compile(r"^  fence |@llvm\.arm\.([di][sm]b\(|hint\(i32 [01]\))")  # hints 0 and 1 are nop and yield
_PURE_INTRINSIC = re.compile(r"llvm\.(lifetime|expect|f?abs|ct[lt]z|ctpop|bswap|bitreverse|fsh[lr])")
_SECTION = re.compile(r' section ("[^"]*")')


class Functions:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._is_quiet: dict[str, bool] = {}

    def line(self, instruction: Value) -> str:
        return self.module.lines[instruction.position]

    def place(self, instruction: Value, function: Function) -> tuple[int, int]:
        location = self.module.metadata.location(self.line(instruction), "", function.name)
        return location.line, location.column

    def is_volatile(self, instruction: Value) -> bool:
        return f" {instruction.op} volatile " in self.line(instruction)

    def attributes(self, line: str) -> str:
        """Those of the groups that a definition or a call names."""
        return " ".join(self._groups.get(group, "") for group in re.findall(r" (#\d+)", line))

    def takes_time(self, instruction: Value) -> bool:
        """Whether it is a nop or a barrier that the processor runs."""
        if assembly := _ASSEMBLY.search(self.line(instruction)):
            template = unquote(assembly[1]).strip()
            return bool(template and _ONLY_TAKES_TIME.fullmatch(template))
        return bool(_BARRIER.search(self.line(instruction)))

    def is_quiet(self, instruction: Value) -> bool:
        """Whether it does no more than compute, read ordinary memory, or pass time."""
        if instruction.op == "load":
            return not self.is_volatile(instruction) and " atomic " not in self.line(instruction)
        if instruction.op != "call":
            return instruction.op not in ("store", "atomicrmw", "cmpxchg", "fence", "va_arg")
        if assembly := _ASSEMBLY.search(self.line(instruction)):
            return bool(_ONLY_TAKES_TIME.fullmatch(unquote(assembly[1])))
        if instruction.callee in self.module.functions:
            return self._is_quiet_function(self.module.functions[instruction.callee])
        if instruction.callee.startswith("llvm."):
            return bool(_PURE_INTRINSIC.fullmatch(instruction.callee))
        return bool(_READS_AT_MOST.search(self.attributes(self.line(instruction))))

    def _is_quiet_function(self, function: Function) -> bool:
        if function.name not in self._is_quiet:
            self._is_quiet[function.name] = False  # for a function that calls itself
            self._is_quiet[function.name] = all(map(self.is_quiet, function.instructions()))
        return self._is_quiet[function.name]

    @cached_property
    def _groups(self) -> dict[str, str]:
        matches = map(_ATTRIBUTE_GROUP.match, self.module.lines)
        return {match[1]: match[2] for match in matches if match}


def idle_loops(functions: Functions) -> Iterator[str]:
    """A loop that leaves nothing behind is there for its time, which is the compiler's to decide."""
    for function in functions.module.functions.values():
        for loop in dict.fromkeys(Flow(function).loops.values()):
            if _is_idle(loop, functions) and not _has_result(loop, function):
                yield waiting(loop, function, functions)


def waiting(loop: Loop, function: Function, functions: Functions) -> str:
    line, _ = functions.place(loop.header.instructions[-1], function)
    return f"the loop at line {line}, in {function.name}, only waits, and clang's would take another time"


def _is_idle(loop: Loop, functions: Functions) -> bool:
    instructions = [each for block in loop.blocks for each in block.instructions]
    counters = _volatile_counters(loop, instructions, functions)
    for each in instructions:
        is_counting = each.op in ("load", "store") and each.operands[-1] in counters
        if not is_counting and not functions.is_quiet(each):
            return False
    has_counter = bool(counters) or loop.header.instructions[0].op == "phi"
    has_barrier = any(_ASSEMBLY.search(functions.line(each)) for each in instructions)
    return has_counter or not has_barrier  # with a barrier, either compiler reads a flag again


def _volatile_counters(loop: Loop, instructions: Sequence[Value], functions: Functions) -> set[Value]:
    """The volatile variables that the loop writes, and that end it or are all the memory that it touches."""
    written = {each.operands[1] for each in instructions if each.op == "store" and functions.is_volatile(each)}
    written = {each for each in written if each.op in ("alloca", "global")}
    read = {each.operands[0] for each in instructions if each.op == "load"}
    if read <= written and all(each.op == "alloca" for each in written):
        return written
    tested = set()
    for block, _ in _exits(loop):
        tested |= {each.operands[0] for each in block.instructions if each.op == "load"}
    return written & tested


def _has_result(loop: Loop, function: Function) -> bool:
    """A value that is used later, or a choice of ways out. A loop that never ends has no length to keep."""
    exits = _exits(loop)
    targets = {target for _, target in exits}
    if len(targets) != 1:
        return True
    if len(exits) > 1 and targets.pop().instructions[0].op == "phi":
        return True
    outside = [each for block in function.blocks if block not in loop.blocks for each in block.instructions]
    return any(value.block in loop.blocks for value in _needed_by(outside, loop))


def _needed_by(instructions: Sequence[Value], loop: Loop) -> set[Value]:
    """Their operands. A phi only hands a value on, so it counts if it is needed itself."""
    needed: set[Value] = set()
    pending = [each for each in instructions if each.op != "phi"]
    while pending:
        user = pending.pop()
        for value in {*user.operands, user.called_pointer} - needed:
            if value:
                needed.add(value)
                if value.op == "phi" and value.block not in loop.blocks:
                    pending.append(value)
    return needed


def _exits(loop: Loop) -> list[tuple[Block, Block]]:
    return [(block, target) for block in loop.blocks for target in block.successors if target not in loop.blocks]


def assumed_registers(functions: Functions, variables: Sequence[tuple[str, str]], ir: str) -> Iterator[str]:
    """`variables` are those tied to a register, and `ir` is from before locals were promoted."""
    for function in functions.module.functions.values():
        if " naked " in functions.attributes(functions.module.lines[function.position]):
            continue
        for instruction in function.instructions():
            assembly = _ASSEMBLY.search(functions.line(instruction))
            if assembly and _assumes_registers(unquote(assembly[1]), unquote(assembly[2])):
                yield f"assembly in {function.name} counts on what GCC keeps in which register"
    for name, register in variables:
        is_used = f"%{name} = alloca " in ir
        if is_used and f"{{{_OTHER_NAMES.get(register, register)}}}" not in ir:
            yield f"clang ties '{name}' to {register} only as an operand of assembly"


def _assumes_registers(template: str, constraints: str) -> bool:
    declared = {_register_name(name) for name in re.findall(r"\{(\w+)\}", constraints)}
    named = {_register_name(match[0]) for match in _REGISTER.finditer(template)}
    if _ONLY_TAKES_TIME.fullmatch(template):
        return False
    return bool(named - declared) or (not declared - {"memory", "cc"} and bool(_PASSES_ARGUMENTS.search(template)))


def _register_name(spelling: str) -> str:
    name = re.sub(r"^%?[re](?=[a-d]x|[sd]i)|^%", "", spelling.lower())
    return _OTHER_NAMES.get(name, name)


def placed_code(functions: Functions) -> Iterator[str]:
    """Code that runs from RAM while flash is busy needs its callees inlined, and itself not inlined."""
    for function in functions.module.functions.values():
        if section := _SECTION.search(functions.module.lines[function.position]):
            yield f"{function.name} must run from {unquote(section[1])}, and clang inlines other code than GCC"


def long_jumps(functions: Functions) -> Iterator[str]:
    """For -O0, where a local keeps its value over a longjmp only since it is in memory."""
    for function in functions.module.functions.values():
        calls = (each for each in function.instructions() if each.op == "call")
        if any("returns_twice" in functions.attributes(functions.line(each)) for each in calls):
            yield f"{function.name} calls setjmp, and its locals would be in registers"
