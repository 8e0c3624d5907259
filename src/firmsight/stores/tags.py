"""Marks each store in the debug data, so that a machine's write can be traced to the very store that it came from."""

import re
from collections import Counter

from firmsight.stores.ir.metadata import DEBUG_LOCATION
from firmsight.stores.ir.model import Module
from firmsight.stores.store import Kind, stores_in

Tag = tuple[int, int]  # the store's line, and a column that no other store on a line of that number has
FIRST_COLUMN = 30_000

# Spills get no line, rather than that of the store before them; and two stores never share one instruction.
CODE_FLAGS = ("-mllvm", "-use-unknown-locations=Enable", "-mllvm", "-enable-tail-merge=false")
_PLAIN_STORE = re.compile(r"^  store (?!volatile |atomic )")


class Tagger:
    """One serves all the files of a program."""

    def __init__(self) -> None:
        self._taken: Counter[int] = Counter()

    def tag(self, module: Module) -> tuple[str, list[Tag | None]]:
        """The marked IR, and the tag of each store that has debug data."""
        lines, tags = list(module.lines), []
        node = max((int(name[1:]) for name in module.metadata.nodes if name[1:].isdigit()), default=0)
        for function in module.functions.values():
            for store in stores_in(module, function):
                position, line = store.instruction.position, store.location.line
                tag = line, FIRST_COLUMN + self._taken[line]
                location = module.metadata.moved(lines[position], lines[function.position], *tag)
                tags.append(tag if location else None)
                if location:
                    self._taken[line] += 1
                    node += 1
                    lines.append(f"!{node} = {location}")
                    lines[position] = _marked(lines[position], node, store.kind)
        return "\n".join(lines), tags


def _marked(text: str, node: int, kind: Kind) -> str:
    text, count = DEBUG_LOCATION.subn(f"!dbg !{node}", text)
    text = text if count else f"{text}, !dbg !{node}"
    # The code generator neither joins nor drops what is volatile.
    return _PLAIN_STORE.sub("  store volatile ", text) if kind is Kind.PLAIN else text.replace("i1 false)", "i1 true)")
