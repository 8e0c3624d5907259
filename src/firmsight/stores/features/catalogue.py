"""The features' codes and readable names, from the table beside this file."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

CATEGORIES: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
NAMES = {code: name for category in CATEGORIES.values() for code, name in category.items()}
CODES = tuple(NAMES)
PAPER_CODES = tuple(code for category in list(CATEGORIES.values())[:8] for code in category)

_PLACES = {code: place for place, code in enumerate(CODES)}


def in_order(codes: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(codes, key=_PLACES.__getitem__))
