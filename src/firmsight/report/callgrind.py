"""A profile in Callgrind's format, which KCachegrind and callgrind_annotate read."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from firmsight.analysis.profile.listing import ListedInstruction
from firmsight.analysis.profile.timing import Timing
from firmsight.report.plain import place, printable
from firmsight.run.profiler.call_tree import CallNode

_NO_FILE = "???"
_START = "(start)"  # calls what began a run, task or handler, if other code calls that too


@dataclass(eq=False)
class _Function:
    name: str
    instructions: list[ListedInstruction] = field(default_factory=list)
    callees: dict[tuple[int, "_Function"], list[CallNode]] = field(default_factory=lambda: defaultdict(list))  # by site

    @cached_property
    def file(self) -> str:
        """That of most of its code."""
        files = Counter(each.source.file for each in self.instructions if each.source)
        return files.most_common(1)[0][0] if files else _NO_FILE

    def position(self, instruction: ListedInstruction | None) -> str:
        """Readers would make a second function of code that is inlined from another file, so that has no line."""
        source = instruction.source if instruction else None
        line = source.line if source and source.file == self.file else 0
        return f"{instruction.address if instruction else 0:#x} {line}"


class _Names:
    """Each name gets a number. Without one, a name that starts with a bracket could be read as one."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, name: str) -> str:
        is_new, number = name not in self._numbers, self._numbers.setdefault(name, len(self._numbers) + 1)
        return f"({number}) {printable(name)}" if is_new else f"({number})"


def callgrind(timing: Timing) -> str:
    profile = timing.profile
    header = [
        "# callgrind format",
        "version: 1",
        "creator: firmsight",
        printable(f"cmd: {profile.program}: {profile.call} on {profile.board}, {profile.model} model"),
        "positions: instr line",
        "events: Cycles Instructions",
        f"summary: {profile.cycles} {profile.instructions}",
    ]
    return "\n".join([*header, *_body(timing), ""])


def _body(timing: Timing) -> Iterator[str]:
    functions, files, names = _functions(timing), _Names(), _Names()
    at_origin = {each.origin: each for each in timing.listing.instructions}
    total = 0.0  # a learned model gives fractions, and the format has none
    for function in functions:
        yield from ("", f"fl={files(place(function.file, None))}", f"fn={names(function.name)}")
        for each in function.instructions:
            cycles, total = round(total + each.cycles) - round(total), total + each.cycles
            if cycles or each.runs:
                yield f"{function.position(each)} {cycles} {each.runs}"
        for (site, callee), nodes in function.callees.items():
            calls = sum(each.calls for each in nodes)
            costs = round(sum(each.cycles for each in nodes)), sum(each.instructions for each in nodes)
            yield from (f"cfi={files(place(callee.file, None))}", f"cfn={names(callee.name)}")
            yield f"calls={calls} {callee.position(next(iter(callee.instructions), None))}"
            yield f"{function.position(at_origin.get(site))} {costs[0]} {costs[1]}"


def _functions(timing: Timing) -> list[_Function]:
    start, functions = _Function(_START), dict[int | None, _Function]()

    def function_of(each: ListedInstruction | CallNode) -> _Function:
        return functions.setdefault(each.entry, _Function(each.function))

    for each in timing.listing.instructions:
        function_of(each).instructions.append(each)
    called = {node.entry for node in timing.listing.calls if node.parent}
    for node in timing.listing.calls:
        if node.entry in called:
            (function_of(node.parent) if node.parent else start).callees[node.site, function_of(node)].append(node)
    return [*functions.values(), *([start] if start.callees else [])]
