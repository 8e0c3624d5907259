"""Reads the text that LLVM prints. llvmlite's own objects are ten times slower to walk, and lack the metadata."""

import re

from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.metadata import Metadata
from firmsight.stores.ir.module import CASTS, Block, Function, GlobalVariable, Module, Value
from firmsight.stores.ir.syntax import split_outside_brackets, type_and_value, unquote, without_quoted_punctuation

_FUNCTION_NAME = re.compile(r"@([^ (]+)\(")
_GLOBAL_VARIABLE = re.compile(r"@\S+ = .*?\b(?P<keyword>global|constant) (?P<fields>.*)")
_SECTION = re.compile(r', section ("[^"]*")')
_BRANCH_TARGET = re.compile(r"label (%[^\s,\]]+)")
_ATOMIC_ORDERING = re.compile(r" (syncscope\(\S+\) )?(unordered|monotonic|acquire|release|acq_rel|seq_cst)\b")
_CALL_PREFIXES = ("tail", "musttail", "notail")
_INTERNAL_DEFINITIONS = ("define internal ", "define private ")
_INTEGER_OPERATORS = ("add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor")
_FLOAT_OPERATORS = ("fadd", "fsub", "fmul", "fdiv", "frem")
_BINARY_OPERATORS = frozenset(_INTEGER_OPERATORS + _FLOAT_OPERATORS)


def parse(text: str) -> Module:
    """`text` must be LLVM's own print of a valid module, which has one instruction to a line."""
    lines = [without_quoted_punctuation(line) for line in text.split("\n")]
    return _ModuleReader(lines).read()


class _ModuleReader:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._settings: dict[str, str] = {}
        self._named_types: dict[str, str] = {}
        self._metadata_nodes: dict[str, str] = {}
        self._declared: set[str] = set()
        self._variables: dict[Value, GlobalVariable] = {}
        self._globals_and_constants: dict[str, Value] = {}

    def read(self) -> Module:
        definitions = []
        for index, line in enumerate(self._lines):
            if _is_indented_or_blank(line):
                continue
            if line.startswith("define "):
                start = index
            elif line == "}":
                definitions.append(range(start, index))
            else:
                self._read_top_level(line)
        functions = {}
        for definition in definitions:
            function = _FunctionReader(self._globals_and_constants).read(self._lines, definition)
            functions[function.name] = function
        return Module(
            lines=self._lines,
            layout=DataLayout(self._settings.get("target datalayout", ""), self._named_types),
            metadata=Metadata(self._settings.get("source_filename", ""), self._metadata_nodes),
            functions=functions,
            declared=self._declared,
            variables=self._variables,
        )

    def _read_top_level(self, line: str) -> None:
        name, _, rest = line.partition(" = ")
        if line[0] == "!":
            self._metadata_nodes[name] = rest
        elif line.startswith("declare "):
            self._declared.add(_FUNCTION_NAME.findall(line)[0])
        elif variable := _GLOBAL_VARIABLE.match(line):
            self._read_variable(name, variable)
        elif rest.startswith("type "):
            self._named_types[name] = rest.removeprefix("type ")
        else:
            self._settings[name] = unquote(rest)

    def _read_variable(self, name: str, match: re.Match[str]) -> None:
        fields = split_outside_brackets(match["fields"])
        ir_type, initialiser = type_and_value(fields[0])
        section = _SECTION.search(match["fields"])
        address = Value(name, "global", "ptr", pointee_type=ir_type)
        self._globals_and_constants[name] = address
        self._variables[address] = GlobalVariable(
            initialiser=initialiser,
            is_constant=match["keyword"] == "constant",
            section=unquote(section[1]) if section else "",
        )


class _FunctionReader:
    """A value or a block may be used before it is defined, so each is made at its first mention and filled in later."""

    def __init__(self, globals_and_constants: dict[str, Value]) -> None:
        self._globals_and_constants = globals_and_constants
        self._locals: dict[str, Value] = {}
        self._blocks: dict[str, Block] = {}

    def read(self, lines: list[str], definition: range) -> Function:
        header = lines[definition.start]
        name = _FUNCTION_NAME.search(header)
        assert name
        return Function(
            name=name[1],
            is_internal=header.startswith(_INTERNAL_DEFINITIONS),
            line_index=definition.start,
            arguments=self._read_arguments(header[name.end() - 1 :]),
            blocks=self._read_blocks(lines, definition[1:]),
        )

    def _read_arguments(self, from_bracket: str) -> list[Value]:
        in_brackets = split_outside_brackets(from_bracket, " ")[0]
        arguments: list[Value] = []
        for field in split_outside_brackets(in_brackets[1:-1]):
            if field in ("", "..."):
                continue
            argument = self._operand(field)
            argument.opcode = "argument"
            argument.argument_number = len(arguments)
            arguments.append(argument)
        return arguments

    def _read_blocks(self, lines: list[str], body: range) -> list[Block]:
        blocks = []
        if lines[body.start].startswith(" "):
            blocks.append(Block(""))  # the entry may have no label
        for index in body:
            line = lines[index]
            if not _is_indented_or_blank(line):
                label, _, _ = line.partition(":")
                blocks.append(self._block(f"%{label}"))
            elif line[2:3] not in ("", " ", "]"):  # not the rest of a switch, nor a debug record
                self._read_instruction(line, index, blocks[-1])
            if "label %" in line:
                self._add_edges(line, blocks[-1])
        return blocks

    def _add_edges(self, line: str, source: Block) -> None:
        for name in _BRANCH_TARGET.findall(line):
            target = self._block(name)
            source.successors.append(target)
            target.predecessors.append(source)

    def _read_instruction(self, line: str, line_index: int, block: Block) -> None:
        text, _, _metadata = line[2:].partition(", !")
        if text[0] == "%":
            name, _, text = text.partition(" = ")
            value = self._value("", name)
        else:
            value = Value("")
        value.block = block
        value.line_index = line_index
        block.instructions.append(value)
        opcode, _, rest = text.partition(" ")
        if opcode in _CALL_PREFIXES:
            opcode, _, rest = rest.partition(" ")
        if rest.startswith("atomic "):
            rest = _ATOMIC_ORDERING.sub("", rest)
        # A use states the type, where a definition only suggests it: it may give a vector.
        type_at_earlier_use = value.type
        self._fill(value, opcode, rest)
        value.type = type_at_earlier_use or value.type

    def _fill(self, value: Value, opcode: str, rest: str) -> None:
        """`rest` is the text that follows the opcode."""
        value.opcode = opcode
        if opcode in ("call", "invoke", "callbr"):
            self._fill_call(value, rest)
        elif opcode == "load":
            self._fill_load(value, rest)
        elif opcode in ("getelementptr", "alloca"):
            self._fill_address(value, rest)
        elif opcode in _BINARY_OPERATORS:
            self._fill_binary_operator(value, rest)
        elif opcode in ("icmp", "fcmp"):
            self._fill_comparison(value, rest)
        elif opcode in CASTS:
            source, _, value.type = rest.rpartition(" to ")
            value.operands = (self._operand(source),)
        elif opcode == "phi":
            self._fill_phi(value, rest)
        elif opcode == "switch":
            condition, _, _ = rest.partition(", label")
            value.operands = self._operands([condition])
        else:
            value.operands = self._operands(split_outside_brackets(rest))
            if opcode in ("select", "fneg", "freeze"):
                value.type = value.operands[-1].type

    def _fill_call(self, value: Value, rest: str) -> None:
        target, _, arguments = _target_with_arguments(rest).partition("(")
        value.opcode = "call"
        if target.startswith("@"):
            value.called_symbol = target
            value.callee = _callee_name(target)
        elif target.startswith("%"):
            value.called_pointer = self._value("ptr", target)
        value.type = value.type or type_and_value(rest).type
        value.operands = self._operands(split_outside_brackets(arguments.removesuffix(")")))

    def _fill_load(self, value: Value, rest: str) -> None:
        fields = split_outside_brackets(rest)
        value.type = type_and_value(fields[0]).type
        value.operands = (self._operand(fields[1]),)

    def _fill_address(self, value: Value, rest: str) -> None:
        first, *others = split_outside_brackets(rest)
        value.type = "ptr"
        value.pointee_type = type_and_value(first).type
        value.operands = self._operands(others)

    def _fill_binary_operator(self, value: Value, rest: str) -> None:
        if value.opcode == "or" and rest.startswith("disjoint "):
            value.opcode = "add"  # that is the optimiser's way to write it
        value.operands = self._operands_of_one_type(rest)
        value.type = value.operands[0].type

    def _fill_comparison(self, value: Value, rest: str) -> None:
        value.operands = self._operands_of_one_type(rest)
        flags_and_predicate, _, _ = rest.partition(f" {value.operands[0].type} ")
        value.predicate = flags_and_predicate.split(" ")[-1]
        value.type = "i1"

    def _fill_phi(self, value: Value, rest: str) -> None:
        first, *other_pairs = split_outside_brackets(rest)
        value.type, first_pair = type_and_value(first)
        incoming = []
        for pair in (first_pair, *other_pairs):
            name, _block = split_outside_brackets(pair.removeprefix("[ ").removesuffix(" ]"))
            incoming.append(self._value(value.type, name))
        value.operands = tuple(incoming)

    def _operands_of_one_type(self, rest: str) -> tuple[Value, Value]:
        """Only the first of the two is written with its type."""
        fields = split_outside_brackets(rest)
        left = self._operand(fields[0])
        return left, self._value(left.type, fields[1])

    def _operands(self, fields: list[str]) -> tuple[Value, ...]:
        operands = []
        for field in fields:
            ir_type, name = type_and_value(field)
            if name and ir_type not in ("label", "metadata"):
                operands.append(self._value(ir_type, name))
        return tuple(operands)

    def _operand(self, field: str) -> Value:
        ir_type, name = type_and_value(field)
        return self._value(ir_type, name)

    def _value(self, ir_type: str, name: str) -> Value:
        if name[0] != "%":
            return self._global_or_constant(ir_type, name)
        if name not in self._locals:
            self._locals[name] = Value(name)
        value = self._locals[name]
        value.type = ir_type or value.type
        return value

    def _global_or_constant(self, ir_type: str, name: str) -> Value:
        known = self._globals_and_constants
        if name[0] == "@":
            if name not in known:
                known[name] = Value(name, "global", ir_type)
            return known[name]
        key = f"{ir_type} {name}"
        if key not in known:
            known[key] = self._constant(ir_type, name)
        return known[key]

    def _constant(self, ir_type: str, text: str) -> Value:
        """A constant expression that computes an address or casts is read as the instruction would be."""
        value = Value(text, "constant", ir_type)
        opcode, _, rest = text.partition(" ")
        if opcode == "getelementptr" or opcode in CASTS:
            in_brackets = split_outside_brackets(rest, " ")[-1]
            self._fill(value, opcode, in_brackets[1:-1])
        return value

    def _block(self, name: str) -> Block:
        if name not in self._blocks:
            self._blocks[name] = Block(name)
        return self._blocks[name]


def _is_indented_or_blank(line: str) -> bool:
    """A comment counts as blank."""
    return not line or line[0] in " ;"


def _target_with_arguments(call: str) -> str:
    """The word such as "@f(i32 %x)". Operand bundles and attributes may follow it."""
    words = reversed(split_outside_brackets(call, " "))
    return next(word for word in words if word.endswith(")") and not word.startswith(("[", "memory(")))


def _callee_name(symbol: str) -> str:
    name = symbol.removeprefix("@")
    if name.startswith("llvm."):
        return ".".join(name.split(".")[:2])
    return name
