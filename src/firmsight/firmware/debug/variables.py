"""What the debug data says a variable is made of."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser

from firmsight.firmware.debug.entries import (
    DW_ATE_BOOLEAN,
    DW_ATE_COMPLEX_FLOAT,
    DW_ATE_FLOAT,
    DW_ATE_SIGNED,
    DW_ATE_SIGNED_CHAR,
    POINTER_TAGS,
    STRUCT_TAGS,
    attribute,
)
from firmsight.firmware.debug.files import MissingDebugFileError, text_of
from firmsight.firmware.program import Firmware
from firmsight.firmware.symbols import Symbol

BIT_FIELD = "bit field"  # among the scalars of a struct

_DW_OP_ADDR = 0x03
_DW_OP_ADDRX = 0xA1
_DW_OP_GNU_ADDR_INDEX = 0xFB
# NumPy's letter for each DW_AT_encoding. The rest are unsigned.
_NUMPY_KINDS = {
    DW_ATE_BOOLEAN: "b",
    DW_ATE_COMPLEX_FLOAT: "f",
    DW_ATE_FLOAT: "f",
    DW_ATE_SIGNED: "i",
    DW_ATE_SIGNED_CHAR: "i",
}
_FUNCTION_TAGS = ("DW_TAG_subprogram", "DW_TAG_lexical_block")


@dataclass(frozen=True)
class ElementType:
    """Of an array of any rank, or else the variable's own type."""

    scalars: frozenset[str]  # each as NumPy spells it, such as "i2"; a struct may have several
    size: int
    is_union: bool = False
    members: tuple["Member", ...] = ()


@dataclass(frozen=True)
class Member:
    name: str  # empty for a base class, and for an anonymous struct or union
    offset: int
    element: ElementType  # a bit field has the size of the bytes that it touches
    count: int = 1  # of an array's elements, over all its dimensions


def element_type(firmware: Firmware, variable: Symbol) -> ElementType | None:
    """None if there is no debug data for it. Raises MissingDebugFileError if that may be in a file that is not here."""
    debug = firmware.file_of(variable.origin).debug
    if debug is None:
        return None
    missing_file = debug.missing_file
    location = bytes([_DW_OP_ADDR]) + variable.address.to_bytes(4, "little")
    with suppress(Exception):  # pyelftools can raise anything
        for unit in debug.dwarf.iter_CUs():
            # Parsing is slow. A unit with no table of addresses must hold this one in place.
            has_table = any("addr_base" in str(name) for name in unit.get_top_DIE().attributes)
            if not has_table and location not in debug.bytes_of(unit):
                continue
            try:
                scope = debug.whole_unit(unit).get_top_DIE()
            except MissingDebugFileError as error:
                missing_file = str(error)
                continue
            element = _element_in(scope, variable)
            if element:
                return element
    if missing_file:
        raise MissingDebugFileError(missing_file)
    return None


def _element_in(scope: Any, variable: Symbol) -> ElementType | None:
    is_in_function = "." in variable.name or variable.name.startswith("_ZZ")  # as C and C++ name a static local
    for entry in _variables(scope, is_in_function):
        if _address(entry) == variable.address:
            element = _element(_declared_type(entry))
            if variable.size % element.size == 0:  # --gc-sections leaves removed variables at address 0
                return element
    return None


def _variables(scope: Any, enters_functions: bool) -> Iterator[Any]:
    for entry in scope.iter_children():
        if entry.tag == "DW_TAG_variable" and "DW_AT_location" in entry.attributes:
            yield entry
        elif entry.tag == "DW_TAG_namespace" or (enters_functions and entry.tag in _FUNCTION_TAGS):
            yield from _variables(entry, enters_functions)


def _address(variable: Any) -> int | None:
    expression = variable.attributes["DW_AT_location"].value
    if not isinstance(expression, list):  # a list of locations, so it is no static variable
        return None
    if not expression or expression[0] not in (_DW_OP_ADDR, _DW_OP_ADDRX, _DW_OP_GNU_ADDR_INDEX):
        return None
    if expression[0] == _DW_OP_GNU_ADDR_INDEX:  # the same operation, from before DWARF 5
        expression = [_DW_OP_ADDRX, *expression[1:]]
    address = 0
    for operation in DWARFExprParser(variable.cu.structs).parse_expr(expression):
        if operation.op_name == "DW_OP_addrx":
            address += variable.dwarfinfo.get_addr(variable.cu, operation.args[0])
        elif operation.op_name in ("DW_OP_addr", "DW_OP_plus_uconst"):  # clang merges variables into one block
            address += operation.args[0]
        else:
            return None
    return address


def _declared_type(entry: Any) -> Any:
    while "DW_AT_type" not in entry.attributes:
        if "DW_AT_specification" in entry.attributes:
            entry = entry.get_DIE_from_attribute("DW_AT_specification")
        else:
            entry = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
    return entry.get_DIE_from_attribute("DW_AT_type")


def _element(entry: Any) -> ElementType:
    if entry.tag in POINTER_TAGS:
        return ElementType(frozenset(["u4"]), 4)
    if "DW_AT_type" in entry.attributes:  # an array, a typedef, a qualifier, or an enum with its integer type
        return _element(entry.get_DIE_from_attribute("DW_AT_type"))
    size = entry.attributes["DW_AT_byte_size"].value
    if entry.tag in STRUCT_TAGS:
        members = tuple(_members(entry))
        scalars: set[str] = set()
        for member in members:
            scalars |= member.element.scalars
        return ElementType(frozenset(scalars), size, is_union=entry.tag == "DW_TAG_union_type", members=members)
    encoding = attribute(entry, "DW_AT_encoding")
    kind = _NUMPY_KINDS.get(encoding or 0, "u")
    width = size
    if encoding == DW_ATE_COMPLEX_FLOAT:
        width = size // 2
    return ElementType(frozenset([f"{kind}{width}"]), size)


def _members(struct: Any) -> Iterator[Member]:
    for member in struct.iter_children():
        if member.tag not in ("DW_TAG_member", "DW_TAG_inheritance") or "DW_AT_declaration" in member.attributes:
            continue
        name = _name(member)
        declared = _declared_type(member)
        if "DW_AT_bit_size" in member.attributes:
            yield _bit_field(name, member, _element(declared).size)
        else:
            yield Member(name, _offset(member), _element(declared), _count(declared))


def _name(member: Any) -> str:
    name = attribute(member, "DW_AT_name", b"")
    if not isinstance(name, bytes):  # an index into a table of strings that was not resolved
        return ""
    return text_of(name)


def _offset(member: Any) -> int:
    location = attribute(member, "DW_AT_data_member_location", 0)
    if isinstance(location, int):
        return location
    operations = DWARFExprParser(member.cu.structs).parse_expr(location)  # as DWARF 2 gives it
    return sum(each.args[0] for each in operations if each.op_name == "DW_OP_plus_uconst")


def _bit_field(name: str, member: Any, type_size: int) -> Member:
    bits = member.attributes["DW_AT_bit_size"].value
    first_bit = 8 * _offset(member) + attribute(member, "DW_AT_data_bit_offset", 0)
    if "DW_AT_bit_offset" in member.attributes:  # the older form counts from the top of the storage unit
        unit_bits = 8 * attribute(member, "DW_AT_byte_size", type_size)
        first_bit += unit_bits - member.attributes["DW_AT_bit_offset"].value - bits
    first_byte = first_bit // 8
    last_byte = (first_bit + bits - 1) // 8
    return Member(name, first_byte, ElementType(frozenset([BIT_FIELD]), last_byte - first_byte + 1))


def _count(entry: Any) -> int:
    """1 for what is no array, and 0 for a flexible array member."""
    if entry.tag in POINTER_TAGS or "DW_AT_type" not in entry.attributes:
        return 1
    count = _count(entry.get_DIE_from_attribute("DW_AT_type"))
    if entry.tag == "DW_TAG_array_type":
        for dimension in entry.iter_children():
            upper_bound = attribute(dimension, "DW_AT_upper_bound", -1)
            length = attribute(dimension, "DW_AT_count", upper_bound + 1)
            count *= length % (1 << 32)  # g++ gives an empty array an upper bound of 0xffffffff
    return count
