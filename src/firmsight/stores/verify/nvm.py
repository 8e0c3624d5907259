"""Tells, while one file is compiled, which stores may write the memory that --nvm names."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from firmsight.errors import FirmsightError
from firmsight.option_names import option
from firmsight.stores.ir.module import ZEROS, GlobalVariable, Module, Value
from firmsight.stores.store import Store
from firmsight.stores.translation_unit import ExportedSpan

Region = str | range  # the name of a section or a variable, or addresses
ALL_MEMORY = range(1 << 32)

_HOST_MEMORY = range(1 << 63)
_NUMBER = r"0x[0-9a-f_]+|\d+"
_RANGE = re.compile(
    rf"\s*(?P<start>{_NUMBER})\s*(?P<separator>-|\.\.|:|\+)\s*(?P<second>{_NUMBER})\s*(?P<unit>k|m|)(?:i?b)?\s*", re.I
)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_NAME = re.compile(r"[\w.$-]+", re.A)


class InNvm(Enum):
    YES = auto()
    NO = auto()
    MAYBE = auto()  # only the linker or the run can tell


class _Bounds(NamedTuple):
    """As constants of IR."""

    start: str
    size: str
    declarations: Sequence[str] = ()  # of the symbols in them


def address_range(text: str, memory: range = ALL_MEMORY) -> range:
    if match := _RANGE.fullmatch(text):
        start = _number(match["start"])
        end = _number(match["second"]) * _UNITS[match["unit"].lower()]
        if match["separator"] == "+":
            end += start
        if start < end <= memory.stop:
            return range(start, end)
    raise FirmsightError(f"'{text}' is no range of addresses. Write it as 0x20000000-0x20001000 or 0x20000000+4K.")


def _number(text: str) -> int:
    if text.lower().startswith("0x"):
        return int(text, 16)
    return int(text, 10)


def parse_nvm(texts: Sequence[str]) -> list[Region]:
    regions = [_region(text.strip()) for text in texts]
    for name in _names_among(regions):
        if not _NAME.fullmatch(name):
            raise FirmsightError(f"'{name}' is no section, variable or range. Give {option('--nvm')} once for each.")
    return list(dict.fromkeys(regions))


def _region(text: str) -> Region:
    if text[:1].isdigit():
        return address_range(text, _HOST_MEMORY)
    return text


def _names_among(regions: Sequence[Region]) -> list[str]:
    return [region for region in regions if isinstance(region, str)]


def _is_surely_section(name: str) -> bool:
    """Any other name may be a variable's, or a section's without its dot."""
    return name.startswith(".")


def names_missing_from(program: Path, nvm: Sequence[Region]) -> list[str]:
    """The sections and variables that a linked ELF lacks. Of a stripped one, only sections can be told."""
    from elftools.common.exceptions import ELFError  # slow to import
    from elftools.elf.elffile import ELFFile

    try:
        with program.open("rb") as file:
            elf = ELFFile(file)
            symbol_tables = list(elf.iter_sections("SHT_SYMTAB"))
            known = _names_of_symbols(symbol_tables)
            for section in elf.iter_sections():
                known |= {section.name, section.name.lstrip(".")}
    except (OSError, ELFError):
        return []
    missing = [name for name in _names_among(nvm) if name not in known]
    if symbol_tables:
        return missing
    return [name for name in missing if _is_surely_section(name)]


def _names_of_symbols(tables: Sequence[Any]) -> set[str]:
    names: set[str] = set()
    for table in tables:
        for symbol in table.iter_symbols():
            names.update(symbol.name.split("."))  # a function's static has a prefix or a suffix
    return names


class NvmRegions:
    """The regions as one module sees them. A run-time check reads a region's span: a global with a start and a size.

    A range's is constant, and a section's comes from the linker. Only the file that defines a variable knows its size,
    so that file exports the span.
    """

    def __init__(self, module: Module, regions: Sequence[Region]) -> None:
        self._module = module
        self._word_type = module.layout.word_type
        self._names = _names_among(regions)
        self._span_symbols = {region: _span_symbol(region, number) for number, region in enumerate(regions)}
        self._exported_bounds: dict[str, _Bounds] = {}
        for name in self._names:
            if _is_surely_section(name):
                continue
            if bounds := self._bounds_defined_here(name):
                self._exported_bounds[name] = bounds

    @property
    def span_globals(self) -> list[str]:
        return [f"@{symbol}" for symbol in self._span_symbols.values()]

    @property
    def exported_spans(self) -> list[ExportedSpan]:
        return [self._exported_span(name) for name in self._exported_bounds]

    def writes_nvm(self, store: Store) -> InNvm:
        """If no region is named, all memory counts."""
        if not self._span_symbols:
            return InNvm.YES
        answers = {self._is_in_nvm(target) for target in _possible_targets(store.pointer)}
        if len(answers) == 1:
            return answers.pop()
        return InNvm.MAYBE

    def span_definitions(self, has_checks: bool) -> Iterator[str]:
        """Lines of IR for the spans that this file exports, and for those that its run-time checks read."""
        for region, symbol in self._span_symbols.items():
            if isinstance(region, str) and region in self._exported_bounds:
                yield from self._definition(symbol, "weak hidden", self._exported_bounds[region])
            elif not has_checks:
                continue
            elif isinstance(region, range):
                yield from self._definition(symbol, "private", self._bounds_of_range(region))
            elif _is_surely_section(region):
                yield from self._definition(symbol, "private", self._bounds_of_section(region))
            else:
                yield f"@{symbol} = external hidden constant [2 x {self._word_type}]"

    def _definition(self, symbol: str, linkage: str, bounds: _Bounds) -> Iterator[str]:
        word = self._word_type
        yield f"@{symbol} = {linkage} constant [2 x {word}] [{word} {bounds.start}, {word} {bounds.size}]"
        yield from bounds.declarations

    def _exported_span(self, name: str) -> ExportedSpan:
        symbol = self._span_symbols[name]
        variables = self._module.variables
        if any(variable.initialiser and _is_named(address, name) for address, variable in variables.items()):
            return ExportedSpan(symbol, name, is_section=False)
        section = next(variable.section for variable in variables.values() if _has_section_named(variable, name))
        return ExportedSpan(symbol, section, is_section=True)

    def _is_in_nvm(self, target: Value) -> InNvm:
        if target.opcode == "alloca":
            return InNvm.NO
        if target not in self._module.variables:
            return InNvm.MAYBE
        section = _section_of(self._module.variables[target])
        if any(_is_named(target, name) or _is_part_of(section, name) for name in self._names):
            return InNvm.YES
        has_ranges = len(self._names) != len(self._span_symbols)
        if has_ranges or not section:
            return InNvm.MAYBE
        return InNvm.NO

    def _bounds_defined_here(self, name: str) -> _Bounds | None:
        for address, variable in self._module.variables.items():
            if not variable.initialiser:
                continue
            if _is_named(address, name):
                size = self._module.layout.of(address.pointee_type).stride
                return _Bounds(self._as_integer(address.name), str(size))
            if _has_section_named(variable, name):
                return self._bounds_of_section(variable.section)
        return None

    def _bounds_of_section(self, name: str) -> _Bounds:
        """GNU ld defines these two symbols for any section of its output."""
        start = f"@.startof.{name}"
        size = f"@.sizeof.{name}"
        declarations = [f"{start} = external global i8", f"{size} = external global i8"]
        return _Bounds(self._as_integer(start), self._as_integer(size), declarations)

    def _bounds_of_range(self, addresses: range) -> _Bounds:
        return _Bounds(str(addresses.start), str(len(addresses)))

    def _as_integer(self, symbol: str) -> str:
        return f"ptrtoint (ptr {symbol} to {self._word_type})"


def _span_symbol(region: Region, number: int) -> str:
    if isinstance(region, range):
        return f"__firmsight_nvm.{number}"
    return f"__firmsight_nvm.{region}"


def _section_of(variable: GlobalVariable) -> str:
    """Empty if it is defined elsewhere, and its declaration names none."""
    if variable.section or not variable.initialiser:
        return variable.section
    if variable.initialiser in ZEROS:
        return ".bss"
    return ".data"


def _is_named(variable: Value, name: str) -> bool:
    """Clang puts a function's name before that of its static."""
    return bool(re.fullmatch(rf"@(\w+\.)?{re.escape(name)}", variable.name))


def _has_section_named(variable: GlobalVariable, name: str) -> bool:
    return variable.section in (name, f".{name}")


def _is_part_of(section: str, name: str) -> bool:
    return bool(re.fullmatch(rf"\.?{re.escape(name)}(\..*)?", section))


def _possible_targets(pointer: Value) -> Iterator[Value]:
    """What it may point into, as far as its own function shows. Unlike the analyses for prediction, it misses none."""
    pending = [pointer]
    seen = {pointer}
    while pending:
        value = pending.pop()
        if value.opcode == "getelementptr":
            sources = {value.operands[0]}
        elif value.is_merge:
            sources = set(value.data_operands)
        else:
            yield value
            continue
        pending += sources - seen
        seen |= sources
