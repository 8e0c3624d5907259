"""The features' codes and readable names, from the table beside this file."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

_TABLE = Path(__file__).with_suffix(".toml")
_PAPER_CATEGORY_COUNT = 8  # they come first


def _joined(categories: Iterable[dict[str, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in categories:
        names |= category
    return names


CATEGORIES: dict[str, dict[str, str]] = tomllib.loads(_TABLE.read_text(encoding="utf-8"))
NAMES = _joined(CATEGORIES.values())
CODES = tuple(NAMES)
_PAPER_CATEGORIES = list(CATEGORIES.values())[:_PAPER_CATEGORY_COUNT]
PAPER_CODES = tuple(_joined(_PAPER_CATEGORIES))

_INDICES = {code: index for index, code in enumerate(CODES)}


def in_catalogue_order(codes: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(codes, key=_INDICES.__getitem__))
