"""Marks each store in the debug data, so that a machine's write can be traced to the very store that it came from."""

import re
from collections import Counter
from pathlib import Path

from firmsight.stores.ir.metadata import DEBUG_LOCATION
from firmsight.stores.ir.module import Module
from firmsight.stores.store import StoreKind, all_stores
from firmsight.toolchain.clang import Clang

Tag = tuple[int, int]  # the store's line, and a column that no other store on a line of that number has
FIRST_COLUMN = 30_000

# An instruction with no place in the source takes none from the store before it, and two stores never share one.
_CODE_FLAGS = ("-mllvm", "-use-unknown-locations=Enable", "-mllvm", "-enable-tail-merge=false", "-fverbose-asm")
_PLAIN_STORE = re.compile(r"^  store (?!volatile |atomic )")
_LOCATION_DIRECTIVE = re.compile(r"\t\.loc\t(?P<file_and_line>\d+ \d+) (?P<column>\d+)")
_SPILL = re.compile(r"\t\w.*@ \d+-byte (?:Folded )?Spill")


class Tagger:
    """One serves all the files of a program."""

    def __init__(self) -> None:
        self._stores_by_line: Counter[int] = Counter()

    def compile(self, module: Module, clang: Clang, output: Path) -> list[Tag | None]:
        """Write an object file. Return the tag of each store, or None if it has no debug data."""
        ir, tags = self._tagged(module)
        assembly = clang.with_flags(*_CODE_FLAGS).assembly_of(ir)
        clang.generate(_with_spills_untagged(assembly).encode(), output, language="assembler")
        return tags

    def _tagged(self, module: Module) -> tuple[str, list[Tag | None]]:
        lines = list(module.lines)
        tags: list[Tag | None] = []
        node_number = _last_node_number(module)
        for store in all_stores(module):
            text = module.text_of(store.instruction)
            line = store.location.line
            column = FIRST_COLUMN + self._stores_by_line[line]
            node = module.metadata.relocated_node(text, module.text_of(store.function), line, column)
            if not node:
                tags.append(None)
                continue
            tags.append((line, column))
            self._stores_by_line[line] += 1
            node_number += 1
            lines.append(f"!{node_number} = {node}")
            lines[store.instruction.line_index] = _made_volatile(_with_location(text, node_number), store.kind)
        return "\n".join(lines), tags


def _last_node_number(module: Module) -> int:
    names = [name.removeprefix("!") for name in module.metadata.nodes]
    numbers = [int(name) for name in names if name.isdigit()]
    return max(numbers, default=0)


def _with_location(instruction: str, node_number: int) -> str:
    attachment = f"!dbg !{node_number}"
    if DEBUG_LOCATION.search(instruction):
        return DEBUG_LOCATION.sub(attachment, instruction)
    return f"{instruction}, {attachment}"


def _made_volatile(instruction: str, kind: StoreKind) -> str:
    """The code generator neither joins nor drops what is volatile."""
    if kind is StoreKind.PLAIN:
        return _PLAIN_STORE.sub("  store volatile ", instruction)
    return instruction.replace("i1 false)", "i1 true)")


def _with_spills_untagged(assembly: str) -> str:
    """A spill made on a store's behalf has that store's tag, and only LLVM's comment tells the two apart."""
    lines = []
    file_and_line = ""
    column = 0
    for line in assembly.split("\n"):
        if directive := _LOCATION_DIRECTIVE.match(line):
            file_and_line = directive["file_and_line"]
            column = int(directive["column"])
        if column >= FIRST_COLUMN and _SPILL.fullmatch(line):
            lines += [f"\t.loc {file_and_line} 0", line, f"\t.loc {file_and_line} {column}"]
        else:
            lines.append(line)
    return "\n".join(lines)
