"""Plain text: tables, and users' text made safe to show."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, so that a symbol, a path or a program's output cannot drive the terminal."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def for_spreadsheet(value: object) -> object:
    """A spreadsheet would run text that looks like a formula."""
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> list[str]:
    """Numbers first, aligned right; then `names` columns of text, which may be of any length and are never cut."""
    cells = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    justify = [str.rjust] * (len(headings) - names) + [str.ljust] * names
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(justify, row, widths, strict=True)).rstrip()
        for row in cells
    ]


def top_rows(headings: Sequence[str], rows: Sequence[Sequence[str]], top: int, names: int = 1) -> list[str]:
    shown = rows[:top] if top else rows
    more = [f"... and {len(rows) - len(shown):,} more (--top 0 shows all)"] if len(shown) < len(rows) else []
    return table(headings, shown, names) + more if rows else []


def page(*paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, paragraphs))) + "\n"


def place(file: str | None, line: int | None) -> str:
    if file is None:
        return ""
    path, here = Path(file), Path.cwd()
    return f"{path.relative_to(here) if path.is_relative_to(here) else path}{f':{line}' if line else ''}"
