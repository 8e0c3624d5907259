"""What a module's metadata says of an instruction: where it came from, and which member it accesses."""

import posixpath
import re
from dataclasses import dataclass

from firmsight.stores.ir.syntax import unquote

DEBUG_LOCATION = re.compile(r"!dbg (!\d+)")
_ACCESS_TAG = re.compile(r"!tbaa (!\d+)")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')


@dataclass(frozen=True)
class Location:
    file: str
    line: int  # 0 without debug data
    column: int
    function: str  # the one in the source, even if it was inlined


class Metadata:
    def __init__(self, source_file: str, nodes: dict[str, str]) -> None:
        self.source_file = source_file
        self.nodes = nodes
        self._scopes: dict[str, Location] = {}

    def location(self, instruction: str, definition: str, function: str) -> Location:
        """Where the instruction's line of IR came from, or failing that its function's `definition`."""
        attached = DEBUG_LOCATION.search(instruction) or DEBUG_LOCATION.search(definition)
        name = unquote(function).removeprefix("\1")  # which marks a name given with asm
        found = self._scope(attached[1]) if attached else Location("", 0, 0, "")
        return Location(found.file or self.source_file, found.line, found.column, found.function or name)

    def member(self, instruction: str) -> str:
        """A name for the struct member that an optimised load or store accesses; its types are gone by then."""
        tag = _ACCESS_TAG.search(instruction)
        if not tag:
            return ""
        outer, _, rest = self.nodes[tag[1]].removeprefix("!{").partition(", ")
        return "" if rest.startswith(f"{outer},") else tag[1]

    def moved(self, instruction: str, definition: str, line: int, column: int) -> str | None:
        """A node for the instruction's own scope, at another line and column."""
        if attached := DEBUG_LOCATION.search(instruction):
            scope = self.nodes[attached[1]].partition("scope: ")[2].removesuffix(")")
        elif attached := DEBUG_LOCATION.search(definition):
            scope = attached[1]
        else:
            return None
        return f"!DILocation(line: {line}, column: {column}, scope: {scope})"

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self.nodes.get(node, "")))

    def _scope(self, node: str) -> Location:
        if node not in self._scopes:
            fields = self._fields(node)
            outer = self._scope(fields["scope"]) if fields.get("scope", "null") != "null" else Location("", 0, 0, "")
            line = int(fields.get("line", 0))  # 0 for code that the optimiser merged
            self._scopes[node] = Location(
                self._path(fields["file"]) if "file" in fields else outer.file,
                line or outer.line,
                int(fields.get("column", 0)) if line else 0,
                unquote(fields.get("name", "")) or outer.function,
            )
        return self._scopes[node]

    def _path(self, node: str) -> str:
        fields = self._fields(node)
        folder, name = (unquote(fields.get(key, "")).replace("\\", "/") for key in ("directory", "filename"))
        return posixpath.normpath(posixpath.join(folder, name))
