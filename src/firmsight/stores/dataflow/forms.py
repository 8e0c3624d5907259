"""Each integer and pointer as a linear form, so that two spellings of one address compare equal."""

from __future__ import annotations

from typing import NamedTuple

from firmsight.stores.ir.layout import Layout
from firmsight.stores.ir.model import Value

INTEGER_CASTS = frozenset(("sext", "zext", "trunc", "freeze"))
POINTER_CASTS = frozenset(("bitcast", "addrspacecast"))
_MOST_TERMS = 6
_MOST_VISITED = 32


class Form(NamedTuple):
    """base + offset + the sum of the terms, each a value times a scale."""

    base: Value | None = None  # the object that a pointer points into
    offset: int = 0
    terms: frozenset[tuple[Value, int]] = frozenset()

    def plus(self, other: Form, scale: int = 1) -> Form:
        terms = self.terms
        if other.terms:
            scales = dict(terms)
            for value, factor in other.terms:
                scales[value] = scales.get(value, 0) + factor * scale
            terms = frozenset(term for term in scales.items() if term[1])
        return Form(self.base, self.offset + other.offset * scale, terms)


class Step(NamedTuple):
    """One index of a getelementptr."""

    container: str  # the type that it indexes; empty for the first index, which steps over whole objects
    value: Value
    scale: int  # 0 for a struct's member
    offset: int


def steps(pointer: Value, layout: Layout) -> list[Step]:
    kind, found = pointer.detail, []
    for number, index in enumerate(pointer.operands[1:]):
        shape = layout.shape(kind)
        if number == 0:
            found.append(Step("", index, shape.stride, 0))
        elif shape.members and index.integer is not None:
            offset, member = shape.members[index.integer]
            found.append(Step(kind, index, 0, offset))
            kind = member
        else:
            found.append(Step(kind, index, layout.shape(shape.element).stride, 0))
            kind = shape.element
    return found


def roots(pointer: Value) -> list[Value]:
    """What a pointer starts from, through offsets and merges, other than null."""
    found, seen, pending = [], {pointer}, [pointer]
    while pending:
        if len(seen) > _MOST_VISITED:
            return [pointer]
        value = pending.pop()
        if value.op == "getelementptr" or value.op in POINTER_CASTS:
            sources = value.operands[:1]
        elif value.op in ("phi", "select"):
            sources = value.operands[value.op == "select" :]
        else:
            found += [] if value.is_constant else [value]
            continue
        pending += [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources)
    return found


class Forms:
    """Values must be `define`d after their operands. Equal values share a leader."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._leaders: dict[Value, Value] = {}
        self._expressions: dict[tuple[object, ...], Value] = {}
        self._forms: dict[Value, Form] = {}

    def leader(self, value: Value) -> Value:
        return self._leaders.get(value, value)

    def of(self, value: Value) -> Form:
        value = self._leaders.get(value, value)
        if value not in self._forms:
            self._forms[value] = self._work_out(value)
        return self._forms[value]

    def equate(self, value: Value, earlier: Value) -> None:
        self._leaders[value] = self.leader(earlier)

    def define(self, value: Value) -> None:
        """For an instruction that depends on nothing but its operands."""
        expression = value.op, value.type, value.detail, *map(self.leader, value.operands)
        self._leaders[value] = self._expressions.setdefault(expression, value)
        self.of(value)  # now, or a long chain would recurse

    def _work_out(self, value: Value) -> Form:
        if value.type == "ptr":
            form = self._of_pointer(value)
            return form if len(form.terms) <= _MOST_TERMS else Form(form.base, 0, frozenset({(value, 1)}))
        linear = self._of_integer(value)
        return linear if linear and len(linear.terms) <= _MOST_TERMS else Form(terms=frozenset({(value, 1)}))

    def _of_pointer(self, pointer: Value) -> Form:
        if pointer.op in POINTER_CASTS:
            return self.of(pointer.operands[0])
        if pointer.op == "getelementptr":
            form = self.of(pointer.operands[0])
            for step in steps(pointer, self._layout):
                form = form.plus(self.of(step.value), step.scale) if step.scale else form.plus(Form(None, step.offset))
            return form
        if pointer.op in ("phi", "select") and len(starts := roots(pointer)) == 1 and starts[0] is not pointer:
            moves = any(each is not starts[0] and not each.is_constant for each in pointer.operands[-2:])
            return self.of(starts[0]).plus(Form(terms=frozenset({(pointer, 1)})), moves)
        return Form(pointer)

    def _of_integer(self, value: Value) -> Form | None:
        if value.integer is not None:
            return Form(None, value.integer)
        if value.op in INTEGER_CASTS:
            return self.of(value.operands[0])
        if value.op not in ("add", "sub", "mul", "shl"):
            return None
        left, right = map(self.of, value.operands)
        if value.op in ("add", "sub"):
            return left.plus(right, 1 if value.op == "add" else -1)
        if not right.terms and (value.op == "mul" or 0 <= right.offset < 64):
            return Form().plus(left, right.offset if value.op == "mul" else 1 << right.offset)
        return Form().plus(right, left.offset) if value.op == "mul" and not left.terms else None
