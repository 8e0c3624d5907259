"""What the debug data says of the types of a function's parameters and its result."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from firmsight.firmware.debug.entries import (
    DW_ATE_BOOLEAN,
    DW_ATE_FLOAT,
    DW_ATE_SIGNED,
    DW_ATE_SIGNED_CHAR,
    POINTER_TAGS,
    STRUCT_TAGS,
    attribute,
    declaration_of,
    low_pc,
    subprograms,
    units_that_may_hold,
    was_discarded,
)
from firmsight.firmware.debug.files import MissingDebugFileError
from firmsight.firmware.debug.lines import line_ranges
from firmsight.firmware.debug.overlays import read_subprogram
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import address_of, image_of

_DW_LANG_C_PLUS_PLUS = (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B)  # one for each edition
_DW_LANG_RUST = 0x1C
_WORD_TAGS = (*POINTER_TAGS, "DW_TAG_enumeration_type")


class ValueType(Enum):
    """How a value is passed. The values are `struct` formats."""

    BOOL = "<?"
    BYTE = "<B"
    SIGNED_BYTE = "<b"
    HALFWORD = "<H"
    SIGNED_HALFWORD = "<h"
    WORD = "<I"
    DOUBLE_WORD = "<Q"
    FLOAT = "<f"
    DOUBLE = "<d"
    STRUCT = ""  # cannot be passed


_INTEGERS_BY_SIZE = {1: ValueType.BYTE, 2: ValueType.HALFWORD, 8: ValueType.DOUBLE_WORD}
_OLD_STYLE_PROMOTIONS = {ValueType.FLOAT: ValueType.DOUBLE}


@dataclass(frozen=True)
class Prototype:
    parameters: tuple[ValueType, ...]
    result: ValueType | None
    is_variadic: bool = False


def prototype(firmware: Firmware, origin: int) -> Prototype | None:
    """The types of the function at `origin`, if they are known."""
    firmware = firmware.file_of(origin)
    with suppress(Exception):
        for unit in units_that_may_hold(firmware, [origin]):
            entry = _subprogram_at(firmware, unit, origin)
            if entry:
                return _prototype(entry)
    return None


def missing_debug_file(firmware: Firmware, origin: int) -> str | None:
    """A file that the debug data refers to and that is not here, if it may describe the code at `origin`."""
    firmware = firmware.file_of(origin)
    if firmware.debug is None:
        return None
    with suppress(Exception):
        for unit in units_that_may_hold(firmware, [origin]):
            try:
                firmware.debug.whole_unit(unit)
            except MissingDebugFileError as error:
                if any(start <= origin < end for start, end, _ in line_ranges(firmware, unit)):
                    return str(error)
    return firmware.debug.missing_file


def _subprogram_at(firmware: Firmware, unit: Any, origin: int) -> Any:
    assert firmware.debug
    with suppress(Exception):  # a unit that is damaged or missing must not hide the next
        for entry in subprograms(firmware.debug.whole_unit(unit).get_top_DIE()):
            if _is_at(firmware, unit, entry, origin):
                return entry
    return None


def _is_at(firmware: Firmware, unit: Any, entry: Any, origin: int) -> bool:
    address = address_of(origin)
    if low_pc(entry) != address:
        return False
    if image_of(origin) != firmware.image:
        return _is_in_overlay(firmware, unit, entry, origin)
    size = entry.attributes["DW_AT_high_pc"].value
    return not was_discarded(firmware, address, address + size)


def _is_in_overlay(firmware: Firmware, unit: Any, entry: Any, origin: int) -> bool:
    lines_at_origin = (line for start, _, line in line_ranges(firmware, unit) if start == origin)
    opening = next(lines_at_origin, None)
    if opening is None:
        return False
    function = read_subprogram(entry)
    if function.names:
        return function.describes(firmware.symbols.function_at(origin))
    # A split unit has no names that can be read. Of its functions there, this one is declared last before its code.
    others = [read_subprogram(each) for each in subprograms(entry.cu.get_top_DIE())]
    lines = [each.line for each in others if each.address == function.address and each.line <= opening.line]
    return function.line == max(lines, default=function.line)


def _prototype(definition: Any) -> Prototype | None:
    declaration = declaration_of(definition)
    children = list(declaration.iter_children())
    parameters = []
    for child in children:
        if child.tag == "DW_TAG_formal_parameter":
            value_type = _value_type(child)
            if value_type is None:
                return None
            parameters.append(value_type)
    language = _language(definition, declaration)
    if "DW_AT_prototyped" not in declaration.attributes and language not in _DW_LANG_C_PLUS_PLUS:
        if not parameters:  # assemblers describe none
            return None
        if language != _DW_LANG_RUST:  # a definition in the old style of C
            parameters = [_OLD_STYLE_PROMOTIONS.get(each, each) for each in parameters]
    result = _value_type(declaration)
    is_variadic = any(child.tag == "DW_TAG_unspecified_parameters" for child in children)
    if is_variadic and result in (ValueType.FLOAT, ValueType.DOUBLE):
        result = None  # it comes back in core registers, whatever the ABI
    return Prototype(tuple(parameters), result, is_variadic)


def _language(definition: Any, declaration: Any) -> Any:
    """With -flto, it is that of the unit with the declaration. With dwz, that unit may have none."""
    defined_in = definition.cu.get_top_DIE().attributes["DW_AT_language"].value
    return attribute(declaration.cu.get_top_DIE(), "DW_AT_language", defined_in)


def _value_type(entry: Any) -> ValueType | None:
    while "DW_AT_type" in entry.attributes:  # through typedefs and qualifiers
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag in _WORD_TAGS:
            return ValueType.WORD
    if entry.tag in STRUCT_TAGS:
        return ValueType.STRUCT
    if entry.tag == "DW_TAG_base_type":
        return _base_type(entry.attributes["DW_AT_byte_size"].value, entry.attributes["DW_AT_encoding"].value)
    return None


def _base_type(size: int, encoding: int) -> ValueType:
    if encoding == DW_ATE_FLOAT:
        return ValueType.DOUBLE if size == 8 else ValueType.FLOAT
    if encoding == DW_ATE_BOOLEAN:
        return ValueType.BOOL
    if size < 4 and encoding in (DW_ATE_SIGNED, DW_ATE_SIGNED_CHAR):
        return ValueType.SIGNED_BYTE if size == 1 else ValueType.SIGNED_HALFWORD
    return _INTEGERS_BY_SIZE.get(size, ValueType.WORD)
