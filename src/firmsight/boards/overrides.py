"""What the user supplies in place of a chip's peripherals, by flag or in a board file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from firmsight.errors import FirmsightError
from firmsight.toml_table import Table

Name = str | int
OVERRIDE_KEYS = ("registers", "stubs", "interrupts", "svd")

_RATE = re.compile(r"(\d+(?:_\d+)*\.?\d*(?:e[+-]?\d\d?)?|\.\d+)\s*(hz|khz|mhz|s|ms|us|)")
_HERTZ = {"": 1, "hz": 1, "khz": 1e3, "mhz": 1e6}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6}
_RATES = (1e-6, 1e8)


@dataclass(frozen=True)
class Overrides:
    registers: tuple[tuple[str, int], ...] = ()  # an address or an SVD name, and what it always reads as
    stubs: tuple[tuple[str, int], ...] = ()  # a function, and what it returns at once
    interrupts: tuple[tuple[str, float], ...] = ()  # a handler, an SVD name or a number, and its rate in hertz
    svd: Path | None = None

    def over(self, others: "Overrides") -> "Overrides":
        """Both together. Of two for the same thing, the later holds."""
        return Overrides(
            others.registers + self.registers,
            others.stubs + self.stubs,
            others.interrupts + self.interrupts,
            self.svd or others.svd,
        )


def parse_overrides(
    registers: Mapping[Name, object] | Mapping[str, object] | None,
    stubs: Mapping[str, object] | None,
    interrupts: Mapping[Name, object] | Mapping[str, object] | None,
    svd: str | PathLike[str] | None,
) -> Overrides:
    """From values that are numbers, or text as a user types it."""
    return Overrides(
        tuple((str(name).strip(), _word(name, value)) for name, value in (registers or {}).items()),
        tuple((str(name).strip(), _word(name, value)) for name, value in (stubs or {}).items()),
        tuple((str(name).strip(), _hertz(name, rate)) for name, rate in (interrupts or {}).items()),
        Path(svd) if svd else None,
    )


def overrides_in(table: Table, folder: Path) -> Overrides:
    registers, stubs, interrupts = (undotted(table.table(key, None).values) for key in OVERRIDE_KEYS[:3])
    svd = folder / table.text("svd") if table.text("svd") else None
    with table.naming_errors():
        return parse_overrides(registers, stubs, interrupts, svd)


def undotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads RCC.CR as a key in a table RCC."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = undotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{rest}".removesuffix("."): each for rest, each in inner.items()}
    return flat


def _word(name: Name, value: object) -> int:
    with suppress(ValueError):
        number = value if isinstance(value, int) else int(str(value).strip().rstrip("uUlL"), 0)
        if -(1 << 31) <= number < 1 << 32:
            return number & 0xFFFF_FFFF
    raise FirmsightError(f"the value of {name} must be a 32-bit number such as 1 or 0x80, not '{str(value)[:60]}'.")


def _hertz(name: Name, rate: object) -> float:
    if (match := _RATE.fullmatch(re.sub("[µμ]", "u", str(rate).strip().lower()))) and (amount := float(match[1])):
        hertz = amount * _HERTZ[match[2]] if match[2] in _HERTZ else _PER_SECOND[match[2]] / amount
        if _RATES[0] <= hertz <= _RATES[1]:
            return hertz
    raise FirmsightError(f"the rate of {name} must be such as 1kHz, 50Hz or 20ms, not '{str(rate)[:60]}'.")
