"""What a whole module does with each global and each struct member, whichever object it belongs to."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from firmsight.stores.dataflow.body import Body
from firmsight.stores.dataflow.calls import CallGraph
from firmsight.stores.dataflow.forms import INTEGER_CASTS, Form, steps
from firmsight.stores.dataflow.names import allocates_zeros
from firmsight.stores.ir.model import Module, Value
from firmsight.stores.ir.syntax import split, typed
from firmsight.stores.store import Kind, Store

ZERO, COUNTED, COMPUTED = "0", "counted", "computed"
_MOST_LINKS = 4


@dataclass
class Usage:
    written: Counter[str] = field(default_factory=Counter)  # by each constant, COUNTED and COMPUTED
    # Which of those some store writes under no condition, under one at most, and in a loop:
    always_written: set[str] = field(default_factory=set)
    written_shallowly: set[str] = field(default_factory=set)
    written_in_loops: set[str] = field(default_factory=set)
    container_size: int = -1  # of the struct that has this member
    loads: int = 0
    is_tested: bool = False  # against zero


def uncast(value: Value) -> Value:
    while value.op in INTEGER_CASTS:
        value = value.operands[0]
    return value


def summary_of(body: Body, store: Store) -> str:
    value = uncast(store.value)
    if value.is_constant:
        return ZERO if value.is_zero else value.name
    is_stepped = value.op in ("add", "sub", "getelementptr")
    is_counted = is_stepped and body.loaded_from(uncast(value.operands[0])) == body.forms.of(store.pointer)
    return COUNTED if is_counted else COMPUTED


class Members:
    def __init__(self, module: Module, graph: CallGraph) -> None:
        self._module = module
        self._usages: dict[str, Usage] = defaultdict(Usage)
        self._initial_values: dict[tuple[str, str], list[str]] = {}
        self.cleared_sizes: set[int | None] = set()  # of the objects that are filled with zeros or allocated so
        for body in graph.bodies.values():
            self._add_writes(body, body in graph.in_loops)
            self._add_reads(body)

    def usage(self, access: Value, pointer: Value) -> Usage | None:
        key = self._key(access, pointer)
        return self._usages[key] if key else None

    def initial_value(self, address: Form) -> str:
        """Of a global that is defined here: a constant, or ZERO. Empty if that is not known."""
        variable = self._module.variables.get(address.base) if address.base else None
        if not variable or not address.base:
            return ""
        kind, text, offset = address.base.detail, variable.initialiser, address.offset
        while text[:1] in ("[", "{", "<") and not address.terms:
            if (kind, text) not in self._initial_values:
                self._initial_values[kind, text] = split(text.removeprefix("<{").removesuffix("}>")[1:-1].strip())
            parts, shape = self._initial_values[kind, text], self._module.layout.shape(kind)
            if shape.members:
                number = sum(start <= offset for start, _ in shape.members) - 1
                offset -= shape.members[number][0]
            else:
                number, offset = divmod(offset, self._module.layout.shape(shape.element).stride or 1)
            kind, text = typed(parts[number]) if 0 <= number < len(parts) else ("", "")
        return ZERO if Value(text).is_zero else "" if text[:1] in ("[", "{", "<", "c") else text

    def _add_writes(self, body: Body, is_called_in_loop: bool) -> None:
        self.cleared_sizes.update(
            size.integer for call in filter(allocates_zeros, body.calls) for size in call.operands
        )
        for store in body.stores:
            if store.kind is Kind.FILL and store.value.is_zero:
                self.cleared_sizes.add(store.size)
            if store.kind is not Kind.COPY and (usage := self.usage(store.instruction, store.pointer)):
                summary = summary_of(body, store)
                conditions = body.flow.condition_count(store.instruction.block)
                usage.written[summary] += 1
                if conditions <= 0:
                    usage.always_written.add(summary)
                if conditions <= 1:
                    usage.written_shallowly.add(summary)
                if is_called_in_loop or body.flow.depth(store.instruction.block):
                    usage.written_in_loops.add(summary)

    def _add_reads(self, body: Body) -> None:
        for instruction in body.instructions:
            if instruction.op == "load" and (usage := self.usage(instruction, instruction.operands[0])):
                usage.loads += 1
            elif instruction.op == "icmp" and instruction.operands[1].is_zero:
                tested = uncast(instruction.operands[0])
                if tested.op == "load" and (usage := self.usage(tested, tested.operands[0])):
                    usage.is_tested = True

    def _key(self, access: Value, pointer: Value) -> str:
        """The innermost member on the way to the address; with [] for what that member points to."""
        if member := self._module.metadata.member(self._module.lines[access.position]):
            return member
        suffix = ""
        for _ in range(_MOST_LINKS):
            if pointer.op == "global":
                return pointer.name + suffix
            if pointer.op == "getelementptr":
                members = [step for step in steps(pointer, self._module.layout) if not step.scale]
                if members:
                    key = f"{members[-1].container}+{members[-1].offset}{suffix}"
                    self._usages[key].container_size = self._module.layout.shape(members[-1].container).size
                    return key
            elif pointer.op == "load" and not suffix:
                suffix = "[]"
            else:
                break
            pointer = pointer.operands[0]
        return ""
