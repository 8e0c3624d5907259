"""Builds C and assembly files into an image for a board."""

import difflib
import math
import re
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from firmsight.boards.board import PAGE, Board
from firmsight.errors import FirmsightError
from firmsight.files import require_file
from firmsight.firmware.attributes import armv8_1_m_refusal
from firmsight.firmware.elf import ELF_MAGIC, Firmware, load_elf
from firmsight.firmware.image import IMAGE_SUFFIXES, load_image
from firmsight.option_names import option
from firmsight.toolchain.compilers import (
    GCC,
    Compiler,
    ToolError,
    as_argument,
    ask,
    core_named_by,
    find_compiler,
    gcc_with_newlib,
    run,
    run_compiler,
    target_flags,
    zig,
)
from firmsight.toolchain.layout import describe, linker_script
from firmsight.toolchain.object_files import InputSection, input_sections

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]

_LIBC = Path(__file__).parent / "libc"
_SOURCE_SUFFIXES = (".c", ".s", ".sx", ".asm")
DEFAULT_OPTIMISATION = "-O2"
_ZIG_FPUS = {"fpv4-sp-d16": "+vfp4d16sp", "fpv5-sp-d16": "+fp_armv8d16sp", "fpv5-d16": "+fp_armv8d16"}
_LINKER_FLAG = re.compile(r"-l|-L|-Wl,|--?specs=")
_LTO_FLAG = re.compile(r"-flto(=.*)?|-fno-lto")
_GC_SECTIONS_FLAG = re.compile(r"-Wl,(.*,)?--?gc-sections(,.*)?")
_OWN_SECTIONS = (".stubs", ".heap")  # that image.ld makes
_DROPPING_FLAGS = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_ARMV8_1_M_FLAG = re.compile(r"-mcpu=(cortex-m(52|55|85)|star-mc[23])|-march=armv8\.1-?m", re.IGNORECASE)


@dataclass(frozen=True)
class Program:
    firmware: Firmware
    core: str | None  # that it was built for, if that is known
    assumptions: tuple[str, ...] = ()  # about how it was built
    # From source, the compiler and then each flag. Of an ELF, each compiler with the flags that its debug data records.
    compiler_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class NamedSymbols:
    """What the user's options name, which must outlive a build though the program may not refer to it."""

    used: frozenset[str]  # symbols that are called, filled or measured, and sections that are measured
    watched: frozenset[str]  # functions whose calls are awaited or replaced

    def symbols_in(self, section: InputSection) -> frozenset[str]:
        if section.name in self.used or section.name.removeprefix(".") in self.used:
            return section.symbols
        return _matching(self.used | self.watched, section.symbols)

    def lost_to_lto(self, sections: Iterable[InputSection]) -> set[str]:
        """A linker can hold no static symbol, nor keep a function from being inlined."""
        lost: set[str] = set()
        for section in sections:
            lost |= self.watched & section.symbols
            lost |= self.used & section.local_symbols
        return lost


def _matching(names: frozenset[str], symbols: frozenset[str]) -> frozenset[str]:
    """An object file may come from C++ or Rust, whose symbols hold each word of a name after its length."""
    words = {f"{len(word)}{word}" for name in names for word in re.findall(r"\w+", name.partition("(")[0])}
    mangled = (symbol for symbol in symbols if symbol.startswith(("_Z", "_R")))
    return names & symbols | {symbol for symbol in mangled if any(word in symbol for word in words)}


@dataclass(frozen=True)
class _Object:
    source: Path  # as the user gave it
    path: Path  # of the object file or the archive
    sections: Sequence[InputSection]


def as_paths(program: Paths) -> list[Path]:
    paths = [Path(each) for each in ([program] if isinstance(program, str | PathLike) else program)]
    if not paths:
        raise FirmsightError("no program was given. Name an ELF file, or C and assembly files.")
    return paths


def as_flags(flags: Sequence[str]) -> Sequence[str]:
    return shlex.split(flags) if isinstance(flags, str) else flags


def load_program(
    program: Paths,
    board: Board,
    cc: str | None,
    flags: Sequence[str],
    runs: bool,
    base: int | None = None,
    named: NamedSymbols | None = None,
) -> Program:
    """Read an ELF or an image, or build an ELF. One that never `runs` gets no libraries, and may lack symbols."""
    paths, flags = as_paths(program), as_flags(flags)
    if runs and all(path.suffix == ".a" for path in paths):
        raise FirmsightError(f"{paths[0]} gives only what other files use. Add a C or object file that calls it.")
    if base is not None and not _is_image(paths[0]):
        raise FirmsightError(f"{option('--base')} places a raw .bin image, and {paths[0]} is none.")
    for path in paths:
        if is_source(path) or path.suffix == ".a":
            continue
        firmware = load_image(path, base, board.code_memory.start) if _is_image(path) else load_elf(path)
        if firmware.is_object:
            continue
        if len(paths) > 1 or cc or flags:
            may_be_trace = len(paths) == 2 and not any(map(is_source, paths))
            hint = " A trace must end in .csv, .txt or .tarmac." if may_be_trace else ""
            refused = f"no other files, {option('--cc')} or compiler flags"
            raise FirmsightError(f"{path} is already linked, so it takes {refused}.{hint}")
        return Program(firmware, firmware.core, compiler_flags=firmware.producers)
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        image = Path(folder) / "program.elf"
        made = _Build(paths, image, board, find_compiler(cc), flags, named)
        made.make(runs)
        firmware = load_elf(image, name=" ".join(map(str, paths)))
    if not any(map(is_source, paths)):
        return Program(firmware, firmware.core, made.assumptions, (*firmware.producers, *flags))
    return Program(firmware, core_named_by(made.target) or firmware.core, made.assumptions, made.compiler_flags)


def build(
    paths: Sequence[Path],
    image: Path,
    board: Board,
    compiler: Compiler,
    flags: Sequence[str],
    runs: bool = True,
    sections: Sequence[str] = (),
    named: NamedSymbols | None = None,
) -> tuple[str, ...]:
    """Write `image`, with its by-products beside it. Return what a reader of its timings should know.

    Each of `sections` gets the symbols for its start and size, which only GNU ld defines by itself.
    Without `named`, any symbol of the user's may be wanted, so none is dropped.
    """
    made = _Build(paths, image, board, compiler, flags, named, sections)
    made.make(runs)
    return made.assumptions


class _Build:
    """One program, from its files to its image."""

    def __init__(
        self,
        paths: Sequence[Path],
        image: Path,
        board: Board,
        compiler: Compiler,
        flags: Sequence[str],
        named: NamedSymbols | None,
        bounded: Sequence[str] = (),
    ) -> None:
        self.target = target_flags(board, flags)
        if refused := next(filter(_ARMV8_1_M_FLAG.match, self.target), None):
            raise armv8_1_m_refusal(f"{refused} builds for")
        self._paths = paths
        self._image = image
        self._board = board
        self._compiler = compiler
        self._flags = list(flags)
        self._named = named
        self._bounded = bounded
        self._gcc = gcc_with_newlib() if compiler.is_clang else compiler
        self._level = next((flag for flag in reversed(flags) if flag.startswith("-O")), DEFAULT_OPTIMISATION)
        self._command = [*compiler.command, *self.target]
        if compiler.is_clang:
            self._command += ["-idirafter", str(library_headers(self._gcc))]
        self._notes: list[str] = []
        self._data_offset = 0
        self._late_sections: list[InputSection] = []

    @property
    def assumptions(self) -> tuple[str, ...]:
        built = [f"Built by {self._compiler.name} with {self._level}."] if any(map(is_source, self._paths)) else []
        return (*built, *self._notes)

    @property
    def compiler_flags(self) -> tuple[str, ...]:
        defaults = [flag for flag in (*self.target, self._level, "-g") if flag not in self._flags]
        return (self._compiler.name, *defaults, *self._flags)

    @property
    def _uses_lto(self) -> bool:
        choices = [flag for flag in self._flags if _LTO_FLAG.fullmatch(flag)]
        return bool(choices) and choices[-1] != "-fno-lto"

    def make(self, runs: bool) -> None:
        """-fdata-sections changes the code that is timed, so it is added only where what is unused is in the way."""
        objects = self._compile_all()
        if not runs:
            self._link_without_libraries(objects)
            return
        if self._named is None or not _fills_ram(objects, self._board):
            try:
                self._link(objects)
                return
            except ToolError:
                if self._named is None:
                    raise
        added = [flag for flag in _DROPPING_FLAGS if flag not in self._flags]
        self._flags += added
        self._link(self._compile_all())
        if added:
            self._notes.append(f"What nothing uses was dropped, by {' '.join(added)}.")

    def _compile_all(self) -> list[_Object]:
        """Without LTO, whose objects do not show what they define."""
        objects = []
        for number, path in enumerate(self._paths):
            output = self._compile(path, self._image.with_name(f"{number}-user.o"), "-fno-lto")
            objects.append(_Object(path, output, self._sections_of(output)))
        return objects

    def _compile(self, path: Path, output: Path, lto: str) -> Path:
        flags = [flag for flag in self._flags if not _LINKER_FLAG.match(flag)]
        if self._uses_lto and path.suffix.lower() == ".c":
            flags.append(lto)
        try:
            return _compile(path, output, [*self._command, self._level, "-g", *flags])
        except FirmsightError as error:
            if self._gcc or "file not found" not in str(error):
                raise
            raise FirmsightError(f"{error}. If it is a standard header, install {GCC} with newlib.") from error

    def _sections_of(self, path: Path) -> list[InputSection]:
        if path.suffix == ".a":
            members = self._image.with_name("members.o")
            run([zig(), "ld.lld", "-r", "-z", "muldefs", "--whole-archive", path, "-o", members], f"reading {path}")
            path = members
        return input_sections(path) if _is_elf(path) else []

    def _write_script(self, objects: Sequence[_Object], drops_unused: bool, roots: Iterable[str]) -> Path:
        sections = [section for each in objects for section in each.sections] + self._late_sections
        kept = None
        if self._named and drops_unused:
            kept = [section for section in sections if self._named.symbols_in(section)]
        script = self._image.with_suffix(".ld")
        script.write_text(
            linker_script(self._board, sections, kept, roots, self._bounded, self._data_offset), encoding="utf-8"
        )
        self._notes = describe(sections, self._board)
        return script

    def _link_without_libraries(self, objects: Sequence[_Object]) -> None:
        script = self._write_script(objects, drops_unused=False, roots=())
        files: list[str | Path] = ["-T", script, *(each.path for each in objects), "-o", self._image]
        run([zig(), "ld.lld", "--unresolved-symbols=ignore-all", "-e0", "--whole-archive", *files], "linking")
        if self._uses_lto:
            self._notes.append("-flto was left out, since it needs a whole program. To see its effect, give an ELF.")

    def _link(self, objects: Sequence[_Object]) -> None:
        """Some of the layout is known only from a first link."""
        self._data_offset = 0
        self._late_sections = []
        self._link_with_libraries(objects)
        # A library, or an object that was built with -flto, may bring sections to place or to report.
        if not all(map(is_source, self._paths)) or any(flag.startswith("-L") for flag in self._flags):
            known = {section.name for each in objects for section in each.sections}
            known.update(_OWN_SECTIONS)
            late = [section for section in input_sections(self._image) if section.name not in known]
            if describe(late, self._board):
                self._late_sections = late
                self._link_with_libraries(objects)
        # Where code and data use two views of one RAM, the data must start after the code.
        code = self._board.code_memory
        data = self._board.data_memory
        if code != data and self._board.original_of(code) == self._board.original_of(data):
            end = max(each.end for each in load_elf(self._image).sections if code.holds(each.address))
            self._data_offset = math.ceil((end - code.start) / PAGE) * PAGE
            self._link_with_libraries(objects)

    def _link_with_libraries(self, objects: Sequence[_Object]) -> None:
        drops_unused = any(_GC_SECTIONS_FLAG.fullmatch(flag) for flag in self._flags)
        roots = self._roots(objects) if drops_unused or self._uses_lto else set()
        script = self._write_script(objects, drops_unused, roots)
        inputs = [each.path for each in objects]
        if not self._gcc:
            command = [*self._command, "-O2", "-ffreestanding", "-ffunction-sections"]
            inputs.append(_compile(_LIBC / "libc.c", self._image.with_name("libc.o"), command))
            self._notes.append(f"With no {GCC} to supply newlib, the C library is firmsight's own small one.")
        if self._uses_lto:
            inputs = self._with_lto(objects, inputs[len(objects) :], roots)
        files: list[str | Path] = ["-T", script, *inputs, "-o", self._image]
        if self._gcc:
            # There is no start-up code: the machine sets up memory, opens the console and flushes it.
            newlib = ["--specs=rdimon.specs", "-nostartfiles", "-Wl,-e0"]
            run([*self._gcc.command, *self.target, *newlib, *files, *self._gcc_link_flags(), "-lm"], "linking")
        else:
            # Zig's driver builds the helpers that compiled code calls, such as 64-bit division, memcpy and sin.
            triple = "thumb-freestanding-eabihf" if "-mfloat-abi=hard" in self.target else "thumb-freestanding-eabi"
            helpers = ["-target", triple, f"-mcpu={_zig_processor(self.target, self._board)}", "-O2", "-g"]
            run([zig(), "cc", *helpers, "-Wl,-e,exit", *files], "linking")

    def _gcc_link_flags(self) -> list[str]:
        flags = [flag for flag in self._flags if _LINKER_FLAG.match(flag)]
        if self._uses_lto and not self._compiler.is_clang:  # then the link is what makes the code
            flags += [self._level, "-g", *(flag for flag in self._flags if flag.startswith("-f"))]
        return [flag for flag in flags if not flag.endswith(("=rdimon.specs", "=nosys.specs"))]

    def _roots(self, objects: Sequence[_Object]) -> set[str]:
        """The symbols that the linker must take for used. An archive gives only what is asked of it."""
        sections = [section for each in objects if each.path.suffix != ".a" for section in each.sections]
        everything = {symbol for section in sections for symbol in section.global_symbols}
        if self._named is None:
            return everything
        roots = {symbol for section in sections for symbol in self._named.symbols_in(section) & section.global_symbols}
        defined = {symbol for section in sections for symbol in section.symbols}
        others = set(filter(str.isidentifier, self._named.used | self._named.watched)) - defined
        for name in others - {"main"}:  # it is a library's, or a slip that the message should help with
            roots.update(difflib.get_close_matches(name, everything, n=1))
        return (roots or everything) | others

    def _with_lto(self, objects: Sequence[_Object], others: Sequence[Path], roots: set[str]) -> list[Path]:
        """The inputs of the link, with the C files compiled again for link-time optimisation."""
        optimised = []
        plain = []
        for each in objects:
            if each.source.suffix.lower() != ".c":
                plain.append(each.path)
            elif self._named and (lost := self._named.lost_to_lto(each.sections)):
                plain.append(each.path)
                self._notes.append(f"{each.source} was built without -flto, which could have removed {min(lost)}.")
            else:
                lto = "-flto=full" if self._compiler.is_clang else "-flto"
                optimised.append(self._compile(each.source, each.path.with_name(f"lto-{each.path.name}"), lto))
        if self._compiler.is_clang and optimised:
            optimised = [self._code_of_bitcode(optimised, [*plain, *others], roots)]
        return [*optimised, *plain, *others]

    def _code_of_bitcode(self, bitcode: Sequence[Path], others: Sequence[Path], roots: set[str]) -> Path:
        """GNU ld cannot read clang's bitcode. So lld links it first, for the object that it makes on the way."""
        libraries = []
        if self._gcc:  # newlib calls functions that a program may supply, such as _write
            names = ("libc.a", "libm.a", "librdimon.a")
            libraries = [ask(*self._gcc.command, *self.target, f"-print-file-name={name}") for name in names]
        code = self._image.with_name("lto-user.o")
        level = {"-O0": 0, "-O1": 1, "-Og": 1, "-O3": 3, "-Ofast": 3}.get(self._level, 2)
        options = [f"--lto-O{level}", f"--lto-obj-path={code}", "--unresolved-symbols=ignore-all", "-e0"]
        options += [f"--undefined={name}" for name in sorted(roots)]
        output = self._image.with_name("lto.elf")
        run([zig(), "ld.lld", *options, "-z", "muldefs", *bitcode, *others, *libraries, "-o", output], "linking")
        return code


def _fills_ram(objects: Sequence[_Object], board: Board) -> bool:
    """Whether the variables may leave the stack and the heap too little, which no linker would notice."""
    variables = sum(section.size for each in objects for section in each.sections if section.is_writable)
    return variables > board.data_memory.size // 2


def _zig_processor(target: Sequence[str], board: Board) -> str:
    fpus = [_ZIG_FPUS.get(flag.removeprefix("-mfpu="), "") for flag in target if "-mfloat-abi=soft" not in target]
    return (core_named_by(target) or board.core.name).replace("-", "_") + "".join(fpus)


def is_linked(path: Path) -> bool:
    """Whether it is an ELF file or an image."""
    return _is_elf(path) or _is_image(path)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not _is_elf(path)


def _is_elf(path: Path) -> bool:
    require_file(path)
    with path.open("rb") as file:
        return file.read(len(ELF_MAGIC)) == ELF_MAGIC


def is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def library_headers(gcc: Compiler | None) -> Path:
    """The folder of newlib's headers, or of those of our own small library."""
    return (Path(ask(*gcc.command, "-print-file-name=libc.a")).parent.parent if gcc else _LIBC) / "include"


def _compile(path: Path, output: Path, command: list[str]) -> Path:
    require_file(path)
    if not is_source(path):
        return path.absolute()
    language = "c" if path.suffix.lower() == ".c" else "assembler" if path.suffix == ".s" else "assembler-with-cpp"
    run_compiler([*command, "-c", "-x", language, as_argument(path), "-o", output], path)
    return output
