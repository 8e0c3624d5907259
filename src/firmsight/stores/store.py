"""What counts as a store: a store instruction, or a call of memset, memcpy or memmove."""

from dataclasses import dataclass
from enum import Enum, auto

from firmsight.stores.ir.metadata import Location
from firmsight.stores.ir.module import Function, Module, Value


class StoreKind(Enum):
    PLAIN = auto()
    FILL = auto()
    COPY = auto()


# Each as an intrinsic, as the C library's function, and as _FORTIFY_SOURCE calls it.
_BULK_WRITERS = {
    "llvm.memset": StoreKind.FILL,
    "memset": StoreKind.FILL,
    "__memset_chk": StoreKind.FILL,
    "llvm.memcpy": StoreKind.COPY,
    "memcpy": StoreKind.COPY,
    "__memcpy_chk": StoreKind.COPY,
    "llvm.memmove": StoreKind.COPY,
    "memmove": StoreKind.COPY,
    "__memmove_chk": StoreKind.COPY,
}


@dataclass(frozen=True, eq=False)
class Store:
    """Two are equal if they stand for the same instruction."""

    instruction: Value
    function: Function
    kind: StoreKind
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


def all_stores(module: Module) -> list[Store]:
    """In the order of the IR. A store's place in this list is its number."""
    stores = []
    for function in module.functions.values():
        stores += stores_in(module, function)
    return stores


def stores_in(module: Module, function: Function) -> list[Store]:
    stores = []
    for instruction in function.instructions():
        if instruction.opcode == "store":
            value, pointer = instruction.operands
            kind = StoreKind.PLAIN
            size = module.layout.of(value.type).size or None
        elif instruction.callee in _BULK_WRITERS and len(instruction.operands) >= 3:
            pointer, value, length = instruction.operands[:3]
            kind = _BULK_WRITERS[instruction.callee]
            size = length.integer
        else:
            continue
        location = module.metadata.location(module.text_of(instruction), module.text_of(function), function.name)
        stores.append(Store(instruction, function, kind, pointer, value, size, location))
    return stores
