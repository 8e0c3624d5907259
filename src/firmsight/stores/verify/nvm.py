"""Tells, while one file is compiled, which stores may write the memory that --nvm names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.option_names import option
from firmsight.stores.ir.model import ZEROS, Module, Value
from firmsight.stores.store import Store
from firmsight.stores.unit import Span

ALL_MEMORY = range(1 << 32)

_NUMBER = r"\s*(0x[0-9a-f_]+|\d+)\s*"
_RANGE = re.compile(rf"{_NUMBER}(-|\.\.|:|\+){_NUMBER}(k|m|)(?:i?b)?\s*", re.I)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_NAME = re.compile(r"[\w.$-]+", re.A)
_SOURCES_OF_POINTER = {"getelementptr": slice(1), "select": slice(1, None), "phi": slice(None)}


def address_range(text: str, memory: range = ALL_MEMORY) -> range:
    match = _RANGE.fullmatch(text)
    if match:
        start, second = (int(number, 16 if "x" in number.lower() else 10) for number in (match[1], match[3]))
        end = second * _UNITS[match[4].lower()] + (start if match[2] == "+" else 0)
        if start < end <= memory.stop:
            return range(start, end)
    raise FirmsightError(f"'{text}' is no range of addresses. Write it as 0x20000000-0x20001000 or 0x20000000+4K.")


def parse_nvm(names: Sequence[str]) -> list[str | range]:
    """Ranges, and the names of sections and variables."""
    parsed = [address_range(each, range(1 << 63)) if each[:1].isdigit() else each for each in map(str.strip, names)]
    if odd := [each for each in parsed if isinstance(each, str) and not _NAME.fullmatch(each)]:
        raise FirmsightError(f"'{odd[0]}' is no section, variable or range. Give {option('--nvm')} once for each.")
    return list(dict.fromkeys(parsed))


def names_missing_from(program: Path, nvm: Sequence[str | range]) -> list[str]:
    """The sections and variables that a linked ELF lacks. Of a stripped one, only sections can be told."""
    from elftools.common.exceptions import ELFError  # slow to import
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError), program.open("rb") as file:
        elf = ELFFile(file)
        tables = list(elf.iter_sections("SHT_SYMTAB"))
        symbols = {symbol.name for table in tables for symbol in table.iter_symbols()}  # type: ignore[attr-defined]
        known = {part for name in symbols for part in name.split(".")}  # a function's static has a prefix or a suffix
        known |= {name for section in elf.iter_sections() for name in (section.name, section.name.lstrip("."))}
        return [each for each in nvm if isinstance(each, str) and each not in known and (tables or each[0] == ".")]
    return []


class Placement:
    """A run-time check reads a span: a global with a start and a size.

    A range's is constant, and a section's comes from the linker. Only the file that defines a variable knows its size,
    so that file exports the span.
    """

    def __init__(self, module: Module, nvm: Sequence[str | range]) -> None:
        self._module, self._word = module, module.layout.word
        self._spans = {each: f"@__firmsight_nvm.{each if isinstance(each, str) else n}" for n, each in enumerate(nvm)}
        self._names = [each for each in nvm if isinstance(each, str)]
        self._exports = {name: span for name in self._names if name[0] != "." and (span := self._span_here(name))}

    @property
    def exported_spans(self) -> list[Span]:
        spans = []
        for name in self._exports:
            symbol = self._spans[name].removeprefix("@")
            if any(each.initialiser and _is_called(target, name) for target, each in self._module.variables.items()):
                spans.append(Span(symbol, name, is_section=False))
            else:
                spans.append(Span(symbol, self._section_called(name), is_section=True))
        return spans

    def _section_called(self, name: str) -> str:
        sections = (each.section for each in self._module.variables.values())
        return next(section for section in sections if section in (name, f".{name}"))

    def spans_to_check(self, store: Store) -> list[str] | None:
        """Empty if it surely writes that memory, and None if it surely does not."""
        answers = {self._holds(each) for each in _objects(store.pointer)} if self._spans else {True}
        return [] if answers == {True} else None if answers == {False} else list(self._spans.values())

    def definitions(self, is_checked: bool) -> Iterator[str]:
        pair = f"[2 x {self._word}]"
        for place, span in self._spans.items():
            if isinstance(place, str) and place in self._exports:
                start, size, *needed = self._exports[place]
                yield from (f"{span} = weak hidden constant {pair} [{start}, {size}]", *needed)
            elif is_checked and isinstance(place, str) and place[0] != ".":
                yield f"{span} = external hidden constant {pair}"
            elif is_checked:
                start, size, *needed = self._of_section(place) if isinstance(place, str) else self._of_range(place)
                yield from (f"{span} = private constant {pair} [{start}, {size}]", *needed)

    def _holds(self, target: Value) -> bool | None:
        """None if only the linker or the run can tell."""
        variable = self._module.variables.get(target)
        if not variable:
            return False if target.op == "alloca" else None
        section = variable.section or (variable.initialiser and (".bss" if variable.initialiser in ZEROS else ".data"))
        if any(_is_called(target, name) or _is_in(section, name) for name in self._names):
            return True
        return False if section and len(self._names) == len(self._spans) else None

    def _span_here(self, name: str) -> list[str] | None:
        for target, variable in self._module.variables.items():
            if variable.initialiser and _is_called(target, name):
                return [self._address(target.name), f"{self._word} {self._module.layout.shape(target.detail).stride}"]
            if variable.initialiser and variable.section in (name, f".{name}"):
                return self._of_section(variable.section)
        return None

    def _of_section(self, name: str) -> list[str]:
        """GNU ld defines these two for any section of its output."""
        symbols = f"@.startof.{name}", f"@.sizeof.{name}"
        return [*map(self._address, symbols), *(f"{each} = external global i8" for each in symbols)]

    def _of_range(self, addresses: range) -> list[str]:
        return [f"{self._word} {addresses.start}", f"{self._word} {len(addresses)}"]

    def _address(self, symbol: str) -> str:
        return f"{self._word} ptrtoint (ptr {symbol} to {self._word})"


def _is_called(variable: Value, name: str) -> bool:
    """Clang puts a function's name before that of its static."""
    return bool(re.fullmatch(rf"@(\w+\.)?{re.escape(name)}", variable.name))


def _is_in(section: str, name: str) -> bool:
    return bool(re.fullmatch(rf"\.?{re.escape(name)}(\..*)?", section))


def _objects(pointer: Value) -> Iterator[Value]:
    """What it may point into, as far as its own function shows."""
    pending, seen = [pointer], {pointer}
    while pending:
        value = pending.pop()
        if value.op in _SOURCES_OF_POINTER:
            pending += (sources := set(value.operands[_SOURCES_OF_POINTER[value.op]]) - seen)
            seen |= sources
        else:
            yield value
