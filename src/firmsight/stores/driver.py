"""Stands in for the C compiler of an ordinary build, and rewrites the IR of each C file on its way."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.stores.source import ir_of_source
from firmsight.toolchain.clang import Clang, clang_for
from firmsight.toolchain.command_line import CommandLine, parse_command_line
from firmsight.toolchain.compilers import BUNDLED, ask, zig

Rewrite = Callable[[str, Clang], bytes]  # from a file's IR to the text or bitcode that is compiled

_SYSTEM_COMPILER = "cc"


def drive(compiler: str, arguments: Sequence[str], rewrite: Rewrite, warn: Callable[[str], object]) -> int:
    """Do what the compiler would, and return its exit code. All but compiling C is left to it."""
    real, model = _real_compiler(compiler)
    command = parse_command_line(arguments)
    if not command.makes_code or (command.stage and command.output and len(command.sources + command.others) > 1):
        return subprocess.call([*real, *arguments])
    clang = clang_for(model, command.flags)
    if clang.refused:
        warn(f"left out, as clang does not know them: {' '.join(clang.refused)}")
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        made = {}
        for number, source in enumerate(command.sources):
            named = command.output or Path(source).with_suffix(".s" if command.stage == "-S" else ".o").name
            made[source] = Path(named) if command.stage else Path(scratch) / f"{number}.o"
            ir = ir_of_source(Path(source), clang.with_flags(*_dependency_flags(command, Path(named))))
            clang.generate(rewrite(ir, clang), made[source], command.stage or "-c")
        if not command.stage:
            words = [
                each for word in command.words for each in (["-xnone", str(made[word])] if word in made else [word])
            ]
            return subprocess.call([*real, *words])
    return subprocess.call([*real, *(word for word in command.words if word not in made)]) if command.others else 0


def _real_compiler(name: str) -> tuple[list[str], str]:
    """The command that links, and the compiler whose target and headers count. The bundled clang fills in for clang."""
    if name != BUNDLED and shutil.which(name):
        return [name], name
    if name not in (BUNDLED, "clang"):
        raise FirmsightError(f"there is no compiler '{name}'. Install it, or name clang, which is bundled.")
    if not shutil.which(_SYSTEM_COMPILER):
        raise FirmsightError("the bundled clang needs the system's linker and C library. Install gcc or clang.")
    target, headers = ask(_SYSTEM_COMPILER, "-dumpmachine"), zig().parent / "lib" / "include"
    own = [
        "--start-no-unused-arguments",
        f"--target={target}",
        "-isystem",
        os.fspath(headers),
        "--end-no-unused-arguments",
    ]
    return [os.fspath(zig()), "clang", *own], _SYSTEM_COMPILER


def _dependency_flags(command: CommandLine, output: Path) -> list[str]:
    """A compiler takes the file's name and the rule's target from its output, which here is only IR."""
    flags = list(command.dependency_flags)
    if {"-MD", "-MMD"}.isdisjoint(flags):
        return []
    if not any(flag.startswith("-MF") for flag in flags):
        flags += ["-MF", str(output.with_suffix(".d"))]
    if not any(flag.startswith(("-MT", "-MQ")) for flag in flags):
        flags += ["-MQ", str(output)]
    return flags
