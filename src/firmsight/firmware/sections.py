"""The pieces of memory that a file fills or reserves, and the origins that tell apart code at one address."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

_ADDRESS_BITS = 32
ADDRESS_SPACE = 1 << _ADDRESS_BITS
NO_IMAGE = (1 << 24) - 1  # of code that no file holds; in a request, of whatever code runs at the address


def origin_in(image: int, address: int) -> int:
    """An origin says which code is meant, where an address cannot: several pieces of code may run at one, in turn.

    It is the address that the code was linked for, with the number of its image above that. Image 0 is the program's
    own file, so there an origin is just an address. Each overlay is another image, and so is each further program.
    """
    return (image << _ADDRESS_BITS) + address


def image_of(origin: int) -> int:
    return origin >> _ADDRESS_BITS


def address_of(origin: int) -> int:
    return origin & (ADDRESS_SPACE - 1)


MAX_SECTIONS = 512  # pieces of memory in a linked file
# Variables that the start-up code leaves as they are, so that they outlive a reset.
NO_INIT = re.compile(r"[._]*(?:\w*[._])?(?:no_?init|uninit(?:ialized)?)(?:[._].*)?", re.I)

_WIDEST_PADDING = 256
_RESERVED_ROOM = re.compile(r"[._]*(user_|ARM_LIB_|[mp]|c)?(heap|stack)(_?(heap|stack|dummy))?\d*", re.I)


@dataclass(frozen=True)
class Section:
    name: str
    address: int  # where it runs, which for .data is not where it is stored
    size: int
    data: bytes  # empty for .bss
    writable: bool
    executable: bool
    is_copied: bool = False  # into place, by the start-up code
    is_stored_copy: bool = False  # of another section
    image: int = 0  # see `origin_in`

    @property
    def origin(self) -> int:
        return origin_in(self.image, self.address)

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def holds_variables(self) -> bool:
        """Linker scripts also make sections just to keep room for the heap and the stack."""
        return self.writable and not _RESERVED_ROOM.fullmatch(self.name)

    @property
    def is_cleared(self) -> bool:
        """Whether start-up code would fill it with zeros."""
        return self.holds_variables and not self.data and not NO_INIT.fullmatch(self.name)


def bytes_from(sections: Iterable[Section], origin: int) -> memoryview:
    """The file's bytes from `origin` to the end of its section; empty if it has none there."""
    for section in sections:
        offset = origin - section.origin
        if 0 <= offset < len(section.data):
            return memoryview(section.data)[offset:]
    return memoryview(b"")


def merge_neighbours(sections: Iterable[Section]) -> tuple[Section, ...]:
    """Make neighbours of one kind one section. Some linker scripts leave a section for each function."""
    groups: list[list[Section]] = []
    for section in sorted(sections, key=lambda each: each.origin):
        if groups and _continues(groups[-1][-1], section):
            groups[-1].append(section)
        else:
            groups.append([section])
    return tuple(_merged(group) for group in groups)


def _continues(before: Section, section: Section) -> bool:
    return _kind(before) == _kind(section) and 0 <= section.address - before.end < _WIDEST_PADDING


def _kind(section: Section) -> tuple[int, ...]:
    return (
        section.writable,
        section.holds_variables,
        section.is_cleared,
        bool(section.data),
        section.is_copied,
        section.is_stored_copy,
        section.image,
    )


def _merged(group: list[Section]) -> Section:
    first = group[0]
    size = group[-1].end - first.address
    data = bytearray()
    if first.data:
        data = bytearray(size)
        for section in group:
            offset = section.address - first.address
            data[offset : offset + section.size] = section.data
    executable = any(section.executable for section in group)
    return replace(first, size=size, data=bytes(data), executable=executable)
