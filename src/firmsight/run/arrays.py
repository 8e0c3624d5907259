"""Compares the layout of a NumPy array's records with that of a C struct."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.variables import BIT_FIELD, ElementType

_RAW = "V"  # NumPy's kinds for bytes with no type, and for text
_TEXT = "S"
_CHARACTERS = ("i1", "u1")


@dataclass(frozen=True)
class _Field:
    """One number, or one run of bytes, within a record or a struct."""

    path: str  # such as taps[2].gain; empty if it has no name
    offset: int
    size: int
    scalar: str
    is_in_union: bool = False

    @property
    def span(self) -> range:
        return range(self.offset, self.offset + self.size)

    def __str__(self) -> str:
        kinds = {BIT_FIELD: "bit field", _RAW: "bytes", _TEXT: "text"}
        kind = kinds.get(self.scalar) or np.dtype(self.scalar).name
        return f"{kind} {self.path}".strip()


def layout_difference(records: NDArray[Any], struct: ElementType) -> str | None:
    """The first way in which the records' bytes would mean something else to the program, as a clause."""
    size = records.dtype.itemsize
    fields = list(_record_fields(records.dtype, "", 0))
    if size != struct.size:
        # Pairs of floats may fill an array of floats.
        has_one_type = len(struct.scalars) == 1 and {field.scalar for field in fields} == struct.scalars
        has_gaps = sum(field.size for field in fields) != size
        if has_one_type and not has_gaps and not reaches_padding(records.nbytes, struct):
            return None
        return f"a record has {size} bytes, and an element of the variable has {struct.size}"
    members = list(_struct_fields(struct, "", 0, False))
    return _type_difference(records, fields, members) or _order_difference(fields, members)


def reaches_padding(byte_count: int, struct: ElementType) -> bool:
    """Whether any of so many bytes, from the start of an array of these structs, would be in no member."""
    return not _is_dense(struct) and any(_padding(struct, min(byte_count, struct.size)))


def _is_dense(element: ElementType) -> bool:
    """A quick answer for the usual struct, which may hold large arrays."""
    if not element.members:
        return True
    filled = sum(member.count * member.element.size for member in element.members)
    return filled == element.size and not element.is_union and all(_is_dense(each.element) for each in element.members)


def _padding(struct: ElementType, byte_count: int) -> Iterator[bool]:
    used = {offset for member in _struct_fields(struct, "", 0, False) for offset in member.span}
    return (offset not in used for offset in range(byte_count))


def _type_difference(records: NDArray[Any], fields: list[_Field], members: list[_Field]) -> str | None:
    members_at: dict[int, list[_Field]] = defaultdict(list)
    for member in members:
        for offset in member.span:
            members_at[offset].append(member)
    image = np.frombuffer(records.tobytes(), np.uint8).reshape(records.size, records.dtype.itemsize)
    for field in fields:
        overlapped = [member for offset in field.span for member in members_at[offset]]
        if field.scalar == _RAW:
            continue
        if overlapped and not _agrees(field, overlapped):
            other = next(member for member in overlapped if not _agrees(field, [member]))
            return f"at byte {field.offset} a record has {field}, and the variable has {other}"
        if not overlapped and image[:, field.offset : field.span.stop].any():  # zeros are padding spelled out
            return f"at byte {field.offset} a record has {field}, and the variable has padding"
    given = {offset for field in fields for offset in field.span}
    for member in members:
        if not member.is_in_union and not given.issuperset(member.span):
            return f"at byte {member.offset} a record has padding, and the variable has {member}"
    return None


def _agrees(field: _Field, overlapped: list[_Field]) -> bool:
    if field.scalar == _TEXT:
        fitting = [member for member in overlapped if member.scalar in _CHARACTERS]
    else:
        fitting = [member for member in overlapped if (member.offset, member.scalar) == (field.offset, field.scalar)]
    if field.scalar[0] in "iu":  # NumPy has no bit fields, so an integer stands for all that share its bytes
        fitting += [member for member in overlapped if member.scalar == BIT_FIELD]
    allowed = set(fitting)
    return bool(allowed) and all(member in allowed or member.is_in_union for member in overlapped)


def _order_difference(fields: list[_Field], members: list[_Field]) -> str | None:
    """Names need not be the struct's. But one that is shows which of two members of one type is meant."""
    offsets = {member.path: member.offset for member in members if member.path}
    for field in fields:
        offset = offsets.get(field.path, field.offset)
        if offset != field.offset:
            return f"a record has {field.path} at byte {field.offset}, and the variable has it at byte {offset}"
    return None


def _record_fields(given: np.dtype[Any], path: str, offset: int) -> Iterator[_Field]:
    if given.subdtype:
        base, shape = given.subdtype
        count = math.prod(shape)
        for index in range(count):
            yield from _record_fields(base, _indexed(path, index, count), offset + index * base.itemsize)
    elif given.names is not None and given.fields is not None:
        is_unnamed = all(name == f"f{number}" for number, name in enumerate(given.names))  # as NumPy numbers them
        for name in given.names:
            inner_path = _joined(path, f"({name})" if is_unnamed else name)
            yield from _record_fields(given[name], inner_path, offset + given.fields[name][1])
    elif given.kind == "c":  # C keeps a complex number as two floats
        yield from _record_fields(np.dtype((f"<f{given.itemsize // 2}", 2)), path, offset)
    else:
        scalar = given.kind if given.kind in (_RAW, _TEXT) else given.str[1:]
        yield _Field(path, offset, given.itemsize, scalar)


def _struct_fields(element: ElementType, path: str, offset: int, is_in_union: bool) -> Iterator[_Field]:
    if not element.members:
        for scalar in element.scalars:
            width = element.size if scalar == BIT_FIELD else int(scalar[1:])
            count = element.size // width  # two for a complex number
            for index in range(count):
                yield _Field(_indexed(path, index, count), offset + index * width, width, scalar, is_in_union)
    for member in element.members:
        for index in range(member.count):
            inner_path = _indexed(_joined(path, member.name), index, member.count)
            inner_offset = offset + member.offset + index * member.element.size
            yield from _struct_fields(member.element, inner_path, inner_offset, is_in_union or element.is_union)


def _joined(path: str, name: str) -> str:
    return ".".join(filter(None, (path, name)))


def _indexed(path: str, index: int, count: int) -> str:
    return f"{path}[{index}]" if count > 1 else path
