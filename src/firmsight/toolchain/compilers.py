"""Finds a compiler, and runs it."""

import importlib.util
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.boards.cores import CORES, NO_FPU
from firmsight.caches import provide_for_zig
from firmsight.errors import FirmsightError
from firmsight.files import note_inputs
from firmsight.option_names import option

GCC = "arm-none-eabi-gcc"
BUNDLED = "zig"  # what --cc calls the clang that is installed with firmsight

_CLANG_FLAGS = ("--target=arm-none-eabi", "-fshort-enums")  # enums are short for GCC here, and so in newlib
_TARGET_OPTIONS = ("-mcpu=", "-march=", "-mfpu=", "-mfloat-abi=")
_DIAGNOSTIC = re.compile(r"\berror\b|undefined (reference|symbol)|multiple definition|overflowed|will not fit", re.I)
_INCLUDED = re.compile(r"^\.+ (.+)\n", re.MULTILINE)  # a line of -H
_ASSEMBLER_INCLUDE = re.compile(rb'\.(?:incbin|include)\s+\\?"([^"\\\n]+)')
_INCLUDE_GUARD_ADVICE = "Multiple include guards may be useful"  # with which GCC ends the output of -H
_DIAGNOSTIC_PREFIX = re.compile(r"^\S*\bld(\.lld)?: |(fatal )?error: ", re.I)
_FILE_FLAG = re.compile(r"^(?:@|-T|-include|-imacros)")


class ToolError(FirmsightError):
    """A tool failed. The message has its first complaint."""

    @property
    def is_missing_header(self) -> bool:
        """Clang tells it by nothing but its wording."""
        return "file not found" in str(self)


@dataclass(frozen=True)
class Compiler:
    name: str
    command: tuple[str, ...]
    is_clang: bool


def find_compiler(name: str | None) -> Compiler:
    """The compiler that the user named; by default GCC for Arm, or the bundled clang if that is missing."""
    if name is None:
        return gcc_with_newlib() or find_compiler(BUNDLED)
    if name == BUNDLED:
        # "zig cc" would change the optimisation level and the FPU; "zig clang" is the stock driver.
        headers = ("-idirafter", bundled_headers())
        return Compiler("the bundled clang", (str(zig()), "clang", *_CLANG_FLAGS, *headers), is_clang=True)
    path = shutil.which(name)
    if path is None:
        bundled = option("--cc", BUNDLED)
        raise FirmsightError(f"there is no compiler '{name}'. Install it, or use the bundled clang: {bundled}.")
    if "clang" in ask(path, "--version"):
        return Compiler(name, (path, *_CLANG_FLAGS), is_clang=True)
    if not ask(path, "-dumpmachine").startswith("arm"):
        advice = f"Use {option('--cc', GCC)}, or the bundled clang: {option('--cc', BUNDLED)}."
        raise FirmsightError(f"{name} does not compile for Arm. {advice}")
    return Compiler(name, (path,), is_clang=False)


def gcc_with_newlib() -> Compiler | None:
    """Debian packages the two apart, and GCC cannot link a program without it."""
    path = shutil.which(GCC)
    if path and Path(ask(path, "-print-file-name=rdimon.specs")).is_absolute():
        return Compiler(GCC, (path,), is_clang=False)
    return None


def target_flags(board: Board, flags: Sequence[str]) -> list[str]:
    """The board's core and FPU, unless `flags` name others. Given both, GCC would link the wrong library."""
    chosen = dict(flag.split("=", 1) for flag in flags if flag.startswith(_TARGET_OPTIONS))
    if "-march" not in chosen:
        chosen.setdefault("-mcpu", board.core.name)
        if chosen["-mcpu"] == board.core.name and board.fpu != NO_FPU:
            chosen = {"-mfpu": board.fpu, "-mfloat-abi": "hard"} | chosen
    return ["-mthumb", *(f"{name}={value}" for name, value in chosen.items())]


def core_named_by(flags: Sequence[str]) -> str | None:
    names = [re.split(r"[=+.]", flag)[1] for flag in flags if flag.startswith("-mcpu=")]
    if names and names[-1] in CORES:
        return names[-1]
    return None


@cache
def zig() -> Path:
    provide_for_zig()
    package = importlib.util.find_spec("ziglang")
    assert package and package.origin, "ziglang is a dependency"
    return Path(shutil.which("zig", path=Path(package.origin).parent) or "zig")


def bundled_headers() -> str:
    """The folder of the bundled clang's own headers, such as stddef.h."""
    return str(zig().parent / "lib" / "include")


def as_argument(source: Path) -> str:
    """An absolute path cannot be taken for a flag, whatever the file is called."""
    if str(source).startswith(("-", "@")):
        return str(source.absolute())
    return str(source)


def files_named_by(flags: Sequence[str]) -> Iterator[Path]:
    """Whatever in a compiler's flags may be a file, as in -include config.h or -Wl,--script=chip.ld."""
    for flag in flags:
        for part in (flag, *re.split(r"[,=]", flag)):
            yield Path(_FILE_FLAG.sub("", part))


@cache
def ask(*command: str) -> str:
    """The answer to a query such as --version, which is the same each time."""
    return run(command, f"running {command[0]}").strip()


def run(command: Sequence[str | Path], doing: str, folder: Path | None = None) -> str:
    """Return the command's output, or raise the first error that it printed."""
    result = _run_unchecked(command, doing, folder)
    _require_success(result, doing)
    return result.stdout


def run_compiler(command: Sequence[str | Path], source: Path, folder: Path | None = None) -> str:
    """As `run`, for a command that compiles a user's source. All that the source includes counts as an input."""
    doing = f"compiling {source}"
    here = folder or Path()
    note_inputs(_assembler_inputs(command, source, here))
    result = _run_unchecked([*command, "-H"], doing, folder)
    forced = [word for flag, word in pairwise(command) if flag in ("-include", "-imacros")]
    included = _INCLUDED.findall(result.stderr)
    note_inputs(here / name for name in (*forced, *included))
    diagnostics = _INCLUDED.sub("", result.stderr)
    result.stderr = diagnostics.partition(_INCLUDE_GUARD_ADVICE)[0]
    _require_success(result, doing)
    return result.stdout


def _assembler_inputs(command: Sequence[str | Path], source: Path, here: Path) -> Iterator[Path]:
    """-H lists only what the preprocessor reads."""
    searched = [here]
    searched += [here / word.removeprefix("-I") for word in map(str, command) if word.startswith("-I")]
    searched += [here / word for flag, word in pairwise(command) if flag == "-I"]
    with suppress(OSError):
        for name in _ASSEMBLER_INCLUDE.findall((here / source).read_bytes()):
            for folder in searched:
                yield folder / name.decode(errors="replace")


def _run_unchecked(command: Sequence[str | Path], doing: str, folder: Path | None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", stdin=subprocess.DEVNULL, cwd=folder
        )
    except OSError as error:
        raise FirmsightError(f"{doing} failed: {error.strerror}.") from error


def _require_success(result: subprocess.CompletedProcess[str], doing: str) -> None:
    if result.returncode == 0:
        return
    lines = result.stderr.splitlines() or [f"exit code {result.returncode}"]
    errors = [line for line in lines if _DIAGNOSTIC.search(line)] or lines
    cause = _DIAGNOSTIC_PREFIX.sub("", errors[0].strip())
    raise ToolError(f"{doing} failed: {cause}")
