"""Random statements. Each is given a budget of statement executions, so every program ends soon."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from firmsight.lab.generator.expressions import condition, converted, element, expression, product, value
from firmsight.lab.generator.mix import OPERATORS, STATEMENTS
from firmsight.lab.generator.scope import ARRAY_LENGTH, MOST_TRIPS, WORD, Counter, Function, Scope, Type

_DEEPEST_NESTING = 3
_SMALLEST_LOOP = 48


@dataclass(frozen=True)
class Code:
    lines: list[str]
    cost: int = 1  # at most this many statements run

    def inside(self, opening: str, closing: str = "}") -> "Code":
        indented = [f"    {line}" for line in self.lines]
        return Code([opening, *indented, closing], self.cost)

    def __add__(self, other: "Code") -> "Code":
        return Code(self.lines + other.lines, self.cost + other.cost)


def statements(scope: Scope, count: int, budget: int) -> Code:
    code = Code([], cost=0)
    for _ in range(count):
        remaining = budget - code.cost
        kind = scope.pick(_possible_kinds(scope, remaining))
        assert kind, "a mix always has assignments or stores"
        code += _KINDS[kind](scope, remaining)
    return code


def call_of(scope: Scope, function: Function) -> Code:
    """Calls are statements of their own, so no order of evaluation can matter."""
    arguments = ["state"]
    for parameter in function.arrays:
        fitting = [array for array in scope.arrays if array.type == parameter.type]
        arguments.append(scope.rng.choice(fitting).name)
    for parameter in function.scalars:
        arguments.append(value(scope, parameter.type))
    call = f"{function.name}({', '.join(arguments)})"
    target = scope.prefer(scope.scalars, function.result.arithmetic)
    result = converted(call, function.result, target.type)
    return Code([f"{target.name} = {result};"], cost=function.cost + 1)


def _possible_kinds(scope: Scope, budget: int) -> list[str]:
    excluded = set()
    if scope.nesting >= _DEEPEST_NESTING:
        excluded |= {"if", "switch", "loop"}
    if budget < _SMALLEST_LOOP:
        excluded |= {"loop", "copy"}
    if not any(function.cost < budget for function in scope.functions):
        excluded.add("call")
    return [kind for kind in STATEMENTS if kind not in excluded]


def _update(scope: Scope, target: str, kind: Type) -> Code:
    """Half of all assignments build on the old value, which also keeps earlier ones from being dead."""
    if scope.chance(0.45):
        return Code([f"{target} = {value(scope, kind)};"])
    rng = scope.rng
    arithmetic = kind.arithmetic
    symbol = rng.choice("++-" if kind.is_float else "+++-^^|")
    change = expression(scope, arithmetic, rng.randint(0, scope.style.depth))
    if scope.counters and scope.pick(OPERATORS) == "multiply":
        symbol = rng.choice("+++-")
        change = product(scope, arithmetic)
    old = converted(target, kind, arithmetic)
    new = converted(f"({old} {symbol} {change})", arithmetic, kind)
    return Code([f"{target} = {new};"])


def _assign(scope: Scope, _budget: int) -> Code:
    target = scope.rng.choice(scope.scalars)
    return _update(scope, target.name, target.type)


def _store(scope: Scope, _budget: int) -> Code:
    array = scope.rng.choice(scope.arrays)
    return _update(scope, element(scope, array), array.type)


def _branch(scope: Scope, budget: int) -> Code:
    """One arm of an `if` or of a `switch`."""
    inner = replace(scope, nesting=scope.nesting + 1)
    count = scope.rng.choice([1, 1, 2, 3])
    return statements(inner, count, budget)


def _if(scope: Scope, budget: int) -> Code:
    test = condition(scope, min(scope.style.depth, 1))
    opening = f"if {test} {{"
    if scope.chance(0.08):
        return _early_exit(scope).inside(opening)
    code = _branch(scope, budget // 2).inside(opening)
    if scope.chance(0.35):
        code += _branch(scope, budget // 2).inside("else {")
    return code


def _early_exit(scope: Scope) -> Code:
    exits = ["break;", "continue;"]
    if not scope.counters:
        exits = [f"return {value(scope, scope.result)};"]
    return Code([scope.rng.choice(exits)])


def _switch(scope: Scope, budget: int) -> Code:
    count = scope.rng.randint(3, 7)
    labels = [f"case {number}:" for number in range(count)]
    labels.append("default:")
    cases = Code([], cost=0)
    for label in labels:
        cases += _branch(scope, budget // count).inside(label, "    break;")
    selector = expression(scope, WORD, 0)
    return cases.inside(f"switch ({selector} & 7) {{")


def _loop(scope: Scope, budget: int) -> Code:
    name = "ijk"[len(scope.counters)]
    trips = _trip_count(scope, budget)
    bound = scope.rng.choice([str(trips), f"trips[{trips}]"])  # the compiler cannot know the second
    counters = (*scope.counters, Counter(name, trips))
    inner = replace(scope, counters=counters, nesting=scope.nesting + 1)
    count = scope.rng.randint(1, scope.style.statements)
    body = statements(inner, count, budget // trips)
    loop = _loop_around(scope, body, name, bound)
    return Code(loop.lines, cost=trips * (body.cost + 1))


def _trip_count(scope: Scope, budget: int) -> int:
    if scope.chance(0.15):
        return scope.rng.randint(2, 8)
    most = min(MOST_TRIPS, budget // 4)
    return scope.rng.randint(most // 3, most)


def _loop_around(scope: Scope, body: Code, counter: str, bound: str) -> Code:
    match scope.rng.choice(["up", "up", "up", "up", "down", "do", "while"]):
        case "up":
            return body.inside(f"for (int {counter} = 0; {counter} < {bound}; {counter}++) {{")
        case "down":
            return body.inside(f"for (int {counter} = {bound}; {counter} > 0; {counter}--) {{")
        case "do":
            loop = body.inside("do {", f"}} while (++{counter} < {bound});")
        case _:
            loop = body.inside(f"while ({counter}++ < {bound} && {condition(scope)}) {{")
    declaration = Code([f"int {counter} = 0;"])
    return (declaration + loop).inside("{")


def _call(scope: Scope, budget: int) -> Code:
    affordable = [function for function in scope.functions if function.cost < budget]
    return call_of(scope, scope.rng.choice(affordable))


def _copy(scope: Scope, budget: int) -> Code:
    half = ARRAY_LENGTH // 2
    array = scope.rng.choice(scope.arrays).name
    count = scope.rng.randint(1, min(budget, half))
    size = f"{count} * sizeof *{array}"
    # The two halves of one array never overlap, whatever else points to it.
    copy = f"__builtin_memcpy({array}, {array} + {half}, {size});"
    move = f"__builtin_memmove({array} + 1, {array}, {size});"
    clear = f"__builtin_memset({array}, 0, {size});"
    return Code([scope.rng.choice([copy, copy, move, clear])], cost=count)


_KINDS: dict[str, Callable[[Scope, int], Code]] = {
    "assign": _assign,
    "store": _store,
    "if": _if,
    "switch": _switch,
    "loop": _loop,
    "call": _call,
    "copy": _copy,
}
