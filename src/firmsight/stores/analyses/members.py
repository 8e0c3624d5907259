"""What a whole module does with each global and each struct member, whichever object it belongs to."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from firmsight.stores.analyses.body import Body
from firmsight.stores.analyses.forms import INTEGER_CASTS, Form, steps
from firmsight.stores.ir.model import Module, Value
from firmsight.stores.ir.syntax import split, typed
from firmsight.stores.store import Kind, Store

ZERO, COUNTED, COMPUTED = "0", "counted", "computed"
_MOST_LINKS = 4


@dataclass
class Usage:
    written: Counter[str] = field(default_factory=Counter)  # by each constant, COUNTED and COMPUTED
    always_written: Counter[str] = field(default_factory=Counter)  # the same, for stores under no condition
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
    return (
        COUNTED
        if is_stepped and body.loaded_from(uncast(value.operands[0])) == body.forms.of(store.pointer)
        else COMPUTED
    )


class Members:
    def __init__(self, module: Module, bodies: list[Body]) -> None:
        self._module = module
        self._usages: dict[str, Usage] = defaultdict(Usage)
        self._initial_values: dict[tuple[str, str], list[str]] = {}
        for body in bodies:
            self._add(body)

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

    def _add(self, body: Body) -> None:
        for store in body.stores:
            if store.kind is not Kind.COPY and (usage := self.usage(store.instruction, store.pointer)):
                usage.written[summary := summary_of(body, store)] += 1
                usage.always_written[summary] += not body.flow.nesting.get(store.instruction.block)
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
                    return f"{members[-1].container}+{members[-1].offset}{suffix}"
            elif pointer.op == "load" and not suffix:
                suffix = "[]"
            else:
                break
            pointer = pointer.operands[0]
        return ""


def name_of(pointer: Value) -> str:
    """What the source calls the variable or member, as far as the names of values tell."""
    for _ in range(_MOST_LINKS):
        if pointer.op not in ("getelementptr", "load") or not re.match(
            r"%(\d|arrayidx|arraydecay|add\.ptr|incdec)|get", pointer.name
        ):
            break
        pointer = pointer.operands[0]
    return re.sub(r"(\.(i|\d+|addr))*\d*$", "", pointer.name[1:]).rpartition(".")[2]
