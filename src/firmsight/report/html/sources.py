"""Finds the source files that debug data names, and highlights their lines."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES, Token

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.recorded_paths import in_any_case, is_windows_path, on_this_computer
from firmsight.report.formatting import printable

# Debug data can name any file, and the page is passed around. So only source code is read.
_LANGUAGES = {
    **dict.fromkeys((".c", ".h", ".inc"), "c"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".tcc", ".ino"), "cpp"),
    **dict.fromkeys((".s", ".sx", ".asm"), "gas"),
    ".rs": "rust",
}
_MOST_BYTES = 8 << 20
_LONGEST_LINE = 500
_TAB_WIDTH = 4
_COLOURED = (Token.Keyword, Token.Comment, Token.Literal, Token.Name.Function)
_WIDEST_GAP = 12  # of lines with no code, between two that are shown

_Tokens = list[str]  # of a line: a class of CSS and its text, by turns


class Sources:
    def __init__(self) -> None:
        self.read = cache(_read)
        self._lexers = {suffix: get_lexer_by_name(name, stripnl=False) for suffix, name in _LANGUAGES.items()}

    def excerpt(self, file: str, wanted: Iterable[int]) -> dict[int, _Tokens]:
        """By number: the wanted lines, and those between near ones. It is empty if the file is not here."""
        _, lines = self.read(file)
        numbers = {number for number in wanted if number <= len(lines)}
        # A function's code begins at its brace, which may stand below its name.
        headings = {number - 1 for number in numbers if number > 1 and lines[number - 1].startswith("{")}
        shown: dict[int, _Tokens] = {}
        for span in _spans(sorted(numbers | headings)):
            text = "".join(_shown_form(lines[number - 1]) for number in span)
            highlighted = _highlighted(text, self._lexers[_suffix(file)])
            shown.update(zip(span, highlighted, strict=False))
        return shown


def highlighting_styles() -> str:
    rules = []
    for scheme, style in (("light", "xcode"), ("dark", "github-dark")):
        rules.append(f"@media (prefers-color-scheme: {scheme}) {{")
        rules += HtmlFormatter(style=style).get_token_style_defs(".source")
        rules.append("}")
    return "\n".join(rules)


def _shown_form(line: str) -> str:
    return printable(line[:_LONGEST_LINE].expandtabs(_TAB_WIDTH)) + "\n"


def _highlighted(text: str, lexer: Lexer) -> list[_Tokens]:
    lines: list[_Tokens] = [[]]
    for kind, token in lexer.get_tokens(text):
        style = ""
        if any(kind[: len(family)] == family for family in _COLOURED):  # a kind is a path, as Token.Comment.Single
            style = STANDARD_TYPES.get(kind, "")
        first, *others = token.split("\n")
        _append_token(lines[-1], style, first)
        for piece in others:
            lines.append([])
            _append_token(lines[-1], style, piece)
    return lines


def _append_token(line: _Tokens, style: str, text: str) -> None:
    """Neighbours of one style are joined."""
    if line and line[-2] == style:
        line[-1] += text
    elif text:
        line += [style, text]


def _suffix(file: str) -> str:
    return PurePosixPath(file).suffix.lower()


def _read(file: str) -> tuple[Path | None, list[str]]:
    """Where it is, and its lines."""
    if _suffix(file) not in _LANGUAGES:
        return None, []
    for path in _candidates(file):
        if path is None:
            continue
        with suppress(FirmsightError, OSError):
            content = read_file(path, _MOST_BYTES)
            return path, [line.decode("utf-8-sig", errors="replace") for line in content.splitlines()]
    return None, []


def _candidates(file: str) -> Iterator[Path | None]:
    """A file that was built elsewhere is looked for by the tails of its path."""
    parts = PurePosixPath(file).parts
    tails = [parts[first:] for first in range(1, len(parts))]
    if is_windows_path(file):
        yield on_this_computer(file)
        for tail in tails:
            yield in_any_case(Path(), tail)
    else:
        yield Path(file)
        for tail in tails:
            yield Path(*tail)


def _spans(numbers: list[int]) -> list[range]:
    """They cover these sorted numbers, and the narrow gaps between them."""
    spans: list[range] = []
    for number in numbers:
        first = number
        if spans and number - spans[-1][-1] <= _WIDEST_GAP:
            first = spans.pop().start
        spans.append(range(first, number + 1))
    return spans
