"""Reads a TOML file and takes values out of its tables. It names the key of any that is missing, unknown or wrong."""

import difflib
import json
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from firmsight.errors import FirmsightError
from firmsight.files import read_file

Choice = TypeVar("Choice", int, str)

_MOST_BYTES = 1 << 16
# A range that ends between these two is one of addresses or sizes, and is given in hex. Above them it has no end.
_MOST_IN_DECIMAL = 1 << 24
_MOST_IN_HEX = 1 << 32


class Table:
    def __init__(self, file: str, values: dict[str, Any], keys: Collection[str] | None, prefix: str = "") -> None:
        """`keys` are those that it may have; None allows any."""
        self.values = values
        self._file = file
        self._prefix = prefix  # the keys that lead to it, each with a dot
        if keys is not None:
            self._refuse_other_keys(keys)

    def error(self, key: str, problem: str) -> FirmsightError:
        return FirmsightError(f"{self._file}: {self._prefix}{key} {problem}")

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Say of an error that it comes from this table."""
        try:
            yield
        except FirmsightError as error:
            table_name = self._prefix.removesuffix(".")
            parts = [part for part in (self._file, table_name, str(error)) if part]
            raise FirmsightError(": ".join(parts)) from error

    def over(self, defaults: "Table") -> "Table":
        return Table(self._file, defaults.values | self.values, None, self._prefix)

    def table(self, key: str, keys: Collection[str] | None) -> "Table":
        is_valid = isinstance(self.values.get(key), dict)
        values = self._get(key, "a table", is_valid, default={})
        return Table(self._file, values, keys, f"{self._prefix}{key}.")

    def integer(self, key: str, least: int, most: int, default: int | None = None) -> int:
        value: Any = self.values.get(key)
        is_valid = _is_number_in(value, least, most) and value == int(value)
        return int(self._get(key, f"a whole number {_describe_range(least, most)}", is_valid, default))

    def number(self, key: str, least: float, most: float) -> float:
        is_valid = _is_number_in(self.values.get(key), least, most)
        return float(self._get(key, f"a number from {least:g} to {most:g}", is_valid))

    def flag(self, key: str, default: bool) -> bool:
        is_valid = isinstance(self.values.get(key), bool)
        return bool(self._get(key, "true or false", is_valid, default))

    def text(self, key: str) -> str:
        is_valid = isinstance(self.values.get(key), str)
        return str(self._get(key, "text in quotes", is_valid, default=""))

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key)
        is_valid = isinstance(value, list) and all(isinstance(each, str) for each in value)
        return tuple(self._get(key, "a list of texts in quotes", is_valid, default=[]))

    def scalar(self, key: str) -> int | str | None:
        if key not in self.values:
            return None
        is_valid = type(self.values[key]) in (int, str)
        value: int | str = self._get(key, "a whole number, or text in quotes", is_valid)
        return value

    def scalars(self, key: str) -> tuple[int | float | str, ...]:
        """A list, or one value alone."""
        listed = self.values.get(key, [])
        if not isinstance(listed, list):
            listed = [listed]
        if not all(isinstance(each, int | float | str) for each in listed):
            raise self._wrong_value(key, "a list of numbers or texts")
        return tuple(listed)

    def choice(self, key: str, choices: Sequence[Choice], default: Choice | None = None) -> Choice:
        """One of `choices`, which may be written in either case."""
        spelled = json.dumps(self.values.get(key), default=str).lower()
        for choice in choices:
            if json.dumps(choice).lower() == spelled:
                return choice
        expected = "one of " + ", ".join(json.dumps(choice) for choice in choices)
        fallback: Choice = self._get(key, expected, is_valid=False, default=default)
        return fallback

    def _get(self, key: str, expected: str, is_valid: bool, default: Any = None) -> Any:
        """A key with no `default` is required."""
        if key not in self.values:
            if default is None:
                raise self.error(key, f"is missing. It must be {expected}.")
            return default
        if not is_valid:
            raise self._wrong_value(key, expected)
        return self.values[key]

    def _wrong_value(self, key: str, expected: str) -> FirmsightError:
        given = json.dumps(self.values[key], default=str)
        return self.error(key, f"must be {expected}, not {given[:60]}.")

    def _refuse_other_keys(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key in keys:
                continue
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            if close:
                raise self.error(key, f"is not a known key. Did you mean {close[0]}?")
            raise self.error(key, f"is not a known key. The keys here are {', '.join(keys)}.")


def read_toml(path: Path, format_name: str, keys: Collection[str]) -> Table:
    try:
        stored = tomllib.loads(read_file(path, _MOST_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise FirmsightError(f"{path} is not TOML in UTF-8: {error}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FirmsightError(f"{path} is not TOML: {error}. Text needs quotes, and numbers take no units.") from error
    if stored.get("format", format_name) != format_name:
        raise FirmsightError(f"{path} has the format {stored['format']}, and this release reads {format_name}.")
    return Table(str(path), stored, keys)


def _is_number_in(value: Any, least: float, most: float) -> bool:
    """To `isinstance`, true and false would be numbers too."""
    return type(value) in (int, float) and least <= value <= most


def _describe_range(least: int, most: int) -> str:
    if most > _MOST_IN_HEX:
        return f"from {least} up"
    if most > _MOST_IN_DECIMAL:
        return f"from {least:#x} to {most:#x}"
    return f"from {least} to {most}"
