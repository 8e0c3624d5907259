"""What counts as a store."""

from dataclasses import dataclass
from enum import Enum, auto

from firmsight.stores.ir.metadata import Location
from firmsight.stores.ir.model import Function, Module, Value


class Kind(Enum):
    PLAIN = auto()
    FILL = auto()
    COPY = auto()


_SPELLINGS = ("llvm.{}", "{}", "__{}_chk")
_BULK = {
    spelling.format(name): kind
    for name, kind in (("memset", Kind.FILL), ("memcpy", Kind.COPY), ("memmove", Kind.COPY))
    for spelling in _SPELLINGS
}


@dataclass(frozen=True, eq=False)
class Store:
    instruction: Value
    function: Function
    kind: Kind
    pointer: Value
    value: Value  # what is stored, the byte of a fill, or the source of a copy
    size: int | None  # in bytes; None if only the run can tell
    location: Location

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and other.instruction is self.instruction

    def __hash__(self) -> int:
        return hash(self.instruction)

    @property
    def length(self) -> Value:
        """Of a fill or a copy."""
        return self.instruction.operands[2]


def stores_in(module: Module, function: Function) -> list[Store]:
    stores = []
    for instruction in function.instructions():
        if instruction.op == "store":
            value, pointer = instruction.operands
            kind, size = Kind.PLAIN, module.layout.shape(value.type).size or None
        elif instruction.callee in _BULK and len(instruction.operands) >= 3:
            pointer, value, length = instruction.operands[:3]
            kind, size = _BULK[instruction.callee], length.integer
        else:
            continue
        text, definition = module.lines[instruction.position], module.lines[function.position]
        location = module.metadata.location(text, definition, function.name)
        stores.append(Store(instruction, function, kind, pointer, value, size, location))
    return stores


def all_stores(module: Module) -> list[Store]:
    """In the order of the IR. A store's place in this list is its number."""
    return [store for function in module.functions.values() for store in stores_in(module, function)]
