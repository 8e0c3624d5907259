"""Reads a CMSIS-SVD file: the names and reset values of a chip's registers, and its interrupts' numbers.

The cmsis-svd package takes ten seconds over a Nordic chip's file, and expands arrays without a limit.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.sections import ADDRESS_SPACE

MAX_FILE_BYTES = 32 << 20
MAX_REGISTERS = 200_000
_MOST_TAGS = 2_000_000
_MOST_BITS = 64  # of a register
_LONGEST_CHAIN = 256  # of derivedFrom
_MOST_NAMED_COPIES = 256  # of an array, that a derivedFrom may name
_LONGEST_NAME = 100
_LONGEST_INDEX = 20  # characters of a dimIndex
_NUMBER = re.compile(r"\+?(?:0x(?P<hex>[\da-f]+)|(?:#|0b)(?P<binary>[01]+)|(?P<decimal>\d+))")
_INDEX_RANGE = re.compile(r"(?P<first>\d+|[A-Z])-(?:\d+|[A-Z])")
_BIT_RANGE = re.compile(r"\[(?P<msb>\d\d?):(?P<lsb>\d\d?)\]")
# The path from each kind of element to its members.
_MEMBERS = {
    "device": "peripherals/peripheral",
    "peripheral": "registers/*",
    "cluster": "*",
    "register": "fields/field",
}
_MEMBER_TAGS = ("peripheral", "cluster", "register", "field")


class _Resolver:
    """The file's elements, as they are once each has inherited from the one that it is derivedFrom."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self._parents: dict[Element, Element] = {}
        self._lineages: dict[Element, list[Element]] = {}
        self._members: dict[Element, list[Element]] = {}
        self._names: dict[Element, dict[str, Element]] = {}
        self._copies: dict[Element, dict[str, Element]] = {}
        self._resolving: set[Element] = set()

    def members(self, element: Element) -> list[Element]:
        """Its own come first, and may share a name, as two arrays W%s do. They hide inherited ones of that name."""
        if element not in self._members:
            members: list[Element] = []
            names: dict[str, Element] = {}
            for ancestor in self.lineage(element):
                found = ancestor.iterfind(_MEMBERS.get(ancestor.tag, "field"))
                added = [each for each in found if each.tag in _MEMBER_TAGS and _name(each) not in names]
                for member in added:
                    names.setdefault(_name(member), member)
                    self._parents[member] = ancestor
                members += added
            self._members[element] = members
            self._names[element] = names
        return self._members[element]

    def lineage(self, element: Element) -> list[Element]:
        """The element, what it is derived from, what that is derived from, and so on."""
        path = element.get("derivedFrom", "").strip()
        if not path or element is self.root:
            return [element]
        if element not in self._lineages:
            if element in self._resolving:
                raise ValueError(f"{_name(element)} is derived from itself")
            self._resolving.add(element)
            try:
                lineage = [element, *self.lineage(self._original(element, path))]
            finally:
                self._resolving.remove(element)
            if len(lineage) > _LONGEST_CHAIN:
                raise ValueError(f"{_name(element)} is derived in over {_LONGEST_CHAIN} steps")
            self._lineages[element] = lineage
        return self._lineages[element]

    def text(self, element: Element, tag: str) -> str:
        for ancestor in self.lineage(element):
            text = ancestor.findtext(tag, "").strip()
            if text:
                return text
        return ""

    def number(self, element: Element, tag: str, default: int | None = None) -> int:
        number = _parse_number(self.text(element, tag))
        if number is not None:
            return number
        if default is None:
            name = _name(element) or f"a nameless {element.tag}"
            raise ValueError(f"the {tag} of {name} is no number")
        return default

    def copies(self, element: Element) -> Iterator[tuple[str, int]]:
        """The name and offset of each element of an array, or of the one that is none."""
        name = _name(element)[:_LONGEST_NAME]
        if "%s" not in name and element.find("dim") is None:
            yield name, 0  # even if it is derived from an array
            return
        labels = _index_labels(self.text(element, "dimIndex"))
        increment = self.number(element, "dimIncrement", 0)
        length = max(self.number(element, "dim", 1), 1)
        for index, label in zip(range(length), labels, strict=False):
            yield name.replace("%s", label[:_LONGEST_INDEX], 1), index * increment

    def fields(self, register: Element) -> Iterator[tuple[str, int]]:
        """Each one's name and mask."""
        for each in self.members(register):
            lowest, width = self._position(each)
            width = min(max(width, 0), _MOST_BITS)
            ones = (1 << width) - 1
            for name, offset in islice(self.copies(each), _MOST_BITS):
                yield name, ones << min(lowest + offset, _MOST_BITS)

    def _position(self, bit_field: Element) -> tuple[int, int]:
        """Its lowest bit and its width. It gives them in one of three ways, and its original perhaps in another."""
        lowest = 0
        width = 1
        for each in reversed(self.lineage(bit_field)):
            bounds = _BIT_RANGE.fullmatch(each.findtext("bitRange", "").strip())
            if bounds:
                lowest = int(bounds["lsb"])
                highest = int(bounds["msb"])
            else:
                lowest = _own_number(each, "bitOffset", lowest)
                lowest = _own_number(each, "lsb", lowest)
                width = _own_number(each, "bitWidth", width)
                highest = _own_number(each, "msb", lowest + width - 1)
            width = highest - lowest + 1
        return lowest, width

    def _original(self, element: Element, path: str) -> Element:
        """The specification allows a name in the same scope, or a path from a peripheral. Vendors write parts too."""
        scopes = [self._parents[element]]
        while scopes[-1] is not self.root:
            scopes.append(self._parents[scopes[-1]])
        if "." in path:
            scopes.reverse()
        for scope in scopes:
            found = self._follow(scope, path)
            if found is element:  # it hides the one that its scope inherits
                inherited = (self._follow(each, path) for each in self.lineage(scope)[1:])
                found = next(inherited, element)
            if found is not None and found.tag == element.tag:
                return found
        raise ValueError(f"{_name(element)} is derived from {path}, which is not in the file")

    def _follow(self, scope: Element, path: str) -> Element | None:
        for name in path.split("."):
            self.members(scope)
            member = self._names[scope].get(name)
            if member is None:
                member = self._arrays(scope).get(name)
            if member is None:
                return None
            scope = member
        return scope

    def _arrays(self, scope: Element) -> dict[str, Element]:
        """By the other names that they go by: CH[%s] is also CH, CH[0] and CH0."""
        if scope not in self._copies:
            names: dict[str, Element] = {}
            self._copies[scope] = names  # before it is filled, since an array may be derived from its neighbour
            for spelled, member in self._names[scope].items():
                if "%s" in spelled and member not in self._resolving:
                    names[re.sub(r"\[?%s]?", "", spelled)] = member
                    for name, _ in islice(self.copies(member), _MOST_NAMED_COPIES):
                        names[name] = member
                        names[re.sub(r"[][]", "", name)] = member
        return self._copies[scope]


@dataclass(frozen=True)
class Register:
    name: str  # such as RCC.CR
    address: int
    size: int  # in bytes
    reset_value: int
    _element: Element
    _resolver: _Resolver

    @property
    def span(self) -> range:
        return range(self.address, self.address + self.size)

    def field_names(self, mask: int) -> list[str]:
        """Of the fields that have any of these bits of the register."""
        with suppress(ValueError, RecursionError):  # fields are read only now, and damage to them costs only names
            return [name for name, bits in self._resolver.fields(self._element) if bits & mask]
        return []


@dataclass(frozen=True)
class RegisterWord:
    """The registers that share 32 aligned bits. Where they overlap, as alternate views do, the first has the byte."""

    address: int
    parts: list[Register] = field(default_factory=list)

    @property
    def reset_value(self) -> int:
        value = 0
        for lane in range(4):
            address = self.address + lane
            register = self.part_at(address)
            if register:
                offset = address - register.address
                byte = (register.reset_value >> (8 * offset)) & 0xFF
                value |= byte << (8 * lane)
        return value

    def part_at(self, address: int) -> Register | None:
        return next((each for each in self.parts if address in each.span), None)


@dataclass(frozen=True)
class SvdDevice:
    registers: dict[int, RegisterWord] = field(default_factory=dict)  # by address
    named: dict[str, Register] = field(default_factory=dict)  # by name, in capitals
    interrupts: dict[str, int] = field(default_factory=dict)  # by name, in capitals

    def add(self, register: Register) -> None:
        self.named[register.name.upper()] = register
        for address in range(register.address & ~3, register.span.stop, 4):
            parts = self.registers.setdefault(address, RegisterWord(address)).parts
            if all(each.span != register.span for each in parts):
                parts.append(register)

    def register_at(self, address: int) -> Register | None:
        word = self.registers.get(address & ~3)
        if word is None:
            return None
        return word.part_at(address)


def read_svd(path: Path) -> SvdDevice:
    content = read_file(path, MAX_FILE_BYTES)
    if content.count(b"<") > _MOST_TAGS:
        raise FirmsightError(f"{path} has over {_MOST_TAGS:,} tags, which is the limit.")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FirmsightError(f"{path} is not XML, as an SVD file is: {error}.") from error
    if root.tag != "device" or root.find("peripherals/peripheral") is None:
        raise FirmsightError(f"{path} lists no peripherals, so it is no SVD file. Give the one for your chip.")
    resolver = _Resolver(root)
    chip = SvdDevice()
    try:
        bits = resolver.number(root, "size", 32)
        reset_value = resolver.number(root, "resetValue", 0)
        registers = _registers(resolver, root, prefix="", base=0, usual_bits=bits, usual_reset=reset_value)
        for index, register in enumerate(registers):
            if index == MAX_REGISTERS:
                raise FirmsightError(f"{path} has over {MAX_REGISTERS:,} registers, which is the limit.")
            if register and register.address < ADDRESS_SPACE:
                chip.add(register)
        for each in root.iterfind("peripherals/peripheral/interrupt"):
            chip.interrupts[_name(each).upper()] = _Resolver(each).number(each, "value")
    except (ValueError, RecursionError) as error:
        raise FirmsightError(f"{path} is damaged: {str(error)[:100]}.") from error
    return chip


def _registers(
    resolver: _Resolver, scope: Element, prefix: str, base: int, usual_bits: int, usual_reset: int
) -> Iterator[Register | None]:
    """Yields None for each peripheral and cluster, so that empty ones count towards the limit too."""
    for member in resolver.members(scope):
        bits = resolver.number(member, "size", usual_bits) or usual_bits
        reset_value = resolver.number(member, "resetValue", usual_reset)
        address_tag = "baseAddress" if member.tag == "peripheral" else "addressOffset"
        start = base + resolver.number(member, address_tag)
        for name, offset in resolver.copies(member):
            if member.tag == "register":
                size = (min(bits or 32, _MOST_BITS) + 7) // 8
                mask = (1 << (8 * size)) - 1  # a default for all registers may be wider than this one
                yield Register(
                    name=prefix + name,
                    address=start + offset,
                    size=size,
                    reset_value=reset_value & mask,
                    _element=member,
                    _resolver=resolver,
                )
            else:
                yield None
                yield from _registers(resolver, member, f"{prefix}{name}.", start + offset, bits, reset_value)


def _index_labels(dim_index: str) -> Iterator[str]:
    """What takes the place of %s in each element's name, without end. A dimIndex is a range, such as A-D, or a list."""
    span = _INDEX_RANGE.fullmatch(dim_index)
    listed = dim_index.split(",")
    for index in count():
        if span and span["first"].isdigit():
            yield str(int(span["first"]) + index)
        elif span:
            yield chr(ord(span["first"]) + index % 26)
        elif dim_index and index < len(listed):
            yield listed[index].strip()
        else:
            yield str(index)


def _name(element: Element) -> str:
    return element.findtext("name", "").strip()


def _own_number(element: Element, tag: str, default: int) -> int:
    number = _parse_number(element.findtext(tag, ""))
    if number is None:
        return default
    return number


def _parse_number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text.strip().lower())
    if match is None:
        return None
    if match["hex"]:
        return int(match["hex"], 16)
    if match["binary"]:
        return int(match["binary"], 2)
    return int(match["decimal"])
