"""Random expressions. None has a side effect, and every operation is defined for all its operands."""

from collections.abc import Callable
from functools import partial

from firmsight.lab.generator.mix import ACCESSES, OPERATORS
from firmsight.lab.generator.scope import ARRAY_LENGTH, WORD, Scope, Type, Variable

# Converting a float that is out of range is undefined, so all such conversions go through these.
HELPERS = """\
static inline int32_t from_float(float x) { return __builtin_fabsf(x) < 1e9f ? (int32_t)x : 0; }
static inline int32_t from_double(double x) { return __builtin_fabs(x) < 1e9 ? (int32_t)x : 0; }
static inline uint32_t rotate32(uint32_t x, unsigned by) { return x >> (by & 31) | x << (-by & 31); }
static inline uint64_t rotate64(uint64_t x, unsigned by) { return x >> (by & 63) | x << (-by & 63); }
"""
_INTEGER_ONLY = ("bitwise", "shift", "rotate", "compare")
_FLOAT_OPERATORS = [name for name in OPERATORS if name not in _INTEGER_ONLY]

# Here and below, a choice that is listed twice is twice as likely.
_FLOAT_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_INTEGER_RELATIONS = (*_FLOAT_RELATIONS, "==", "!=")


def value(scope: Scope, wanted: Type) -> str:
    """An expression of any type, to assign or pass."""
    depth = scope.rng.randint(0, scope.style.depth)
    computed = expression(scope, wanted.arithmetic, depth)
    return converted(computed, wanted.arithmetic, wanted)


def expression(scope: Scope, kind: Type, depth: int) -> str:
    """An expression of `kind`, which is a type to compute in."""
    if depth <= 0:
        return _leaf(scope, kind)
    operator = scope.pick(_FLOAT_OPERATORS if kind.is_float else OPERATORS)
    if operator is None:
        return _leaf(scope, kind)
    operation = _OPERATORS[operator](scope, kind, depth - 1)
    return f"({operation})"


def product(scope: Scope, kind: Type) -> str:
    """The heart of a filter or of a matrix product."""
    left = _converted_element(scope, kind)
    right = _leaf(scope, kind)
    return f"{left} * {right}"


def converted(text: str, source: Type, wanted: Type) -> str:
    if source == wanted:
        return text
    if source.is_float and not wanted.is_float:
        return f"({wanted.name})from_{source.name}({text})"
    return f"({wanted.name}){text}"


def condition(scope: Scope, depth: int = 1) -> str:
    if depth > 0 and scope.chance(0.15):
        left = _comparison(scope, 0)
        connective = scope.rng.choice(["&&", "||", "&& !"])
        right = _comparison(scope, 0)
        return f"({left} {connective} {right})"
    return _comparison(scope, depth)


def _comparison(scope: Scope, depth: int) -> str:
    rng = scope.rng
    kind = rng.choice(scope.scalars).type.arithmetic
    left = expression(scope, kind, rng.randint(0, depth))
    cast = ""
    if kind.is_float:
        relation = rng.choice(_FLOAT_RELATIONS)
    elif scope.chance(0.35):
        relation = rng.choice(["==", "!="])
        return f"({left} {relation} 0)"
    else:
        relation = rng.choice(_INTEGER_RELATIONS)
        if scope.chance(0.5):
            cast = f"({kind.signed_name})"
    right = _operand(scope, kind, 0)
    return f"({cast}{left} {relation} {cast}{right})"


def element(scope: Scope, array: Variable) -> str:
    """An element of the array, in one of the four kinds of access. Every index is in bounds."""
    accesses = ["constant", "random"]
    if scope.counters:
        accesses = list(ACCESSES)
    match scope.pick(accesses):
        case "sequential":
            index = scope.counters[-1].name
        case "linear":
            index = _linear_index(scope)
        case "random":
            index = _random_index(scope)
        case _:
            index = _constant_index(scope)
    return f"{array.name}[{index}]"


def _constant_index(scope: Scope) -> str:
    limit = scope.rng.choice([4, 16, ARRAY_LENGTH])
    return str(scope.rng.randrange(limit))


def _linear_index(scope: Scope) -> str:
    """A multiple of one counter, plus the innermost if that is another, plus an offset."""
    rng = scope.rng
    innermost = scope.counters[-1]
    scaled = rng.choice(scope.counters)
    room = ARRAY_LENGTH - 1
    added = ""
    if scaled != innermost:
        room -= innermost.highest
        added = f" + {innermost.name}"
    widest_that_fits = room // max(scaled.highest, 1)
    widest_wanted = rng.choice([1, 4, 64])
    stride = rng.randint(1, min(widest_that_fits, widest_wanted))
    room -= stride * scaled.highest
    offset = rng.randint(0, min(room, 4))
    return f"{stride} * {scaled.name}{added} + {offset}"


def _random_index(scope: Scope) -> str:
    rng = scope.rng
    whole_array = f"& {ARRAY_LENGTH - 1}"
    modulus = rng.randint(3, 200)
    bound = rng.choice([whole_array, whole_array, "& 15", "& 63", f"% {modulus}"])
    source = _leaf(scope, WORD)
    if scope.chance(0.4):
        any_amount = rng.randint(1, 31)
        amount = rng.choice([8, 16, 24, any_amount])
        source = f"{source} >> {amount}"
    return f"({source}) {bound}"


def _constant(scope: Scope, kind: Type) -> str:
    rng = scope.rng
    if kind.is_float:
        fractions = [round(rng.uniform(0.01, 1.2), 3) for _ in range(2)]
        number = rng.choice([0.5, 0.25, 1.0, 2.0, *fractions])
    else:
        small = rng.randint(1, 16)
        mask = (1 << rng.randint(1, 16)) - 1
        bit = 1 << rng.randrange(32)
        byte = rng.randint(1, 255)
        large = rng.getrandbits(kind.bits) | 1
        number = rng.choice([1, small, small, small, 255, byte, mask, bit, large])
    return f"{number}{kind.suffix}"


def _leaf(scope: Scope, kind: Type) -> str:
    """A counter, an element or a variable. Loops read more elements."""
    draw = scope.rng.random()
    if scope.counters and draw < 0.06:
        counter = scope.rng.choice(scope.counters)
        return f"({kind.name}){counter.name}"
    element_share = 0.5 if scope.counters else 0.25
    if draw < element_share:
        return _converted_element(scope, kind)
    variable = scope.prefer(scope.scalars, kind)
    return converted(variable.name, variable.type, kind)


def _converted_element(scope: Scope, kind: Type) -> str:
    array = scope.prefer(scope.arrays, kind)
    return converted(element(scope, array), array.type, kind)


def _operand(scope: Scope, kind: Type, depth: int) -> str:
    if scope.chance(0.3):
        return _constant(scope, kind)
    return expression(scope, kind, scope.rng.randint(0, depth))


def _binary(symbols: tuple[str, ...], scope: Scope, kind: Type, depth: int) -> str:
    left = expression(scope, kind, depth)
    symbol = scope.rng.choice(symbols)
    right = _operand(scope, kind, depth)
    return f"{left} {symbol} {right}"


def _divide(scope: Scope, kind: Type, depth: int) -> str:
    rng = scope.rng
    dividend = expression(scope, kind, depth)
    if kind.is_float:
        magnitude = f"__builtin_fabs{kind.suffix}({_leaf(scope, kind)})"
        quotient = f"{dividend} / ({magnitude} + 1)"
        with_root = f"{dividend} + __builtin_sqrt{kind.suffix}({magnitude})"
        return rng.choice([quotient, quotient, quotient, with_root])
    divisor = _positive_divisor(scope)
    cast = rng.choice([kind.name, kind.signed_name])
    symbol = rng.choice("/%")
    return f"({kind.name})(({cast}){dividend} {symbol} ({cast}){divisor})"


def _positive_divisor(scope: Scope) -> str:
    """That also rules out the lowest value divided by -1."""
    if scope.chance(0.5):
        return str(scope.rng.randint(3, 1000))
    return f"(({_leaf(scope, WORD)} & 1023) + 1)"


def _shift_amount(scope: Scope, kind: Type) -> str:
    if scope.chance(0.15):
        return f"({_leaf(scope, WORD)} & {kind.bits - 1})"
    any_amounts = [scope.rng.randrange(1, kind.bits) for _ in range(2)]
    return str(scope.rng.choice([1, 2, 8, 16, 24, *any_amounts]))


def _shift(scope: Scope, kind: Type, depth: int) -> str:
    shifted = expression(scope, kind, depth)
    amount = _shift_amount(scope, kind)
    left = f"{shifted} << {amount}"
    right = f"{shifted} >> {amount}"
    signed = f"({kind.name})(({kind.signed_name}){shifted} >> {amount})"
    return scope.rng.choice([left, right, left, right, signed])


def _rotate(scope: Scope, kind: Type, depth: int) -> str:
    rotated = expression(scope, kind, depth)
    amount = _shift_amount(scope, kind)
    return f"rotate{kind.bits}({rotated}, {amount})"


def _unary(scope: Scope, kind: Type, depth: int) -> str:
    operand = expression(scope, kind, depth)
    if kind.is_float:
        return scope.rng.choice([f"-{operand}", f"__builtin_fabs{kind.suffix}({operand})"])
    operations = [
        f"-{operand}",
        f"~{operand}",
        f"~{operand}",
        f"!{operand}",
        f"__builtin_bswap32((uint32_t){operand})",
        f"__builtin_clz((uint32_t){operand} | 1)",
    ]
    return f"({kind.name}){scope.rng.choice(operations)}"


def _compare(scope: Scope, kind: Type, _depth: int) -> str:
    return f"({kind.name}){condition(scope)}"


def _select(scope: Scope, kind: Type, depth: int) -> str:
    test = _comparison(scope, 0)
    if_true = expression(scope, kind, depth)
    if_false = _operand(scope, kind, depth)
    return f"{test} ? {if_true} : {if_false}"


_OPERATORS: dict[str, Callable[[Scope, Type, int], str]] = {
    "add": partial(_binary, ("+", "+", "-")),
    "multiply": partial(_binary, ("*",)),
    "divide": _divide,
    "bitwise": partial(_binary, ("&", "|", "^", "^")),
    "shift": _shift,
    "rotate": _rotate,
    "unary": _unary,
    "compare": _compare,
    "select": _select,
}
