"""What the source calls things, as far as the names of values tell."""

import re

from firmsight.stores.ir.module import Value

_MAX_LINKS = 4
_TEMPORARY = re.compile(r"%(\d|arrayidx|arraydecay|add\.ptr|incdec)|getelementptr")  # clang's name for no variable
_SUFFIX = re.compile(r"(\.(i|\d+|addr))*\d*$")
_ALLOCATOR = re.compile(r"alloc|memalign|(^|_)new(_|$)|^_Zn[wa]|getmem", re.I)
_CLEARING_ALLOCATOR = re.compile(r"calloc|zalloc|alloc_?(z|0|clear)|zero", re.I)
_DEALLOCATOR = re.compile(r"free|dealloc|destroy|delete|release|close", re.I)


def source_name(pointer: Value) -> str:
    """Of the variable or member that it points to, or was loaded from."""
    for _ in range(_MAX_LINKS):
        if pointer.opcode not in ("getelementptr", "load") or not _TEMPORARY.match(pointer.name):
            break
        pointer = pointer.operands[0]
    without_sigil = pointer.name[1:]
    _, _, name = _SUFFIX.sub("", without_sigil).rpartition(".")
    return name


def allocates(value: Value) -> bool:
    """Projects wrap malloc, mostly in another file or behind a pointer, so all there is to go by is the name."""
    return value.type == "ptr" and bool(_ALLOCATOR.search(_called_name(value)))


def allocates_zeros(value: Value) -> bool:
    return allocates(value) and bool(_CLEARING_ALLOCATOR.search(_called_name(value)))


def deallocates(value: Value) -> bool:
    return bool(_DEALLOCATOR.search(_called_name(value)))


def _called_name(value: Value) -> str:
    if value.called_pointer:
        return source_name(value.called_pointer)
    return value.callee
