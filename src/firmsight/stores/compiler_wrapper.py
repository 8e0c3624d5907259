"""Stands in for the C compiler of an ordinary build: runs it, then puts rewritten code in the place of its own."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from firmsight.errors import FirmsightError
from firmsight.files import note_inputs, refuse_input, write_file
from firmsight.stores.instrument import instrument
from firmsight.stores.translation_unit import ClangUnit, CompiledUnit, GccUnit, Rewrite, TranslationUnit
from firmsight.toolchain.clang import Clang, clang_for, is_c_compiler
from firmsight.toolchain.command_line import CommandLine, parse_command_line
from firmsight.toolchain.compilers import BUNDLED, ask, bundled_headers, run, zig
from firmsight.toolchain.gcc import Gcc

_SYSTEM_COMPILER = "cc"


class _RealCompiler(NamedTuple):
    command: tuple[str, ...]  # which compiles and links
    name_for_target: str  # of the compiler whose target and headers count


def wrap_compiler(
    compiler: str, arguments: Sequence[str], rewrite: Rewrite | None, warn: Callable[[str], object]
) -> int:
    """Return the compiler's exit code. It gets the very command, so its messages and other files are its own."""
    if arguments and is_c_compiler(arguments[0]):
        raise FirmsightError(f"{compiler} stands between firmsight cc and the compiler. Leave it out, or put it first.")
    real = _real_compiler(compiler)
    command = parse_command_line(arguments)
    note_inputs(map(Path, [*command.sources, *command.others]))
    if command.output:
        refuse_input(Path(command.output), "-o")  # clang would not
    exit_code = subprocess.call([*real.command, *arguments])
    if exit_code or not rewrite or not command.makes_code:
        return exit_code
    try:
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
            clang = clang_for(real.name_for_target, command.flags)
            compiled = _compile_sources(rewrite, real, clang, command, Path(scratch))
            _replace_outputs(compiled, real, command, Path(scratch))
    except BaseException:
        _remove_outputs(command)  # or make would take the unguarded files for up to date
        raise
    for warning in _warnings(compiled, clang, command):
        warn(warning)
    return 0


def _real_compiler(name: str) -> _RealCompiler:
    """The bundled clang fills in for clang."""
    if name != BUNDLED and shutil.which(name):
        return _RealCompiler((name,), name_for_target=name)
    if name not in (BUNDLED, "clang"):
        raise FirmsightError(f"there is no compiler '{name}'. Install it, or name clang, which is bundled.")
    if not shutil.which(_SYSTEM_COMPILER):
        raise FirmsightError("the bundled clang needs the system's linker and C library. Install gcc or clang.")
    target = ask(_SYSTEM_COMPILER, "-dumpmachine")
    own_flags = (f"--target={target}", "-isystem", bundled_headers())
    command = (str(zig()), "clang", "--start-no-unused-arguments", *own_flags, "--end-no-unused-arguments")
    return _RealCompiler(command, name_for_target=_SYSTEM_COMPILER)


def _compile_sources(
    rewrite: Rewrite, real: _RealCompiler, clang: Clang, command: CommandLine, scratch: Path
) -> dict[str, CompiledUnit]:
    compiled = {}
    for source in command.sources:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        if rewrite is instrument:
            unit = TranslationUnit(Path(source), clang, command.flags, folder)
        elif "clang" in ask(*real.command, "--version"):
            unit = ClangUnit(Path(source), clang, command.flags, folder)
        else:
            gcc = Gcc(real.command, tuple(command.flags))
            unit = GccUnit(Path(source), clang, gcc, folder, compiled=_object_at_hand(command, source))
        compiled[source] = unit.compile(rewrite, command.stage or "-c")
    return compiled


def _object_at_hand(command: CommandLine, source: str) -> bytes | None:
    """What the real compiler has just made, if that is machine code."""
    output = _output_of(command, source)
    is_for_lto = any(flag.startswith("-flto") for flag in command.flags)
    if command.stage != "-c" or is_for_lto or not output.is_file():
        return None
    return output.read_bytes()


def _replace_outputs(
    compiled: Mapping[str, CompiledUnit], real: _RealCompiler, command: CommandLine, scratch: Path
) -> None:
    objects = {}
    for number, (source, unit) in enumerate(compiled.items()):
        if not unit.code:
            continue
        if command.stage:
            write_file(_output_of(command, source), unit.code)
        else:
            objects[source] = scratch / f"{number}.o"
            objects[source].write_bytes(unit.code)
    if objects:
        _link_again(objects, real, command, scratch)


def _link_again(objects: Mapping[str, Path], real: _RealCompiler, command: CommandLine, scratch: Path) -> None:
    """With each of these objects in the place of its source."""
    words = list(real.command)
    for word in command.words:
        if word in objects:
            words += ["-xnone", str(objects[word])]
        elif word in command.sources and not word.endswith((".c", ".i")):
            words += ["-xc", word]
        else:
            words.append(word)
    if command.dependency_flags:  # the first command wrote the dependency file of all the sources
        words += ["-MF", str(scratch / "unused.d")]
    run(words, "linking the rewritten code")


def _remove_outputs(command: CommandLine) -> None:
    if command.stage:
        outputs = [_output_of(command, source) for source in command.sources]
    else:
        outputs = [Path(command.output or "a.out")]
    for path in outputs:
        if path.is_file() and not path.is_symlink():
            path.unlink()


def _output_of(command: CommandLine, source: str) -> Path:
    if command.output:
        return Path(command.output)
    suffix = ".s" if command.stage == "-S" else ".o"
    return Path(Path(source).with_suffix(suffix).name)


def _warnings(compiled: Mapping[str, CompiledUnit], clang: Clang, command: CommandLine) -> list[str]:
    warnings = [unit.obstacle for unit in compiled.values() if unit.obstacle]
    rewritten = [source for source, unit in compiled.items() if unit.is_rewritten]
    dropped_flags = clang.unhonoured(command.flags)
    if rewritten and dropped_flags:
        files = ", ".join(rewritten)
        flags = " ".join(dropped_flags)
        warnings.append(f"left out for the rewritten code of {files}, as clang cannot honour them: {flags}")
    return warnings
