"""Builds C and assembly files into an image for a board."""

import difflib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from firmsight.boards.board import PAGE, Board
from firmsight.errors import FirmsightError
from firmsight.files import require_file
from firmsight.firmware.build_attributes import armv8_1_m_refusal
from firmsight.firmware.elf import load_elf
from firmsight.toolchain import linkers
from firmsight.toolchain.compilers import (
    GCC,
    Compiler,
    ToolError,
    as_argument,
    ask,
    core_named_by,
    gcc_with_newlib,
    run_compiler,
    target_flags,
)
from firmsight.toolchain.layout import describe_placements, linker_script
from firmsight.toolchain.object_files import InputSection, ObjectFile, input_sections, is_archive, read_object

_LIBC = Path(__file__).parent / "libc"
_SOURCE_SUFFIXES = (".c", ".s", ".sx", ".asm")
_DEFAULT_LEVEL = "-O2"
_LINKER_FLAG = re.compile(r"-l|-L|-Wl,|--?specs=")
_LTO_FLAG = re.compile(r"-flto(=.*)?|-fno-lto")
_GC_SECTIONS_FLAG = re.compile(r"-Wl,(.*,)?--?gc-sections(,.*)?")
_OWN_SECTIONS = (".stubs", ".heap")  # that image.ld makes
_DROPPING_FLAGS = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_ARMV8_1_M_FLAG = re.compile(r"-mcpu=(cortex-m(52|55|85)|star-mc[23])|-march=armv8\.1-?m", re.IGNORECASE)


@dataclass(frozen=True)
class NamedSymbols:
    """What the user's options name, which must outlive a build though the program may not refer to it."""

    used: frozenset[str]  # symbols that are called, filled or measured, and sections that are measured
    watched: frozenset[str]  # functions whose calls are awaited or replaced

    def symbols_in(self, section: InputSection) -> frozenset[str]:
        if section.name in self.used or section.name.removeprefix(".") in self.used:
            return section.symbols
        return section.symbols_called(self.used | self.watched)

    def lost_to_lto(self, sections: Iterable[InputSection]) -> set[str]:
        """A linker can hold no static symbol, nor keep a function from being inlined."""
        lost: set[str] = set()
        for section in sections:
            lost |= self.watched & section.symbols
            lost |= self.used & section.local_symbols
        return lost


@dataclass(frozen=True)
class BuildRecord:
    """How an image was built."""

    core: str | None  # that the flags name
    compiler_flags: tuple[str, ...]  # the compiler, and then each flag
    compiler_note: str | None  # names the compiler and the level, if any source was compiled
    link_notes: tuple[str, ...]

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What a reader of the image's timings should know."""
        if self.compiler_note is None:
            return self.link_notes
        return (self.compiler_note, *self.link_notes)


def build(
    paths: Sequence[Path],
    image: Path,
    board: Board,
    compiler: Compiler,
    flags: Sequence[str],
    runs: bool = True,
    sections: Sequence[str] = (),
    named: NamedSymbols | None = None,
) -> BuildRecord:
    """Write `image`, with its by-products beside it. One that never `runs` gets no libraries, and may lack symbols.

    Each of `sections` gets the symbols for its start and size, which only GNU ld defines by itself.
    Without `named`, any symbol of the user's may be wanted, so none is dropped.
    """
    builder = _ImageBuilder(paths, image, board, compiler, flags, named, sections)
    if runs:
        builder.build_with_libraries()
    else:
        builder.build_without_libraries()
    return builder.record()


def is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def library_headers(gcc: Compiler | None) -> Path:
    """The folder of newlib's headers, or of those of our own small library."""
    if gcc is None:
        return _LIBC / "include"
    library = Path(ask(*gcc.command, "-print-file-name=libc.a"))
    return library.parent.parent / "include"


class _ImageBuilder:
    """Takes one program from its files to its image."""

    def __init__(
        self,
        paths: Sequence[Path],
        image: Path,
        board: Board,
        compiler: Compiler,
        flags: Sequence[str],
        named: NamedSymbols | None,
        bounded: Sequence[str],
    ) -> None:
        self._target = target_flags(board, flags)
        for flag in self._target:
            if _ARMV8_1_M_FLAG.match(flag):
                raise armv8_1_m_refusal(f"{flag} builds for")
        self._paths = paths
        self._image = image
        self._board = board
        self._compiler = compiler
        self._flags = list(flags)
        self._named = named
        self._bounded = bounded
        self._gcc = gcc_with_newlib() if compiler.is_clang else compiler
        levels = [flag for flag in flags if flag.startswith("-O")]
        self._level = levels[-1] if levels else _DEFAULT_LEVEL
        self._command = [*compiler.command, *self._target]
        if compiler.is_clang:
            self._command += ["-idirafter", str(library_headers(self._gcc))]
        self._link_notes: list[str] = []  # of the latest link
        self._data_offset = 0
        self._late_sections: list[InputSection] = []

    def record(self) -> BuildRecord:
        compiler_note = None
        if any(map(is_source, self._paths)):
            compiler_note = f"Built by {self._compiler.name} with {self._level}."
        defaults = [flag for flag in (*self._target, self._level, "-g") if flag not in self._flags]
        return BuildRecord(
            core=core_named_by(self._target),
            compiler_flags=(self._compiler.name, *defaults, *self._flags),
            compiler_note=compiler_note,
            link_notes=tuple(self._link_notes),
        )

    def build_without_libraries(self) -> None:
        objects = self._compile_all()
        script = self._write_script(objects, drops_unused=False, roots=())
        linkers.link_without_libraries(script, [each.path for each in objects], self._image)
        if self._uses_lto:
            self._link_notes.append(
                "-flto was left out, since it needs a whole program. To see its effect, give an ELF."
            )

    def build_with_libraries(self) -> None:
        """-fdata-sections changes the code that is timed, so it is added only where what is unused is in the way."""
        objects = self._compile_all()
        if self._named is None:
            self._lay_out_and_link(objects)
        elif _fills_ram(objects, self._board) or not self._try_to_link(objects):
            self._build_dropping_unused()

    @property
    def _uses_lto(self) -> bool:
        choices = [flag for flag in self._flags if _LTO_FLAG.fullmatch(flag)]
        return bool(choices) and choices[-1] != "-fno-lto"

    def _try_to_link(self, objects: Sequence[ObjectFile]) -> bool:
        try:
            self._lay_out_and_link(objects)
        except ToolError:
            return False
        return True

    def _build_dropping_unused(self) -> None:
        added = [flag for flag in _DROPPING_FLAGS if flag not in self._flags]
        self._flags += added
        self._lay_out_and_link(self._compile_all())
        if added:
            self._link_notes.append(f"What nothing uses was dropped, by {' '.join(added)}.")

    def _compile_all(self) -> list[ObjectFile]:
        """Without LTO, whose objects do not show what they define."""
        objects = []
        for number, source in enumerate(self._paths):
            path = self._compile_users_file(source, self._image.with_name(f"{number}-user.o"), "-fno-lto")
            objects.append(read_object(source, path, scratch=self._image.parent))
        return objects

    def _compile_users_file(self, source: Path, output: Path, lto_flag: str) -> Path:
        flags = [flag for flag in self._flags if not _LINKER_FLAG.match(flag)]
        if self._uses_lto and _is_c(source):
            flags.append(lto_flag)
        try:
            return _compile(source, output, [*self._command, self._level, "-g", *flags])
        except ToolError as error:
            if self._gcc or not error.is_missing_header:
                raise
            raise FirmsightError(f"{error}. If it is a standard header, install {GCC} with newlib.") from error

    def _lay_out_and_link(self, objects: Sequence[ObjectFile]) -> None:
        """Some of the layout is known only from a first link."""
        self._data_offset = 0
        self._late_sections = []
        self._link(objects)
        self._late_sections = self._sections_found_by_linking(objects)
        if self._late_sections:
            self._link(objects)
        # Where code and data use two views of one RAM, the data must start after the code.
        code = self._board.code_memory
        data = self._board.data_memory
        if code != data and self._board.original_of(code) == self._board.original_of(data):
            end = max(each.end for each in load_elf(self._image).sections if code.holds(each.address))
            self._data_offset = math.ceil((end - code.start) / PAGE) * PAGE
            self._link(objects)

    def _sections_found_by_linking(self, objects: Sequence[ObjectFile]) -> list[InputSection]:
        """A library, or an object that was built with -flto, may bring sections to place or to report."""
        has_library_path = any(flag.startswith("-L") for flag in self._flags)
        if all(map(is_source, self._paths)) and not has_library_path:
            return []
        known = {section.name for section in _sections_of(objects)}
        known.update(_OWN_SECTIONS)
        late = [section for section in input_sections(self._image) if section.name not in known]
        if not describe_placements(late, self._board):
            return []
        return late

    def _link(self, objects: Sequence[ObjectFile]) -> None:
        drops_unused = any(_GC_SECTIONS_FLAG.fullmatch(flag) for flag in self._flags)
        roots: set[str] = set()
        if drops_unused or self._uses_lto:
            roots = _roots(objects, self._named)
        script = self._write_script(objects, drops_unused, roots)
        libraries = []
        if not self._gcc:
            command = [*self._command, "-O2", "-ffreestanding", "-ffunction-sections"]
            libraries.append(_compile(_LIBC / "libc.c", self._image.with_name("libc.o"), command))
            self._link_notes.append(f"With no {GCC} to supply newlib, the C library is firmsight's own small one.")
        inputs = [each.path for each in objects]
        if self._uses_lto:
            inputs = self._recompile_for_lto(objects, libraries, roots)
        inputs += libraries
        if self._gcc:
            linkers.link_with_newlib(self._gcc, self._target, script, inputs, self._image, self._gcc_link_flags())
        else:
            linkers.link_with_zig(self._board, self._target, script, inputs, self._image)

    def _write_script(self, objects: Sequence[ObjectFile], drops_unused: bool, roots: Iterable[str]) -> Path:
        """This begins a link, and so its notes."""
        sections = _sections_of(objects) + self._late_sections
        kept = None
        if self._named and drops_unused:
            kept = [section for section in sections if self._named.symbols_in(section)]
        text = linker_script(self._board, sections, kept, roots, self._bounded, self._data_offset)
        script = self._image.with_suffix(".ld")
        script.write_text(text, encoding="utf-8")
        self._link_notes = describe_placements(sections, self._board)
        return script

    def _gcc_link_flags(self) -> list[str]:
        flags = [flag for flag in self._flags if _LINKER_FLAG.match(flag)]
        if self._uses_lto and not self._compiler.is_clang:  # then the link is what makes the code
            flags += [self._level, "-g"]
            flags += [flag for flag in self._flags if flag.startswith("-f")]
        return flags

    def _recompile_for_lto(self, objects: Sequence[ObjectFile], libraries: list[Path], roots: set[str]) -> list[Path]:
        """The user's objects, with the C files compiled again for link-time optimisation."""
        lto_flag = "-flto=full" if self._compiler.is_clang else "-flto"
        optimised = []
        plain = []
        for each in objects:
            if not _is_c(each.source):
                plain.append(each.path)
            elif self._named and (lost := self._named.lost_to_lto(each.sections)):
                plain.append(each.path)
                self._link_notes.append(f"{each.source} was built without -flto, which could have removed {min(lost)}.")
            else:
                output = each.path.with_name(f"lto-{each.path.name}")
                optimised.append(self._compile_users_file(each.source, output, lto_flag))
        if not (self._compiler.is_clang and optimised):
            return optimised + plain
        inputs = optimised + plain + libraries
        if self._gcc:  # newlib calls functions that a program may supply, such as _write
            inputs += linkers.newlib_archives(self._gcc, self._target)
        code = linkers.compile_bitcode(inputs, roots, self._level, self._image.parent)
        return [code, *plain]


def _compile(source: Path, output: Path, command: list[str]) -> Path:
    """Return the object file, which may be the very one that was given."""
    require_file(source)
    if not is_source(source):
        return source.absolute()
    run_compiler([*command, "-c", "-x", _language_of(source), as_argument(source), "-o", output], source)
    return output


def _is_c(source: Path) -> bool:
    return source.suffix.lower() == ".c"


def _language_of(source: Path) -> str:
    if _is_c(source):
        return "c"
    if source.suffix == ".s":
        return "assembler"
    return "assembler-with-cpp"


def _sections_of(objects: Iterable[ObjectFile]) -> list[InputSection]:
    return [section for each in objects for section in each.sections]


def _fills_ram(objects: Sequence[ObjectFile], board: Board) -> bool:
    """Whether the variables may leave the stack and the heap too little, which no linker would notice."""
    variable_bytes = sum(section.size for section in _sections_of(objects) if section.is_writable)
    return variable_bytes > board.data_memory.size // 2


def _roots(objects: Sequence[ObjectFile], named: NamedSymbols | None) -> set[str]:
    """The symbols that the linker must take for used. An archive gives only what is asked of it."""
    sections = _sections_of(each for each in objects if not is_archive(each.path))
    exported = {symbol for section in sections for symbol in section.global_symbols}
    if named is None:
        return exported
    roots: set[str] = set()
    defined: set[str] = set()
    for section in sections:
        roots |= named.symbols_in(section) & section.global_symbols
        defined |= section.symbols
    undefined = {name for name in named.used | named.watched if name.isidentifier()} - defined
    for name in undefined - {"main"}:  # it is a library's, or a slip that the message should help with
        roots.update(difflib.get_close_matches(name, exported, n=1))
    return (roots or exported) | undefined
