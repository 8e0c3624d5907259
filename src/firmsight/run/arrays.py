"""Fits a NumPy array to the C variable that it is loaded into, or says why it would mean something else there."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.firmware.debug.files import MissingDebugFileError
from firmsight.firmware.debug.variables import BIT_FIELD, ElementType, element_type
from firmsight.firmware.program import Firmware
from firmsight.firmware.symbols import Symbol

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


def as_declared(firmware: Firmware, symbol: Symbol, label: str, values: NDArray[Any]) -> NDArray[Any]:
    """The same values in the variable's own type. `label` is what a message calls them."""
    try:
        element = element_type(firmware, symbol)
    except MissingDebugFileError as error:
        raise FirmsightError(
            f"the type of '{symbol.label}' may be in {error}, which is missing or from another build. "
            f"Put it beside {firmware.name}, or give raw bytes."
        ) from error
    if element is None or values.dtype.kind == _TEXT:
        return values
    if values.dtype.names is None:
        return _as_numbers(symbol, element, label, values)
    if 0 < symbol.size < values.dtype.itemsize:  # it is refused for its size, which takes no comparing
        return values
    if difference := _layout_difference(values, element):
        problem = f"{label} is not laid out as '{symbol.label}' is: {difference}."
        raise FirmsightError(f"{problem} {_advice_on_records(element)}")
    return values


def _as_numbers(symbol: Symbol, element: ElementType, label: str, values: NDArray[Any]) -> NDArray[Any]:
    given = values.dtype.name
    conversion = ""
    if values.dtype.kind == "c":  # C keeps a complex number as two floats
        values = values.view(values.real.dtype)
        conversion = f".view('{values.dtype.name}')"  # .astype alone would drop the imaginary parts
    if values.dtype.kind == _RAW or not _is_run_of_numbers(element, values.size):
        if _fits_struct(values.dtype, element):
            return values
        problem = f"{label} holds {given}, which is not how '{symbol.label}' is laid out."
        raise FirmsightError(f"{problem} {_advice_on_records(element)}")
    (scalar,) = element.scalars
    wanted = np.dtype(f"<{scalar}")
    if values.dtype == wanted:
        return values
    converted, is_changed = _convert(values, wanted)
    if _is_plainly_meant(values.dtype, wanted) and not is_changed.any():
        return converted
    conversion += f".astype('{wanted.name}')"
    advice = _advice(values, converted, is_changed, conversion)
    raise FirmsightError(f"{label} holds {given}, and '{symbol.label}' holds {wanted.name}. {advice}")


def _advice_on_records(element: ElementType) -> str:
    return f"Give records of {element.size} bytes with the same members in the same order, or raw bytes."


def _is_run_of_numbers(element: ElementType, count: int) -> bool:
    """Whether the variable starts with so many numbers of one type, with no padding between them."""
    if len(element.scalars) != 1 or BIT_FIELD in element.scalars:
        return False
    (scalar,) = element.scalars
    return not _reaches_padding(count * np.dtype(scalar).itemsize, element)


def _fits_struct(given: np.dtype[Any], element: ElementType) -> bool:
    if given.kind == _RAW or given == np.uint8:
        return True
    return element.is_union and any(member.element.scalars == {given.str[1:]} for member in element.members)


def _is_plainly_meant(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    if given.kind == "f" and wanted.kind != "f":  # 1.0 may stand for the full scale of a fixed-point number
        return False
    if given.kind == "b" or wanted.kind == "b" or (given.itemsize == 1) == (wanted.itemsize == 1):
        return True
    # Bytes may be the image of wider numbers. But nobody chose int64: it is what NumPy makes of a list.
    return given == np.int64


def _convert(values: NDArray[Any], wanted: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The values as that type, and which of them that changes."""
    with np.errstate(all="ignore"):
        converted = values.astype(wanted)
        # To compare them may round both alike, and to convert back may undo a wrap-round. So do both.
        is_changed = (values != converted) | (values != converted.astype(values.dtype))
    return converted, is_changed & ~(np.isnan(values) & np.isnan(converted))


def _advice(values: NDArray[Any], converted: NDArray[Any], is_changed: NDArray[np.bool_], conversion: str) -> str:
    """NumPy's conversion wraps and truncates without a word, so it is advised only where it at most rounds a float."""
    wanted = converted.dtype
    if not is_changed.any():
        return f"Give {wanted.name}, as by {conversion}, or raw bytes, as by .tobytes()."
    if wanted.kind == "f":
        overflows = is_changed & np.isinf(converted)
        if not overflows.any():
            return f"{_first(values, is_changed)} would be rounded. If that will do, convert with {conversion}."
        return f"{_first(values, overflows)} is too large for that. Scale or clip the values."
    limits = "0 to 1" if wanted.kind == "b" else f"{np.iinfo(wanted).min} to {np.iinfo(wanted).max}"
    remedy = "Scale and round" if values.dtype.kind == "f" else "Scale or clip"
    return f"{_first(values, is_changed)} does not fit. {remedy} the values to whole numbers from {limits}."


def _first(values: NDArray[Any], is_chosen: NDArray[np.bool_]) -> str:
    index = np.unravel_index(is_chosen.argmax(), values.shape)
    return f"The value {values[index]!s} at [{', '.join(map(str, index))}]"


def _layout_difference(records: NDArray[Any], struct: ElementType) -> str | None:
    """The first way in which the records' bytes would mean something else to the program, as a clause."""
    size = records.dtype.itemsize
    fields = list(_record_fields(records.dtype, "", 0))
    if size != struct.size:
        # Pairs of floats may fill an array of floats.
        has_one_type = len(struct.scalars) == 1 and {field.scalar for field in fields} == struct.scalars
        has_gaps = sum(field.size for field in fields) != size
        if has_one_type and not has_gaps and not _reaches_padding(records.nbytes, struct):
            return None
        return f"a record has {size} bytes, and an element of the variable has {struct.size}"
    members = list(_struct_fields(struct, "", 0, False))
    return _type_difference(records, fields, members) or _order_difference(fields, members)


def _reaches_padding(byte_count: int, struct: ElementType) -> bool:
    """Whether any of so many bytes, from the start of an array of these structs, would be in no member."""
    if _is_dense(struct):
        return False
    used = {offset for member in _struct_fields(struct, "", 0, False) for offset in member.span}
    return not used.issuperset(range(min(byte_count, struct.size)))


def _is_dense(element: ElementType) -> bool:
    """A quick answer for the usual struct, which may hold large arrays."""
    if not element.members:
        return True
    filled = sum(member.count * member.element.size for member in element.members)
    return filled == element.size and not element.is_union and all(_is_dense(each.element) for each in element.members)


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
    if path and name:
        return f"{path}.{name}"
    return path or name


def _indexed(path: str, index: int, count: int) -> str:
    return f"{path}[{index}]" if count > 1 else path
