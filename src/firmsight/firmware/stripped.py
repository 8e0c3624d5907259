"""Finds the functions of a file that has no symbols."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.sections import Section
from firmsight.firmware.symbols import Symbol
from firmsight.firmware.vectors import VectorTable, every_table

_Addresses = NDArray[np.int64]

_PUSH_LR = 0xB5  # the top byte of a 16-bit PUSH that includes LR
_WIDE_PUSH = 0xE92D  # the first halfword of a 32-bit one
# The top five bits of each halfword of a BL of at most 4 MB. The other eleven hold half of its offset.
_BL_FIRST = 0b11110
_BL_SECOND = 0b11111
_BL_SIGN = 1 << 22


def find_functions(
    sections: Sequence[Section], vectors: VectorTable | None, entries: Sequence[int] = ()
) -> Iterator[Symbol]:
    """Take `entries`, and whatever a vector or a BL points to, for a function, and name it after its address.

    `vectors` are those from which the chip starts. Any other table is that of a further program.
    """
    code = [each for each in sections if each.executable and each.data]
    reset = vectors.reset if vectors else None
    further_tables = [each for each in every_table(sections) if each.reset != reset]
    further_resets = {each.reset for each in further_tables}
    known = np.array([*entries, *_handlers([vectors, *further_tables])], np.int64)
    call_targets = [_call_targets(section) for section in code]
    called = np.unique(np.concatenate([known, *call_targets]))
    pointers = _code_pointers(sections, known)
    for section in code:
        prologues = _prologues(section, _inside(section, pointers))
        for start in np.union1d(_inside(section, called), prologues).tolist():
            yield Symbol(
                name="reset" if start == reset else f"sub_{start:x}",
                address=start,
                size=0,
                is_code=True,
                is_function=True,
                is_global=True,
                section_end=section.end,
                image=section.image,
                starts_program=start in further_resets,
            )


def _handlers(tables: Sequence[VectorTable | None]) -> list[int]:
    handlers = []
    for table in tables:
        if table:
            handlers.append(table.reset)
            handlers += [handler for handler in table.handlers if handler]
    return handlers


def _code_pointers(sections: Sequence[Section], known: _Addresses) -> _Addresses:
    """Where each word that has the Thumb bit would point, in order."""
    contents = [np.frombuffer(each.data, "<u4", count=len(each.data) // 4) for each in sections]
    words = np.concatenate([known, *contents])
    pointers: _Addresses = np.unique(words[words % 2 == 1]) - 1
    return pointers


def _inside(section: Section, addresses: _Addresses) -> _Addresses:
    """The addresses must be in order."""
    first = np.searchsorted(addresses, section.address)
    stop = np.searchsorted(addresses, section.end - 1)
    return addresses[first:stop]


def _halfwords(section: Section) -> NDArray[np.uint16]:
    return np.frombuffer(section.data, "<u2", count=len(section.data) // 2)


def _prologues(section: Section, pointers: _Addresses) -> _Addresses:
    """Tasks and callbacks are reached through pointers alone. Those that lead to a PUSH are believed."""
    first = _halfwords(section)[(pointers - section.address) // 2]
    is_push = (first >> 8 == _PUSH_LR) | (first == _WIDE_PUSH)
    prologues: _Addresses = pointers[is_push]
    return prologues


def _call_targets(section: Section) -> _Addresses:
    """Of each pair of halfwords that reads as a BL of at most 4 MB."""
    halfwords = _halfwords(section)
    is_call = (halfwords[:-1] >> 11 == _BL_FIRST) & (halfwords[1:] >> 11 == _BL_SECOND)
    calls = np.flatnonzero(is_call)
    high = halfwords[calls].astype(np.int64) & 0x7FF
    low = halfwords[calls + 1].astype(np.int64) & 0x7FF
    unsigned = (high << 12) | (low << 1)
    offsets = (unsigned ^ _BL_SIGN) - _BL_SIGN
    pc = section.address + 2 * calls + 4
    targets: _Addresses = pc + offsets
    return targets
