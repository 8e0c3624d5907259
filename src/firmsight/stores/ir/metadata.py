"""What a module's metadata says of an instruction: where it came from, and which member it accesses."""

import posixpath
import re
from dataclasses import dataclass

from firmsight.stores.ir.syntax import unquote

DEBUG_LOCATION = re.compile(r"!dbg (!\d+)")
_ACCESS_TAG = re.compile(r"!tbaa (!\d+)")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_ASM_LABEL_MARK = "\1"  # starts a name that was given with asm


@dataclass(frozen=True)
class Location:
    file: str
    line: int  # 0 without debug data
    column: int
    function: str  # the one in the source, even if it was inlined


_UNKNOWN = Location(file="", line=0, column=0, function="")


class Metadata:
    """An `instruction`, or a function's `definition`, is given as its line of IR."""

    def __init__(self, source_file: str, nodes: dict[str, str]) -> None:
        self.source_file = source_file
        self.nodes = nodes  # the text of each, by a name such as !7
        self._locations: dict[str, Location] = {}

    @property
    def is_optimised(self) -> bool:
        return any("isOptimized: true" in node for node in self.nodes.values())

    def location(self, instruction: str, definition: str, function_name: str) -> Location:
        """Where the instruction came from, or failing that its function."""
        attached = DEBUG_LOCATION.search(instruction) or DEBUG_LOCATION.search(definition)
        found = self._location_of_node(attached[1]) if attached else _UNKNOWN
        return Location(
            file=found.file or self.source_file,
            line=found.line,
            column=found.column,
            function=found.function or unquote(function_name).removeprefix(_ASM_LABEL_MARK),
        )

    def member_tag(self, instruction: str) -> str:
        """The TBAA tag of a load or store of a struct's member, or else nothing. Optimised IR has no other sign."""
        tag = _ACCESS_TAG.search(instruction)
        if not tag:
            return ""
        base_type, _, from_access_type = self.nodes[tag[1]].removeprefix("!{").partition(", ")
        is_scalar_access = from_access_type.startswith(f"{base_type},")
        if is_scalar_access:
            return ""
        return tag[1]

    def relocated_node(self, instruction: str, definition: str, line: int, column: int) -> str | None:
        """A node for the instruction's own scope, at another line and column. None without debug data."""
        if attached := DEBUG_LOCATION.search(instruction):
            _, _, from_scope = self.nodes[attached[1]].partition("scope: ")
            scope = from_scope.removesuffix(")")
        elif attached := DEBUG_LOCATION.search(definition):
            scope = attached[1]
        else:
            return None
        return f"!DILocation(line: {line}, column: {column}, scope: {scope})"

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self.nodes.get(node, "")))

    def _location_of_node(self, node: str) -> Location:
        if node not in self._locations:
            self._locations[node] = self._read_location(self._fields(node))
        return self._locations[node]

    def _read_location(self, fields: dict[str, str]) -> Location:
        """What a node leaves out comes from the scope around it."""
        outer = _UNKNOWN
        if fields.get("scope", "null") != "null":
            outer = self._location_of_node(fields["scope"])
        file = outer.file
        if "file" in fields:
            file = self._path(fields["file"])
        function = unquote(fields.get("name", "")) or outer.function
        line = int(fields.get("line", 0))
        if not line:  # as in code that the optimiser merged
            return Location(file, outer.line, 0, function)
        return Location(file, line, int(fields.get("column", 0)), function)

    def _path(self, node: str) -> str:
        fields = self._fields(node)
        folder = unquote(fields.get("directory", "")).replace("\\", "/")
        name = unquote(fields.get("filename", "")).replace("\\", "/")
        return posixpath.normpath(posixpath.join(folder, name))
