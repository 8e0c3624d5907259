"""Marks each store in the debug data, so that a machine's write can be traced to the very store that it came from."""

import re
from collections import Counter
from pathlib import Path

from firmsight.stores.ir.metadata import DEBUG_LOCATION
from firmsight.stores.ir.model import Module
from firmsight.stores.store import Kind, all_stores
from firmsight.toolchain.clang import Clang

Tag = tuple[int, int]  # the store's line, and a column that no other store on a line of that number has
FIRST_COLUMN = 30_000

# An instruction with no place in the source takes none from the store before it, and two stores never share one.
_CODE_FLAGS = ("-mllvm", "-use-unknown-locations=Enable", "-mllvm", "-enable-tail-merge=false", "-fverbose-asm")
_PLAIN_STORE = re.compile(r"^  store (?!volatile |atomic )")
_PLACE_OR_SPILL = re.compile(r"^\t\.loc\t(\d+ \d+) (\d+)|^\t\w.*@ \d+-byte (?:Folded )?Spill$", re.M)


class Tagger:
    """One serves all the files of a program."""

    def __init__(self) -> None:
        self._taken: Counter[int] = Counter()

    def compile(self, module: Module, clang: Clang, output: Path) -> list[Tag | None]:
        """Write an object file. Return the tag of each store, or None if it has no debug data."""
        lines, tags = list(module.lines), []
        node = max((int(name[1:]) for name in module.metadata.nodes if name[1:].isdigit()), default=0)
        for store in all_stores(module):
            position, line = store.instruction.position, store.location.line
            tag = line, FIRST_COLUMN + self._taken[line]
            location = module.metadata.moved(lines[position], lines[store.function.position], *tag)
            tags.append(tag if location else None)
            if location:
                self._taken[line] += 1
                node += 1
                lines.append(f"!{node} = {location}")
                lines[position] = _marked(lines[position], node, store.kind)
        assembly = clang.with_flags(*_CODE_FLAGS).assembly_of("\n".join(lines))
        clang.generate(_with_spills_unmarked(assembly).encode(), output, language="assembler")
        return tags


def _marked(text: str, node: int, kind: Kind) -> str:
    text, count = DEBUG_LOCATION.subn(f"!dbg !{node}", text)
    text = text if count else f"{text}, !dbg !{node}"
    # The code generator neither joins nor drops what is volatile.
    return _PLAIN_STORE.sub("  store volatile ", text) if kind is Kind.PLAIN else text.replace("i1 false)", "i1 true)")


def _with_spills_unmarked(assembly: str) -> str:
    """A spill made on a store's behalf has that store's tag, and only LLVM's comment tells the two apart."""
    place, column = "", 0

    def unmarked(match: re.Match[str]) -> str:
        nonlocal place, column
        if match[1]:
            place, column = match[1], int(match[2])
        elif column >= FIRST_COLUMN:
            return f"\t.loc {place} 0\n{match[0]}\n\t.loc {place} {column}"
        return match[0]

    return _PLACE_OR_SPILL.sub(unmarked, assembly)
