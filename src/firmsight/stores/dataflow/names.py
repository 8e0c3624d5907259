"""What the source calls things, as far as the names of values tell."""

import re

from firmsight.stores.ir.model import Value

_MOST_LINKS = 4
_MADE_UP = re.compile(r"%(\d|arrayidx|arraydecay|add\.ptr|incdec)|getelementptr")  # by clang, for no variable
_SUFFIX = re.compile(r"(\.(i|\d+|addr))*\d*$")
_ALLOCATOR = re.compile(r"alloc|memalign|(^|_)new(_|$)|^_Zn[wa]|getmem", re.I)
_CLEARING_ALLOCATOR = re.compile(r"calloc|zalloc|alloc_?(z|0|clear)|zero", re.I)
_RELEASER = re.compile(r"free|dealloc|destroy|delete|release|close", re.I)


def name_of(pointer: Value) -> str:
    """The variable or member that it points to, or was loaded from."""
    for _ in range(_MOST_LINKS):
        if pointer.op not in ("getelementptr", "load") or not _MADE_UP.match(pointer.name):
            break
        pointer = pointer.operands[0]
    return _SUFFIX.sub("", pointer.name[1:]).rpartition(".")[2]


def allocates(value: Value) -> bool:
    """Projects wrap malloc, mostly in another file or behind a pointer, so all there is to go by is the name."""
    return value.type == "ptr" and bool(_ALLOCATOR.search(_called(value)))


def allocates_zeros(value: Value) -> bool:
    return allocates(value) and bool(_CLEARING_ALLOCATOR.search(_called(value)))


def releases(value: Value) -> bool:
    return bool(_RELEASER.search(_called(value)))


def _called(value: Value) -> str:
    return name_of(value.called_pointer) if value.called_pointer else value.callee
