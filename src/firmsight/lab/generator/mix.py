"""The proportions in which the generator uses the parts of its grammar."""

import math
import random
from collections.abc import Iterable, Sequence

from firmsight.errors import FirmsightError

Mix = dict[str, float]

STATEMENTS = {"assign": 6.0, "store": 4.0, "if": 3.0, "switch": 0.2, "loop": 4.0, "call": 1.2, "copy": 0.15}
ACCESSES = {"constant": 2.0, "sequential": 5.0, "linear": 2.0, "random": 2.0}
TYPES = {"bool": 0.2, "char": 2.5, "short": 1.5, "int": 6.0, "long": 0.6, "float": 1.2, "double": 1.2}
OPERATORS = {
    "add": 6.0,
    "multiply": 2.0,
    "divide": 0.25,
    "bitwise": 3.0,
    "shift": 2.0,
    "rotate": 0.4,
    "unary": 0.4,
    "compare": 0.2,
    "select": 0.3,
}
STYLES = {"terse": 0.0}  # the odds of a program with short statements, as in control code
_GROUPS = (STATEMENTS, ACCESSES, TYPES, OPERATORS, STYLES)
DEFAULT_MIX: Mix = {name: weight for group in _GROUPS for name, weight in group.items()}

LIKE_REAL = "like-real"
_LIKE_REAL = "terse=3,assign=4,store=2,if=12,switch=0.5,loop=3,call=4,constant=5,random=1,long=0.3,float=0.6,double=0.4"


def parse_mix(settings: Iterable[str]) -> Mix:
    """The default mix, changed by settings such as "loop=4" or "float=0,double=0"."""
    mix = dict(DEFAULT_MIX)
    spelt_out = ",".join(settings).lower().replace(LIKE_REAL, _LIKE_REAL)
    for setting in filter(str.strip, spelt_out.split(",")):
        name, _, value = (part.strip() for part in setting.partition("="))
        if name not in mix:
            raise FirmsightError(f"the mix has no part '{name}'. Choose from: {', '.join(mix)}.")
        try:
            mix[name] = float(value)
        except ValueError:
            mix[name] = math.nan
        if not 0 <= mix[name] < math.inf:
            raise FirmsightError(f"'{setting}' needs a weight of 0 or more, as in {name}=2.")
    for needed in (("assign", "store"), ACCESSES, TYPES, OPERATORS):
        if not any(mix[name] for name in needed):
            raise FirmsightError(f"the mix needs a weight above 0 for one of: {', '.join(needed)}.")
    return mix


def varied(mix: Mix, rng: random.Random) -> Mix:
    """One program's own mix. Real programs lean on a few types above all, and so do these."""
    shapes = {name: 0.35 if name in TYPES else 2.5 for name in mix}
    return {
        name: weight and weight * (rng.gammavariate(shapes[name], 1 / shapes[name]) + 1e-9)
        for name, weight in mix.items()
    }


def pick(mix: Mix, names: Sequence[str], rng: random.Random) -> str | None:
    """One of `names` by its weight; None if they all have none."""
    weights = [mix[name] for name in names]
    return rng.choices(names, weights)[0] if any(weights) else None
