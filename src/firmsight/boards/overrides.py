"""Overrides, by flag or in a board file: registers that read as a constant, stubs, and periodic interrupts."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from firmsight.errors import FirmsightError
from firmsight.toml_table import Table

OverrideName = str | int
_Value = TypeVar("_Value")

OVERRIDE_KEYS = ("registers", "stubs", "interrupts", "svd")

_RATE = re.compile(r"(?P<amount>\d+(?:_\d+)*\.?\d*(?:e[+-]?\d\d?)?|\.\d+)\s*(?P<unit>hz|khz|mhz|s|ms|us|)")
_HERTZ = {"": 1, "hz": 1, "khz": 1e3, "mhz": 1e6}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6}
_LEAST_HERTZ = 1e-6
_MOST_HERTZ = 1e8


@dataclass(frozen=True)
class Overrides:
    registers: tuple[tuple[str, int], ...] = ()  # an address or an SVD name, and what it always reads as
    stubs: tuple[tuple[str, int], ...] = ()  # a function, and what it returns at once
    interrupts: tuple[tuple[str, float], ...] = ()  # a handler, an SVD name or a number, and its rate in hertz
    svd: Path | None = None

    def over(self, others: "Overrides") -> "Overrides":
        """Both together. Of two for the same thing, the later holds."""
        return Overrides(
            registers=others.registers + self.registers,
            stubs=others.stubs + self.stubs,
            interrupts=others.interrupts + self.interrupts,
            svd=self.svd or others.svd,
        )


def parse_overrides(
    registers: Mapping[Any, object] | None,
    stubs: Mapping[str, object] | None,
    interrupts: Mapping[Any, object] | None,
    svd: str | PathLike[str] | None,
) -> Overrides:
    """From values that are numbers, or text as a user types it."""
    return Overrides(
        registers=_parse_each(registers, _word),
        stubs=_parse_each(stubs, _word),
        interrupts=_parse_each(interrupts, _hertz),
        svd=Path(svd) if svd else None,
    )


def overrides_in(table: Table, folder: Path) -> Overrides:
    registers = undotted(table.table("registers", None).values)
    stubs = undotted(table.table("stubs", None).values)
    interrupts = undotted(table.table("interrupts", None).values)
    svd = None
    if table.text("svd"):
        svd = folder / table.text("svd")
    with table.naming_errors():
        return parse_overrides(registers, stubs, interrupts, svd)


def undotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads RCC.CR as a key in a table RCC. This makes it one key again."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            for inner_key, inner_value in undotted(value).items():
                flat[f"{key}.{inner_key}".removesuffix(".")] = inner_value
        else:
            flat[key] = value
    return flat


def _parse_each(
    given: Mapping[Any, object] | None, parse: Callable[[OverrideName, object], _Value]
) -> tuple[tuple[str, _Value], ...]:
    if not given:
        return ()
    return tuple((str(name).strip(), parse(name, value)) for name, value in given.items())


def _word(name: OverrideName, value: object) -> int:
    with suppress(ValueError):
        number = _c_integer(value)
        if -(1 << 31) <= number < 1 << 32:
            return number & 0xFFFF_FFFF
    raise FirmsightError(f"the value of {name} must be a 32-bit number such as 1 or 0x80, not '{str(value)[:60]}'.")


def _c_integer(value: object) -> int:
    if isinstance(value, int):
        return value
    without_suffix = str(value).strip().rstrip("uUlL")
    return int(without_suffix, 0)


def _hertz(name: OverrideName, rate: object) -> float:
    """From a frequency or a period."""
    text = re.sub("[µμ]", "u", str(rate).strip().lower())
    match = _RATE.fullmatch(text)
    if match and float(match["amount"]):
        amount = float(match["amount"])
        unit = match["unit"]
        hertz = amount * _HERTZ[unit] if unit in _HERTZ else _PER_SECOND[unit] / amount
        if _LEAST_HERTZ <= hertz <= _MOST_HERTZ:
            return hertz
    raise FirmsightError(f"the rate of {name} must be such as 1kHz, 50Hz or 20ms, not '{str(rate)[:60]}'.")
