"""Works out how each of the user's files is compiled, and gets its IR."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.files import require_file
from firmsight.stores.ir.load import IR_SUFFIXES, ir_of_file, ir_of_source
from firmsight.toolchain.clang import ARM, Clang, clang_for, level_in, target_of
from firmsight.toolchain.command_line import parse_command_line
from firmsight.toolchain.compile_commands import FILE_NAME, Compilation, database_in, find_database, read_database
from firmsight.toolchain.compilers import BUNDLED, GCC, target_flags

MAX_SOURCE_BYTES = 32 << 20

_C_SUFFIXES = (".c", ".i", ".h")
_FOR_ONE_TARGET = re.compile(r"-m|--target=|--sysroot|--?specs")
_NO_LEVEL = f"Neither a flag nor a {FILE_NAME} gives a level, so it is -O0. Give your build's, as in: -- -Os"
_IR_AS_IT_STANDS = "IR is judged as it stands, at the level that it was built with."
_MUSL_HEADERS = "Code that needs more than newlib declares was read with musl's headers."

_OrderedSet = dict[str, None]


class Project:
    """The user's files, with a database's in place of the database. It keeps a record of what it has assumed."""

    def __init__(self, board: Board, cc: str | None, flags: Sequence[str]) -> None:
        self.board = board
        self.cc = cc
        self.flags = flags
        self.compilations: list[Compilation] = []
        self.assumptions: _OrderedSet = {}
        self.compiler_notes: _OrderedSet = {}  # the assumptions that say what built the code that is run
        self.levels: _OrderedSet = {}
        self._refused_flags: _OrderedSet = {}
        self._databases: dict[Path, dict[Path, Compilation]] = {}
        self._inferred_levels: dict[Path, str] = {}  # for files that their database does not list

    @property
    def sources(self) -> list[Path]:
        return [each.source for each in self.compilations]

    @property
    def optimisation(self) -> tuple[str, ...] | None:
        """The levels at which C files were judged."""
        return tuple(self.levels) or None

    def warnings(self) -> list[str]:
        if not self._refused_flags:
            return []
        return [f"Left out, as clang does not know them: {' '.join(self._refused_flags)}"]

    def add(self, paths: Sequence[Path], database: str | PathLike[str] | None) -> None:
        """With no `database`, each file takes its flags from the nearest one."""
        for path in dict.fromkeys(paths):
            if path.is_dir() or path.suffix.lower() == ".json":
                self._add_database(_database_at(path))
            elif database:
                self._add_file(path, _database_at(Path(database)))
            else:
                self._add_file(path, find_database(path.parent))

    def level(self, compilation: Compilation) -> str:
        """The user's flags come before the build's."""
        if stated := level_in([*compilation.flags, *self.flags]):
            return stated
        if compilation.source in self._inferred_levels:
            return self._inferred_levels[compilation.source]
        if compilation.folder is None:  # no database lists it
            self._assume(_NO_LEVEL)
        return "-O0"

    def clang(self, compilation: Compilation, for_arm: bool = False) -> Clang:
        compiler = self._compiler_to_imitate(compilation, for_arm)
        recorded_flags = list(compilation.flags)
        if compilation.compiler and (self.cc or for_arm):
            recorded_target = target_of(compilation.compiler, compilation.flags)
            if recorded_target != target_of(compiler, ()):
                recorded_flags = [flag for flag in recorded_flags if not _FOR_ONE_TARGET.match(flag)]
        flags = [self.level(compilation), *recorded_flags, *parse_command_line(self.flags).flags]
        if target_of(compiler, flags) == ARM:
            flags = [*target_flags(self.board, flags), *flags]
        clang = clang_for(compiler, flags, compilation.folder)
        self._refused_flags.update(dict.fromkeys(clang.refused))
        return clang

    def ir(self, compilation: Compilation) -> str:
        """For analysis alone, so any C library's headers will do."""
        source = compilation.source
        if is_ir(source):
            self._assume(_IR_AS_IT_STANDS)
            return ir_of_file(source)
        require_source(source)
        clang = self.clang(compilation).with_flags("-gline-tables-only")
        if clang.target == ARM and not clang.headers:
            clang = clang.with_posix_headers()
        ir = self._ir_with_any_headers(source, clang)
        self._assume(f"Analysed by {_described(clang)}.")
        self.levels[clang.level] = None
        return ir

    def note_build(self, clang: Clang) -> None:
        """This clang has made code that is to be run."""
        note = f"Built by {_described(clang)}."
        self._assume(note)
        self.compiler_notes[note] = None
        self.levels[clang.level] = None

    def _assume(self, sentence: str) -> None:
        self.assumptions[sentence] = None

    def _add_database(self, database: Path) -> None:
        listed = read_database(database)
        if not any(map(is_c, listed)):
            raise FirmsightError(f"{database} lists no C file.")
        self._assume(f"Flags come from {database}.")
        self.compilations += listed.values()

    def _add_file(self, path: Path, database: Path | None) -> None:
        if database is None:
            self.compilations.append(Compilation(path))
            return
        if is_c(path) and database not in self._databases:
            self._databases[database] = read_database(database)
        listed = self._databases.get(database, {})
        if compilation := listed.get(path.resolve()):
            self._assume(f"Flags come from {database}.")
            self.compilations.append(compilation)
            return
        if is_c(path):
            level = _usual_level(listed.values())
            self._assume(f"{database} has no flags for {path}. Most of its files are built at {level}.")
            self._inferred_levels[path] = level
        self.compilations.append(Compilation(path))

    def _compiler_to_imitate(self, compilation: Compilation, for_arm: bool) -> str:
        compiler = self.cc or compilation.compiler or GCC
        if self.cc and is_clang(self.cc):  # as with `time`, that means clang for Cortex-M
            return GCC
        if for_arm and compilation.compiler and target_of(compiler, compilation.flags) != ARM:
            return GCC
        return compiler

    def _ir_with_any_headers(self, source: Path, clang: Clang) -> str:
        """If musl's headers do no better, the error is that with the compiler's own."""
        try:
            return ir_of_source(source, clang)
        except FirmsightError as error:
            if clang.target != ARM or clang == clang.with_posix_headers():
                raise
            try:
                ir = ir_of_source(source, clang.with_posix_headers())
            except FirmsightError:
                raise error from None
        self._assume(_MUSL_HEADERS)
        return ir


def is_c(path: Path) -> bool:
    return path.suffix.lower() in _C_SUFFIXES


def is_ir(path: Path) -> bool:
    return path.suffix.lower() in IR_SUFFIXES


def is_clang(cc: str) -> bool:
    return cc == BUNDLED or "clang" in Path(cc).name


def require_source(path: Path) -> None:
    require_file(path)
    size = path.stat().st_size
    if size > MAX_SOURCE_BYTES:
        raise FirmsightError(f"{path} has {size:,} bytes, and the limit is {MAX_SOURCE_BYTES:,}.")


def _described(clang: Clang) -> str:
    text = f"the bundled clang for {clang.target} at {clang.level}"
    if clang.level == "-O0":
        text += ", with locals in registers"
    return text


def _usual_level(compilations: Iterable[Compilation]) -> str:
    counts = Counter(level_in(each.flags) or "-O0" for each in compilations)
    return max(counts, key=lambda level: counts[level], default="-O0")


def _database_at(path: Path) -> Path:
    if not path.is_dir():
        return path
    database = database_in(path)
    if database is None:
        raise FirmsightError(f"{path} is a folder with no {FILE_NAME}. Name its C files.")
    return database
