"""Each integer and pointer as a linear form, so that two spellings of one address compare equal."""

from __future__ import annotations

from typing import NamedTuple

from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.module import INTEGER_CASTS, POINTER_CASTS, Value

_MAX_TERMS = 6
_MAX_VISITED = 32
_MAX_SHIFT = 63


class LinearForm(NamedTuple):
    """base + offset + the sum of the terms, each a value times a scale."""

    base: Value | None = None  # the object that a pointer points into
    offset: int = 0
    terms: frozenset[tuple[Value, int]] = frozenset()

    def plus(self, other: LinearForm, scale: int = 1) -> LinearForm:
        """The other's base is left out."""
        offset = self.offset + other.offset * scale
        if not other.terms:
            return LinearForm(self.base, offset, self.terms)
        scales = dict(self.terms)
        for value, other_scale in other.terms:
            scales[value] = scales.get(value, 0) + other_scale * scale
            if not scales[value]:
                del scales[value]
        return LinearForm(self.base, offset, frozenset(scales.items()))

    def minus(self, other: LinearForm) -> LinearForm:
        return self.plus(other, scale=-1)

    def times(self, scale: int) -> LinearForm:
        return LinearForm().plus(self, scale)


class GepIndex(NamedTuple):
    """One index of a getelementptr."""

    container: str  # the type that it indexes; empty for the first index, which steps over whole objects
    value: Value
    scale: int = 0  # 0 for a struct's member
    offset: int = 0  # of that member


def gep_indices(pointer: Value, layout: DataLayout) -> list[GepIndex]:
    ir_type = pointer.pointee_type
    indices: list[GepIndex] = []
    for index in pointer.operands[1:]:
        container = layout.of(ir_type)
        if not indices:
            indices.append(GepIndex("", index, scale=container.stride))
        elif container.members and index.integer is not None:
            member = container.members[index.integer]
            indices.append(GepIndex(ir_type, index, offset=member.offset))
            ir_type = member.type
        else:
            element = layout.of(container.element_type)
            indices.append(GepIndex(ir_type, index, scale=element.stride))
            ir_type = container.element_type
    return indices


def underlying_objects(pointer: Value) -> list[Value]:
    """What a pointer starts from, through offsets and merges, other than null. Just itself, if the search is long."""
    objects = []
    seen = {pointer}
    pending = [pointer]
    while pending:
        if len(seen) > _MAX_VISITED:
            return [pointer]
        value = pending.pop()
        sources: tuple[Value, ...] = ()
        if value.opcode == "getelementptr" or value.opcode in POINTER_CASTS:
            sources = value.operands[:1]
        elif value.is_merge:
            sources = value.data_operands
        elif not value.is_constant:
            objects.append(value)
        for source in sources:
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return objects


class ValueNumbering:
    """Values that are known to be equal share a leader, and so a form. Each must be added after its operands."""

    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout
        self._leaders: dict[Value, Value] = {}
        self._expressions: dict[tuple[object, ...], Value] = {}
        self._forms: dict[Value, LinearForm] = {}

    def leader(self, value: Value) -> Value:
        return self._leaders.get(value, value)

    def form(self, value: Value) -> LinearForm:
        leader = self._leaders.get(value, value)
        if leader not in self._forms:
            self._forms[leader] = self._find_form(leader)
        return self._forms[leader]

    def equate(self, value: Value, earlier: Value) -> None:
        self._leaders[value] = self.leader(earlier)

    def add(self, value: Value) -> None:
        """For an instruction that depends on nothing but its operands."""
        operands = tuple(map(self.leader, value.operands))
        expression = (value.opcode, value.type, value.pointee_type, value.predicate, operands)
        self._leaders[value] = self._expressions.setdefault(expression, value)
        self.form(value)  # at once, or a long chain would recurse

    def _find_form(self, value: Value) -> LinearForm:
        form = self._pointer_form(value) if value.type == "ptr" else self._integer_form(value)
        if len(form.terms) > _MAX_TERMS:
            return _opaque(value, form.base)
        return form

    def _pointer_form(self, pointer: Value) -> LinearForm:
        if pointer.opcode in POINTER_CASTS:
            return self.form(pointer.operands[0])
        if pointer.opcode == "getelementptr":
            return self._gep_form(pointer)
        if pointer.is_merge:
            return self._merged_pointer_form(pointer)
        return LinearForm(pointer)

    def _gep_form(self, pointer: Value) -> LinearForm:
        form = self.form(pointer.operands[0])
        for index in gep_indices(pointer, self._layout):
            if index.scale:
                form = form.plus(self.form(index.value), index.scale)
            else:
                form = form.plus(LinearForm(offset=index.offset))
        return form

    def _merged_pointer_form(self, pointer: Value) -> LinearForm:
        objects = underlying_objects(pointer)
        if len(objects) != 1 or objects[0] is pointer:
            return LinearForm(pointer)
        start = objects[0]
        moves = any(incoming is not start and not incoming.is_constant for incoming in pointer.operands[-2:])
        if moves:
            return self.form(start).plus(_opaque(pointer))
        return self.form(start)

    def _integer_form(self, value: Value) -> LinearForm:
        number = value.integer
        if number is not None:
            return LinearForm(offset=number)
        if value.opcode in INTEGER_CASTS:
            return self.form(value.operands[0])
        if value.opcode not in ("add", "sub", "mul", "shl"):
            return _opaque(value)
        left, right = map(self.form, value.operands)
        match value.opcode:
            case "add":
                return left.plus(right)
            case "sub":
                return left.minus(right)
            case "mul" if not right.terms:
                return left.times(right.offset)
            case "mul" if not left.terms:
                return right.times(left.offset)
            case "shl" if not right.terms and 0 <= right.offset <= _MAX_SHIFT:
                return left.times(1 << right.offset)
        return _opaque(value)


def _opaque(value: Value, base: Value | None = None) -> LinearForm:
    """With the value as its only term."""
    return LinearForm(base, 0, frozenset({(value, 1)}))
