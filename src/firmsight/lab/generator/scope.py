"""The types, variables and functions that generated code may use at one point."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from firmsight.lab.generator.mix import Mix, pick

ARRAY_LENGTH = 256
MOST_TRIPS = 64


@dataclass(frozen=True)
class Type:
    name: str
    group: str  # its name in the mix
    bits: int
    is_float: bool = False
    suffix: str = ""  # of its literals, if it is a type to compute in

    @property
    def arithmetic(self) -> "Type":
        """The type to compute in. Integers are computed unsigned, where overflow is defined."""
        if self.is_float:
            return self
        if self.bits == 64:
            return WIDE
        return WORD

    @property
    def signed_name(self) -> str:
        return f"int{self.bits}_t"


WORD = Type("uint32_t", "int", 32, suffix="u")
WIDE = Type("uint64_t", "long", 64, suffix="ull")
ALL_TYPES = (
    Type("_Bool", "bool", 8),
    Type("int8_t", "char", 8),
    Type("uint8_t", "char", 8),
    Type("int16_t", "short", 16),
    Type("uint16_t", "short", 16),
    Type("int32_t", "int", 32),
    WORD,
    Type("int64_t", "long", 64),
    WIDE,
    Type("float", "float", 32, is_float=True, suffix="f"),
    Type("double", "double", 64, is_float=True),
)


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type


@dataclass(frozen=True)
class Counter:
    """A loop's counter. Nothing else writes it, so it stays from 0 to `highest`."""

    name: str
    highest: int


@dataclass(frozen=True)
class Function:
    name: str
    result: Type
    scalars: tuple[Variable, ...]
    arrays: tuple[Variable, ...]
    cost: int  # at most this many statements run in a call


@dataclass(frozen=True)
class Style:
    """What stays the same throughout a program."""

    rng: random.Random
    mix: Mix
    depth: int  # of expressions
    statements: int  # in a loop's body, at most


@dataclass(frozen=True)
class Scope:
    style: Style
    scalars: tuple[Variable, ...]  # may be assigned; a name appears as often as it should be picked
    arrays: tuple[Variable, ...]  # each has ARRAY_LENGTH elements
    functions: tuple[Function, ...]  # defined earlier, so there is no recursion
    result: Type
    counters: tuple[Counter, ...] = ()
    nesting: int = 0

    @property
    def rng(self) -> random.Random:
        return self.style.rng

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, names: Iterable[str]) -> str | None:
        """One of these parts of the grammar, by the program's mix."""
        return pick(self.style.mix, list(names), self.rng)

    def prefer(self, variables: tuple[Variable, ...], wanted: Type) -> Variable:
        """Mostly one that is computed in `wanted`, since real code seldom mixes integers and floats."""
        alike = [variable for variable in variables if variable.type.arithmetic == wanted]
        if alike and self.chance(0.96):
            return self.rng.choice(alike)
        return self.rng.choice(variables)
