"""The non-volatile memory: finds the addresses that --nvm names, and counts the traffic to them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.program import Firmware
from firmsight.option_names import option
from firmsight.stores.verify.nvm import ALL_MEMORY, address_range
from firmsight.trace.chunk import EventKind, Trace

_WORD_BYTES = 4


def nvm_spans(firmware: Firmware, board: Board, names: Sequence[str]) -> list[range]:
    """Each name is a section, a variable or a range. With none, all memory counts."""
    spans = []
    for name in names:
        spans += _spans_called(firmware, name.strip())
    return with_originals(spans, board) or [ALL_MEMORY]


def with_originals(spans: Sequence[range], board: Board) -> list[range]:
    """A trace has each access at the memory's own address, even if it went through an alias."""
    found = list(spans)
    aliases = [memory for memory in board.memories if memory.alias_of]
    for alias in aliases:
        for span in spans:
            overlap = range(max(span.start, alias.start), min(span.stop, alias.end))
            if overlap:
                start = board.unaliased(overlap.start)
                found.append(range(start, start + len(overlap)))
    return found


def _spans_called(firmware: Firmware, name: str) -> list[range]:
    if name[:1].isdigit():
        return [address_range(name)]
    sections = [each for each in firmware.sections if each.name == name]
    if not sections and not firmware.symbols.get(name):
        sections = [each for each in firmware.sections if each.name == f".{name}"]
    if sections:
        return [range(each.address, each.end) for each in sections]
    if name.startswith("."):
        known = ", ".join(each.name for each in firmware.sections if each.writable)
        raise FirmsightError(f"{firmware.name} has no section '{name}'. Its writable ones are: {known or 'none'}.")
    symbol = firmware.symbols.require(name)
    if symbol.is_code or not symbol.size:
        raise FirmsightError(
            f"'{name}' is not a variable of known size. Give {option('--nvm')} a section or START-END."
        )
    return [range(symbol.address, symbol.end)]


class TrafficCounter:
    """Follows a trace, and counts the words that are read from the memory and written to it.

    An access of less than a word counts as one. Constants are taken to be in another memory.
    """

    def __init__(self, firmware: Firmware, board: Board, names: Sequence[str]) -> None:
        self.reads = 0
        self.bytes_written = 0
        self.wear: Counter[int] = Counter()  # writes, by the address of the word
        self._spans = nvm_spans(firmware, board, names)
        constants = [range(each.address, each.end) for each in firmware.sections if not each.writable]
        self._constants = with_originals(constants, board)

    def add(self, trace: Trace) -> None:
        is_access = (trace.events["kind"] != EventKind.OPERAND) & (trace.events["size"] > 0)
        accesses = trace.events[is_access]
        addresses = accesses["value"]
        accesses = accesses[_is_in(addresses, self._spans) & ~_is_in(addresses, self._constants)]
        is_read = accesses["kind"] == EventKind.READ
        writes = accesses[~is_read]
        self.reads += len(_words_of(accesses[is_read]))
        self.bytes_written += int(writes["size"].sum())
        words, counts = np.unique(_words_of(writes), return_counts=True)
        self.wear.update(dict(zip(words.tolist(), counts.tolist(), strict=True)))


def _words_of(accesses: NDArray[np.void]) -> NDArray[np.uint32]:
    """The address of each word that is accessed. No access is wider than two."""
    first_words = accesses["value"]
    second_words = first_words[accesses["size"] > _WORD_BYTES] + _WORD_BYTES
    addresses: NDArray[np.uint32] = np.concatenate([first_words, second_words])
    return addresses - addresses % _WORD_BYTES


def _is_in(addresses: NDArray[np.uint32], spans: Sequence[range]) -> NDArray[np.bool_]:
    found = np.zeros(len(addresses), bool)
    for span in spans:
        found |= (span.start <= addresses) & (addresses < span.stop)
    return found
