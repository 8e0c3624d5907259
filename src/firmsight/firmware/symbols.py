"""A file's functions and variables, by name and by address."""

import copy
import difflib
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from pydemumble import demangle

from firmsight.errors import FirmsightError
from firmsight.firmware.origins import NO_IMAGE, origin_in
from firmsight.option_names import option

_BACK_REFERENCE = re.compile(r"S[\dA-Z]*_|B[\da-zA-Z]{0,2}_")
_MOST_BACK_REFERENCES = 40  # each can double the length of the readable name
_PARAMETERS = re.compile(r"(?<!operator)\((?!anonymous namespace)")
_RESULT_TYPE = re.compile(r"^[^<(]* ")
_FOUND_NAME = re.compile(r"sub_([\da-f]{1,8})")  # of a function that has no symbol
_BLOB_START = re.compile(r"(_binary_.*)_start")  # as objcopy and the linker mark a file that they embed
_LEAST_BLOB = 64  # bytes; fewer may be instructions that were written as numbers
_SMALL_FUNCTION = 16  # bytes

# What start-up files call the handler that stands in for every missing one.
DEFAULT_HANDLER = re.compile(
    r"(?:\w*_|int)?(?:default|dummy|unhandled|unused|blocking)_?(?:user_)?"
    r"(?:handler|isr|irq|exception|interrupt(?:_vector)?)_*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int  # without the Thumb bit
    size: int
    is_code: bool
    is_function: bool
    is_global: bool
    section_end: int
    is_weak: bool = False
    image: int = 0  # as in origins.py
    file: str = ""  # the source or object file of a local symbol
    starts_program: bool = False  # it is the reset handler of a further program
    scope: str = ""  # the file of a further program, if an earlier one has this name too

    @property
    def origin(self) -> int:
        return origin_in(self.image, self.address)

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def label(self) -> str:
        """Its name as the C++ or Rust source spells it."""
        label = self.name
        if label.startswith(("_Z", "_R")) and len(_BACK_REFERENCE.findall(label)) <= _MOST_BACK_REFERENCES:
            label = str(demangle(label)) or label
        return f"{self.scope}::{label}" if self.scope else label


class Symbols:
    """Those of further programs may be added. `find` and the look-ups by origin then cover those too."""

    def __init__(self, file_name: str, symbols: Iterable[Symbol], is_stripped: bool = False) -> None:
        self.is_stripped = is_stripped
        self.all = list(symbols)
        self._file_name = file_name
        self._others: list[tuple[str, Symbols]] = []  # each with the name of its file
        self._by_name: dict[str, list[Symbol]] = {}
        self._mark_symbols: dict[int, tuple[int, Symbol]] = {}  # by origin, each with its place in the table
        for order, symbol in enumerate(self.all):
            # Arm's mapping symbols say where Thumb code ($t) and data ($d) begin inside a section.
            if symbol.name[:2] in ("$t", "$d"):
                self._mark_symbols[symbol.origin] = order, symbol
            else:
                self._by_name.setdefault(symbol.name, []).append(symbol)
        self._marks = sorted((origin, mark.name[1] == "d") for origin, (_, mark) in self._mark_symbols.items())
        self.functions = _functions(symbol for named in self._by_name.values() for symbol in named)
        self._every_function = self.functions
        self._starts = [function.origin for function in self.functions]

    def copy(self) -> "Symbols":
        """One to add to."""
        return copy.copy(self)

    def add(self, name: str, other: "Symbols") -> None:
        """Its images must be numbered above all that are here."""
        self._others = [*self._others, (name, other)]
        self._every_function = [*self._every_function, *other.functions]
        self._starts = [*self._starts, *other._starts]
        self._marks = [*self._marks, *other._marks]

    def has(self, name: str) -> bool:
        return name in self._by_name or any(other.has(name) for _, other in self._others)

    @cached_property
    def small_functions(self) -> list[Symbol]:
        return [each for each in self.functions if each.is_function and each.size < _SMALL_FUNCTION]

    def get(self, name: str) -> Symbol | None:
        """The one symbol of this name. A global one hides static ones."""
        return self._only(self._by_name.get(name, []))

    def find(self, name: str) -> Symbol | None:
        """As `get`, but it also goes by a C++ or Rust name, with or without the parameters."""
        found = self.get(name) or self._only(self._labelled(name))
        if found or name in self._by_name:
            return found
        in_others = (other.find(name.removeprefix(f"{file}::")) for file, other in self._others)
        return next(filter(None, in_others), None)

    def _labelled(self, name: str) -> list[Symbol]:
        wanted = name.replace(" ", "")
        word = max(re.findall(r"\w+", _PARAMETERS.split(name)[0]), key=len, default="")
        likely = (each for other, named in self._by_name.items() if word in other for each in named)
        return [
            each for each in likely if each.label != each.name and wanted in _spellings(replace(each, scope="").label)
        ]

    @staticmethod
    def _only(named: list[Symbol]) -> Symbol | None:
        visible = [symbol for symbol in named if symbol.is_global] or named
        return visible[0] if len({symbol.origin for symbol in visible}) == 1 else None

    def require(self, name: str) -> Symbol:
        symbol = self.find(name)
        if symbol is None:
            raise self._missing("symbol", name, list(self._by_name), "If it was optimised away, mark it used.")
        return symbol

    def require_function(self, name: str) -> Symbol:
        symbol = self.find(name)
        if symbol is None or not symbol.is_code:
            for file, other in self._others:
                if name.startswith(f"{file}::"):
                    return other.require_function(name.removeprefix(f"{file}::"))
            names = [function.name for function in self.functions]
            advice = f"Name one with {option('--call')}." if name == "main" else "If it was inlined, mark it noinline."
            raise self._missing("function", name, names, advice)
        return symbol

    def code_origin(self, place: int | str) -> int:
        """Of a function, a label, or a number as C would spell it. Without the Thumb bit."""
        try:
            address = int(str(place), 0)
        except ValueError:
            name = str(place).strip()
            if (found := _FOUND_NAME.fullmatch(name)) and not self.find(name):  # only a run finds those of a blob
                return origin_in(NO_IMAGE, int(found[1], 16) & ~1)
            return self.require_function(name).origin
        if not 0 <= address < 1 << 32:
            raise FirmsightError(f"{place} is no 32-bit address.")
        address &= ~1
        return address if self.function_at(address) and not self.blob_at(address) else origin_in(NO_IMAGE, address)

    def function_at(self, origin: int) -> Symbol | None:
        index = bisect_right(self._starts, origin) - 1
        if index < 0 or origin - self._starts[index] >= self._every_function[index].size:
            return None
        return self._every_function[index]

    def label_at(self, origin: int) -> str:
        function = self.function_at(origin)
        return function.label if function else "unnamed code"

    def variable_at(self, address: int) -> str | None:
        """Its name, with any offset."""
        variables = (each for named in self._by_name.values() for each in named if not each.is_code)
        found = next((each for each in variables if each.address <= address < each.end), None)
        return f"{found.label}+{address - found.address}".removesuffix("+0") if found else None

    def function_from(self, label: Symbol) -> Symbol:
        """The code from this label to the end of the function that holds it, or else of its section."""
        holder = self.function_at(label.origin)
        return replace(label, size=(holder.end if holder else label.section_end) - label.address)

    def is_data(self, origin: int) -> bool:
        """Whether the mapping symbols put a literal pool or a table here."""
        index = bisect_right(self._marks, (origin, True)) - 1
        return index >= 0 and self._marks[index][1]

    def blob_at(self, origin: int) -> range | None:
        """The stretch of data that holds this origin, if it could be an embedded program. No symbol names its code."""
        for blob in self._embedded_files:
            if origin in blob:
                return blob
        if not self.is_data(origin):
            return None
        index = bisect_right(self._marks, (origin, True))
        stop = self._marks[index][0] if index < len(self._marks) else origin_in(NO_IMAGE, 0)
        data = range(self._marks[index - 1][0], stop)
        function = self.function_at(origin)
        lacks_marks = function is not None and function.is_function and function.origin >= data.start
        return None if lacks_marks or len(data) < _LEAST_BLOB else data

    def file_of_mark(self, origin: int) -> str:
        """Each object file's part of a section starts with a mapping symbol."""
        return self._mark_symbols[origin][1].file if origin in self._mark_symbols else ""

    def mark_order(self, origin: int) -> int:
        return self._mark_symbols[origin][0] if origin in self._mark_symbols else len(self.all)

    @cached_property
    def _embedded_files(self) -> list[range]:
        matches = filter(None, map(_BLOB_START.fullmatch, self._by_name))
        ends = ((self.get(each[0]), self.get(f"{each[1]}_end")) for each in matches)
        return [range(start.origin, start.origin + end.address - start.address) for start, end in ends if start and end]

    def _missing(self, noun: str, name: str, names: list[str], advice: str) -> FirmsightError:
        if self.is_stripped or not self._by_name:
            return FirmsightError(f"{self._file_name} is stripped, so '{name}' cannot be found. Keep its symbols.")
        if name in self._by_name and not self.get(name):
            return FirmsightError(f"{self._file_name} has several static symbols called '{name}'. Rename one.")
        if len(overloads := sorted({each.label for each in self._labelled(name)})) > 1:
            return FirmsightError(f"{self._file_name} has several of '{name}'. Name one: {'; '.join(overloads[:5])}.")
        # Compilers rename a specialised function (fir.constprop.0), and C++ mangles it (_Z3firv).
        mangled = "".join(f"{len(part)}{part}" for part in name.split("::"))
        renamed = [other for other in names if other.startswith(f"{name}.") or mangled in other]
        close = renamed or difflib.get_close_matches(name, names, n=1)
        close = close or [other for other in names if other.startswith(name)]
        hint = f" Did you mean '{self._by_name[close[0]][0].label}'?" if close else ""
        return FirmsightError(f"{self._file_name} has no {noun} '{name}'.{hint} {advice}")


def _spellings(label: str) -> set[str]:
    """With or without its parameters, and a template's result type; all without spaces."""
    forms = (label, _RESULT_TYPE.sub("", label))
    return {each.replace(" ", "") for form in forms for each in (form, _PARAMETERS.split(form)[0])}


def _functions(symbols: Iterable[Symbol]) -> list[Symbol]:
    """One function for each origin, in order, none overlapping the next."""
    code = [symbol for symbol in symbols if symbol.is_code]
    code = [symbol for symbol in code if not symbol.name.startswith("??")]  # IAR's labels inside functions
    # Hand-written assembly often has only a global label, with no type and no size.
    starts = {symbol.origin for symbol in code if symbol.is_function or symbol.is_global}
    names: dict[int, list[Symbol]] = {origin: [] for origin in sorted(starts)}
    for symbol in code:
        if symbol.origin in names:
            names[symbol.origin].append(symbol)
    functions: list[Symbol] = []
    for origin, aliases in names.items():
        if functions and origin - functions[-1].origin < functions[-1].size:
            functions[-1] = replace(functions[-1], size=origin - functions[-1].origin)
        functions.append(_function_named(aliases))
    return functions


def _function_named(aliases: list[Symbol]) -> Symbol:
    """The function that several names at one address stand for."""
    best = aliases[0] if len(aliases) == 1 else min(aliases, key=_rank)
    size = best.size or max(alias.size for alias in aliases) or best.section_end - best.address
    return replace(best, size=size, is_function=any(alias.is_function for alias in aliases))


def _rank(symbol: Symbol) -> tuple[bool, bool, bool, bool, bool, int, str]:
    """The least is the name that the code was written under."""
    # Arm's start-up files make the default handler weak too, and a linker script's aliases of it are strong.
    is_default_handler = DEFAULT_HANDLER.fullmatch(symbol.name) is not None
    # A label such as _stext marks a place. ST's Default_Handler has no type either, but it has a size.
    is_marker = not (symbol.is_function or symbol.size or is_default_handler)
    return (
        is_marker,
        symbol.is_weak,
        not is_default_handler,
        not symbol.is_function,
        not symbol.is_global,
        symbol.name.count("_"),
        symbol.name,
    )
