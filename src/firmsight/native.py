"""Compiles hot loops with Numba, and keeps the machine code on disk."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from firmsight.caches import spare_folder

Record: TypeAlias = Any  # one element of a structured array; compiled code reads its fields as attributes
Records: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)  # the multiplier of Fibonacci hashing

# Compiled code never allocates, so it can do without Numba's reference counts, which would dominate it.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def helper(function: Function) -> Function:
    """Let compiled code call this function. Called from Python, it stays Python."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def rare_helper(function: Function) -> Function:
    """A helper that is not forced into its callers, where it would crowd a hot loop."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def compiled(function: Function) -> Function:
    """Compile this function at its first call from Python."""
    decorator = numba.njit(cache=_can_cache(function), nogil=True, **_OPTIONS)
    return cast(Function, decorator(_named_after_sources(function)))


def callback(function: Callable[..., object], signature: Any) -> Any:
    """Compile this function for C to call. Its pointer is the result's `address`."""
    return numba.cfunc(signature, cache=_can_cache(function), **_OPTIONS)(_named_after_sources(function))


def record(fields: list[Any]) -> np.dtype[np.void]:
    return np.dtype(fields, align=True)


def with_room(array: Records, length: int) -> Records:
    """Return `array` if it has `length` rows, and otherwise a copy with zeroed room to spare."""
    if len(array) >= length:
        return array
    grown = np.zeros((2 * length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _can_cache(function: Callable[..., Any]) -> bool:
    """Numba tries NUMBA_CACHE_DIR, the package's folder and the user's. A container may have all three read-only."""
    if _finds_cache_folder(function):
        return True
    with suppress(OSError):
        numba.config.CACHE_DIR = str(spare_folder() / "numba")
    return _finds_cache_folder(function)


def _finds_cache_folder(function: Callable[..., Any]) -> bool:
    try:
        numba.njit(cache=True)(function)  # compiles nothing
    except RuntimeError:
        return False
    return True


def _named_after_sources(function: Function) -> Function:
    """Numba's cache goes by name and watches one file, so it would miss an edit to a callee or table in another."""
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return function


@cache
def _source_digest(module: str) -> str:
    """Of a module, and of all in its package that it imports, directly or not."""
    found = {module}
    unread = [module]
    while unread:
        imported = _imports(unread.pop()) - found
        found |= imported
        unread += imported
    digest = hashlib.sha256()
    for name in sorted(found):
        digest.update(_source(name).encode())
    return digest.hexdigest()[:12]


@cache
def _imports(module: str) -> frozenset[str]:
    """A pattern finds them, since parsing the files would slow every start."""
    package = module.partition(".")[0]
    candidates = []
    for parent, names in _IMPORT.findall(_source(module)):
        if parent.partition(".")[0] == package:
            candidates.append(parent)
            candidates += [f"{parent}.{name}" for name in re.findall(r"\w+", names)]
    return frozenset(name for name in candidates if name in sys.modules)


@cache
def _source(module: str) -> str:
    return Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
