"""What a whole module does with each global and each struct member, whichever object it belongs to."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from firmsight.stores.dataflow.function_info import CallGraph, FunctionInfo
from firmsight.stores.dataflow.linear_forms import LinearForm, gep_indices
from firmsight.stores.dataflow.source_names import allocates_zeros
from firmsight.stores.ir.module import ZEROS, Module, Value
from firmsight.stores.ir.syntax import TypedText, split_outside_brackets, type_and_value
from firmsight.stores.store import Store, StoreKind

# An abstract value is one of these, or the text of a constant other than zero.
AbstractValue = str
ZERO = "0"
STEPPED = "stepped"  # the old value, plus or minus something
COMPUTED = "computed"

_MAX_LINKS = 4
_AGGREGATE_STARTS = ("[", "{", "<")
_STRING_START = "c"


@dataclass
class Usage:
    """Of one global or member."""

    written: Counter[AbstractValue] = field(default_factory=Counter)  # how many stores write each
    written_unconditionally: set[AbstractValue] = field(default_factory=set)
    written_under_one_condition_at_most: set[AbstractValue] = field(default_factory=set)
    written_in_loops: set[AbstractValue] = field(default_factory=set)
    container_size: int = -1  # of the struct that has this member
    loads: int = 0
    is_tested_against_zero: bool = False


def abstract_constant(constant: Value) -> AbstractValue:
    if constant.is_zero:
        return ZERO
    return constant.name


def abstract_value(info: FunctionInfo, store: Store) -> AbstractValue:
    value = store.value.without_casts()
    if value.is_constant:
        return abstract_constant(value)
    if value.opcode in ("add", "sub", "getelementptr"):
        start = value.operands[0].without_casts()
        if info.loaded_from(start) == info.values.form(store.pointer):
            return STEPPED
    return COMPUTED


class MemberUsage:
    def __init__(self, module: Module, call_graph: CallGraph) -> None:
        self._module = module
        self._usages: dict[str, Usage] = defaultdict(Usage)
        self._split_initialisers: dict[str, list[str]] = {}
        self.cleared_sizes: set[int | None] = set()  # of the objects that are filled with zeros or allocated so
        for info in call_graph.functions.values():
            self._add_cleared_sizes(info)
            self._add_reads(info)
            for store in info.stores:
                self._add_write(info, store, is_called_in_loop=info in call_graph.called_in_loops)

    def of_store(self, store: Store) -> Usage | None:
        return self._usage(store.instruction, store.pointer)

    def of_load(self, load: Value) -> Usage | None:
        return self._usage(load, load.address)

    def initial_value(self, address: LinearForm) -> AbstractValue | None:
        """Of a global that is defined here. None if that is not known."""
        base = address.base
        if base is None or base not in self._module.variables:
            return None
        initialiser = TypedText(base.pointee_type, self._module.variables[base].initialiser)
        offset = address.offset
        while initialiser.value.startswith(_AGGREGATE_STARTS):
            if address.terms:
                return None
            initialiser, offset = self._part_at(initialiser, offset)
        if initialiser.value in ZEROS:
            return ZERO
        if not initialiser.value or initialiser.value.startswith(_STRING_START):
            return None
        return initialiser.value

    def _part_at(self, aggregate: TypedText, offset: int) -> tuple[TypedText, int]:
        """The member or element of a constant that holds this offset, and the offset within that."""
        layout = self._module.layout.of(aggregate.type)
        if layout.members:
            started = [member for member in layout.members if member.offset <= offset]
            number = len(started) - 1
            offset -= layout.members[number].offset
        else:
            stride = self._module.layout.of(layout.element_type).stride or 1
            number, offset = divmod(offset, stride)
        parts = self._parts_of(aggregate.value)
        if not 0 <= number < len(parts):
            return TypedText("", ""), offset
        return type_and_value(parts[number]), offset

    def _parts_of(self, constant: str) -> list[str]:
        if constant not in self._split_initialisers:
            inside_brackets = constant.removeprefix("<{").removesuffix("}>")[1:-1]
            self._split_initialisers[constant] = split_outside_brackets(inside_brackets.strip())
        return self._split_initialisers[constant]

    def _add_cleared_sizes(self, info: FunctionInfo) -> None:
        for call in info.calls:
            if allocates_zeros(call):
                self.cleared_sizes.update(operand.integer for operand in call.operands)
        for store in info.stores:
            if store.kind is StoreKind.FILL and store.value.is_zero:
                self.cleared_sizes.add(store.size)

    def _add_write(self, info: FunctionInfo, store: Store, is_called_in_loop: bool) -> None:
        if store.kind is StoreKind.COPY:
            return
        usage = self.of_store(store)
        if not usage:
            return
        value = abstract_value(info, store)
        block = store.instruction.block
        condition_count = info.flow.condition_count(block)
        usage.written[value] += 1
        if condition_count <= 0:
            usage.written_unconditionally.add(value)
        if condition_count <= 1:
            usage.written_under_one_condition_at_most.add(value)
        if is_called_in_loop or info.flow.loop_depth(block):
            usage.written_in_loops.add(value)

    def _add_reads(self, info: FunctionInfo) -> None:
        for instruction in info.instructions:
            if instruction.opcode == "load":
                if usage := self.of_load(instruction):
                    usage.loads += 1
            elif instruction.opcode == "icmp" and instruction.operands[1].is_zero:
                self._add_test_against_zero(instruction.operands[0].without_casts())

    def _add_test_against_zero(self, tested: Value) -> None:
        if tested.opcode != "load":
            return
        if usage := self.of_load(tested):
            usage.is_tested_against_zero = True

    def _usage(self, access: Value, pointer: Value) -> Usage | None:
        """That of the innermost member or global on the way to the address. What one points to has its own."""
        if tag := self._module.metadata.member_tag(self._module.text_of(access)):
            return self._usages[tag]
        dereference = ""
        for _ in range(_MAX_LINKS):
            if pointer.opcode == "global":
                return self._usages[pointer.name + dereference]
            if pointer.opcode == "getelementptr":
                if usage := self._usage_of_member(pointer, dereference):
                    return usage
            elif pointer.opcode == "load" and not dereference:
                dereference = "[]"
            else:
                break
            pointer = pointer.operands[0]
        return None

    def _usage_of_member(self, pointer: Value, dereference: str) -> Usage | None:
        layout = self._module.layout
        for index in reversed(gep_indices(pointer, layout)):
            if not index.scale:
                usage = self._usages[f"{index.container}+{index.offset}{dereference}"]
                usage.container_size = layout.of(index.container).size
                return usage
        return None
