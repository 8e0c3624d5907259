"""Finds the addresses that --nvm names."""

import re
from collections.abc import Sequence

from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware

_NUMBER = r"\s*(0x[0-9a-f_]+|\d+)\s*"
_RANGE = re.compile(rf"{_NUMBER}(-|\.\.|:|\+){_NUMBER}(k|m|)(?:i?b)?\s*", re.I)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_ALL_MEMORY = range(1 << 32)


def nvm_spans(firmware: Firmware, names: Sequence[str]) -> list[range]:
    """Each name is a section, a variable or a range. With none, all memory counts."""
    return [span for name in names for span in _spans(firmware, name.strip())] or [_ALL_MEMORY]


def _spans(firmware: Firmware, name: str) -> list[range]:
    if name[:1].isdigit():
        return [_range(name)]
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
        raise FirmsightError(f"'{name}' is not a variable of known size. Give --nvm a section or START-END.")
    return [range(symbol.address, symbol.end)]


def _range(text: str) -> range:
    match = _RANGE.fullmatch(text)
    if match:
        start, second = (int(number, 16 if "x" in number.lower() else 10) for number in (match[1], match[3]))
        end = second * _UNITS[match[4].lower()] + (start if match[2] == "+" else 0)
        if start < end <= _ALL_MEMORY.stop:
            return range(start, end)
    raise FirmsightError(f"'{text}' is no range of addresses. Write it as 0x20000000-0x20001000 or 0x20000000+4K.")
