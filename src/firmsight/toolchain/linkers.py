"""The commands that link an image: by GCC with newlib, or by the bundled lld."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.boards.cores import FPUS
from firmsight.toolchain.compilers import Compiler, ask, core_named_by, run, zig

_NEWLIB_ARCHIVES = ("libc.a", "libm.a", "librdimon.a")
# There is no start-up code: the machine sets up memory, opens the console and flushes it.
_NEWLIB_FLAGS = ("--specs=rdimon.specs", "-nostartfiles", "-Wl,-e0")
_SYSTEM_CALL_SPECS = ("=rdimon.specs", "=nosys.specs")  # which _NEWLIB_FLAGS has chosen already
_PARTIAL_PROGRAM_FLAGS = ("--unresolved-symbols=ignore-all", "-e0")
_LTO_LEVELS = {"-O0": 0, "-O1": 1, "-Og": 1, "-O3": 3, "-Ofast": 3}
_DEFAULT_LTO_LEVEL = 2


def link_without_libraries(script: Path, inputs: Sequence[Path], image: Path) -> None:
    run([zig(), "ld.lld", *_PARTIAL_PROGRAM_FLAGS, "--whole-archive", *_files(script, inputs, image)], "linking")


def link_with_newlib(
    gcc: Compiler, target: Sequence[str], script: Path, inputs: Sequence[Path], image: Path, flags: Sequence[str]
) -> None:
    flags = [flag for flag in flags if not flag.endswith(_SYSTEM_CALL_SPECS)]
    run([*gcc.command, *target, *_NEWLIB_FLAGS, *_files(script, inputs, image), *flags, "-lm"], "linking")


def link_with_zig(board: Board, target: Sequence[str], script: Path, inputs: Sequence[Path], image: Path) -> None:
    """Zig's driver builds the helpers that compiled code calls, such as 64-bit division, memcpy and sin."""
    triple = "thumb-freestanding-eabi"
    if "-mfloat-abi=hard" in target:
        triple += "hf"
    for_helpers = ["-target", triple, f"-mcpu={_zig_processor(board, target)}", "-O2", "-g"]
    run([zig(), "cc", *for_helpers, "-Wl,-e,exit", *_files(script, inputs, image)], "linking")


def newlib_archives(gcc: Compiler, target: Sequence[str]) -> list[Path]:
    return [Path(ask(*gcc.command, *target, f"-print-file-name={name}")) for name in _NEWLIB_ARCHIVES]


def compile_bitcode(inputs: Sequence[Path], roots: Iterable[str], level: str, folder: Path) -> Path:
    """GNU ld cannot read clang's bitcode. So lld links it first, for the object that it makes on the way."""
    code = folder / "lto-user.o"
    lto_level = _LTO_LEVELS.get(level, _DEFAULT_LTO_LEVEL)
    options = [f"--lto-O{lto_level}", f"--lto-obj-path={code}", *_PARTIAL_PROGRAM_FLAGS]
    options += [f"--undefined={name}" for name in sorted(roots)]
    run([zig(), "ld.lld", *options, "-z", "muldefs", *inputs, "-o", folder / "lto.elf"], "linking")
    return code


def _files(script: Path, inputs: Sequence[Path], image: Path) -> list[str | Path]:
    return ["-T", script, *inputs, "-o", image]


def _zig_processor(board: Board, target: Sequence[str]) -> str:
    core = core_named_by(target) or board.core.name
    processor = core.replace("-", "_")
    if "-mfloat-abi=soft" in target:
        return processor
    for name, fpu in FPUS.items():
        if f"-mfpu={name}" in target:
            processor += f"+{fpu.llvm_feature}"
    return processor
