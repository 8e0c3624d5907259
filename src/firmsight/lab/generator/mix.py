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
DEFAULT_MIX: Mix = STATEMENTS | ACCESSES | TYPES | OPERATORS | STYLES

LIKE_REAL = "like-real"
_LIKE_REAL = "terse=3,assign=4,store=2,if=12,switch=0.5,loop=3,call=4,constant=5,random=1,long=0.3,float=0.6,double=0.4"

_NEEDED_GROUPS = (("assign", "store"), ACCESSES, TYPES, OPERATORS)  # each must keep one of its parts

# Of the gamma distribution that varies a weight. The lower it is, the more programs differ.
_TYPE_SHAPE = 0.35
_USUAL_SHAPE = 2.5


def parse_mix(settings: Iterable[str]) -> Mix:
    """The default mix, changed by settings such as "loop=4" or "float=0,double=0"."""
    mix = dict(DEFAULT_MIX)
    spelt_out = ",".join(settings).lower().replace(LIKE_REAL, _LIKE_REAL)
    for setting in spelt_out.split(","):
        if setting.strip():
            name, weight = _parse_setting(setting)
            mix[name] = weight
    for needed in _NEEDED_GROUPS:
        if not any(mix[name] for name in needed):
            raise FirmsightError(f"the mix needs a weight above 0 for one of: {', '.join(needed)}.")
    return mix


def _parse_setting(setting: str) -> tuple[str, float]:
    name, _, value = setting.partition("=")
    name = name.strip()
    if name not in DEFAULT_MIX:
        raise FirmsightError(f"the mix has no part '{name}'. Choose from: {', '.join(DEFAULT_MIX)}.")
    try:
        weight = float(value.strip())
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise FirmsightError(f"'{setting}' needs a weight of 0 or more, as in {name}=2.")
    return name, weight


def varied(mix: Mix, rng: random.Random) -> Mix:
    """One program's own mix. Real programs lean on a few types above all, and so do these."""
    own = dict(mix)
    for name, weight in mix.items():
        if weight:
            shape = _TYPE_SHAPE if name in TYPES else _USUAL_SHAPE
            factor = rng.gammavariate(shape, 1 / shape) + 1e-9
            own[name] = weight * factor
    return own


def pick(mix: Mix, names: Sequence[str], rng: random.Random) -> str | None:
    """One of `names` by its weight; None if they all have none."""
    weights = [mix[name] for name in names]
    if not any(weights):
        return None
    return rng.choices(names, weights)[0]
