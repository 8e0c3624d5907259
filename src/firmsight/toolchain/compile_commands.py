"""Reads a project's compile_commands.json."""

import json
import ntpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import mslex

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.recorded_paths import in_any_case, is_windows_path, joined_path, on_this_computer
from firmsight.toolchain.clang import is_c_compiler
from firmsight.toolchain.command_line import parse_command_line, words_of

FILE_NAME = "compile_commands.json"
MAX_FILE_BYTES = 256 << 20

_PATH_OPTION = re.compile(
    r"(?P<flag>-I|-i(?:system|quote|dirafter|nclude|macros|sysroot)|--sysroot=|--?specs=)(?P<path>.*)"
)
_MOST_LAUNCHER_WORDS = 2  # before the compiler's name, such as ccache
_FILES_TRIED = 20  # to find where a project from Windows now is


@dataclass(frozen=True)
class Compilation:
    source: Path
    compiler: str | None = None  # None if it is not one whose flags we know
    flags: tuple[str, ...] = ()
    folder: Path | None = None


@dataclass(frozen=True)
class _Command:
    """An entry of the database, with its paths as they were recorded."""

    directory: str
    file: str
    compiler: str | None
    arguments: Sequence[str]
    is_from_windows: bool


def database_in(folder: Path) -> Path | None:
    """In this folder or in its build folder, which is where editors look."""
    for path in (folder / FILE_NAME, folder / "build" / FILE_NAME):
        if path.is_file():
            return path
    return None


def find_database(start: Path) -> Path | None:
    """That of this folder, or of the nearest one above it."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if path := database_in(folder):
            return path
    return None


def read_database(path: Path) -> dict[Path, Compilation]:
    """By each source's resolved path. Where a file is compiled twice, the first way stands."""
    commands = _read_commands(path)
    windows_project = _WindowsProject([each for each in commands if each.is_from_windows], path.parent.resolve())
    found: dict[Path, Compilation] = {}
    for command in commands:
        if command.is_from_windows:
            compilation = windows_project.compilation(command)
        else:
            compilation = _posix_compilation(command, path.parent)
        found.setdefault(compilation.source, compilation)
    return found


def _read_commands(path: Path) -> list[_Command]:
    try:
        entries = json.loads(read_file(path, MAX_FILE_BYTES))
    except ValueError as error:
        raise FirmsightError(f"{path} is not valid JSON ({error}). Have your build write it again.") from error
    if not isinstance(entries, list):
        raise FirmsightError(f"{path} is no compilation database: that is a list of commands.")
    commands = []
    for number, entry in enumerate(entries, 1):
        try:
            fields = {key.lower(): value for key, value in entry.items()}
            commands.append(_parse_entry(fields, path))
        except (AttributeError, LookupError, TypeError) as error:
            problem = f"entry {number} of {path} needs 'file', and 'command' or 'arguments'"
            raise FirmsightError(f"{problem}. Have your build write it again.") from error
    return commands


def _parse_entry(entry: dict[str, Any], database: Path) -> _Command:
    directory = entry.get("directory") or ""
    file = entry["file"]
    words = entry.get("arguments")
    if words:
        is_from_windows = _is_from_windows(directory, file, program=words[0])
    else:
        command = entry["command"].strip()
        is_from_windows = _is_from_windows(directory, file, program=command.lstrip('"'))
        if is_from_windows:
            words = mslex.split(entry["command"], like_cmd=False, ucrt=True)
        else:
            words = words_of(command, database)
    if not all(isinstance(word, str) for word in words):
        raise TypeError(words)
    for index, word in enumerate(words[: _MOST_LAUNCHER_WORDS + 1]):
        if is_c_compiler(ntpath.basename(word)):
            return _Command(directory, file, word, words[index + 1 :], is_from_windows)
    return _Command(directory, file, None, words[1:], is_from_windows)


def _is_from_windows(directory: str, file: str, program: str) -> bool:
    return any(map(is_windows_path, (directory, file, program))) or "\\" in directory + file


def _posix_compilation(command: _Command, home: Path) -> Compilation:
    folder = (home / command.directory).resolve()
    flags = tuple(parse_command_line(command.arguments, folder).flags)
    compiler = command.compiler
    if compiler and "/" in compiler:
        compiler = str(folder / compiler)
    return Compilation((folder / command.file).resolve(), compiler, flags, folder)


@dataclass(frozen=True)
class _Relocation:
    """One folder as it was recorded, and where it is on this computer."""

    recorded: str
    here: Path

    def find(self, path: str) -> Path | None:
        """What lies from the folder here as `path` lay from the recorded one."""
        try:
            steps = ntpath.relpath(path, self.recorded)
        except ValueError:  # it was on another drive
            return None
        return in_any_case(self.here, steps.split("\\"))


def _likeliest_relocation(commands: Sequence[_Command], home: Path) -> _Relocation:
    """Of all pairs of a recorded folder and one at or above `home`, that by which most sources are found."""
    if not commands:
        return _Relocation("", home)
    sources = [joined_path(each.directory, each.file) for each in commands[:_FILES_TRIED]]
    first = PureWindowsPath(joined_path(commands[0].directory or ntpath.dirname(sources[0])))
    candidates = []
    for here in (home, *home.parents):
        for recorded in (first, *first.parents):
            candidates.append(_Relocation(str(recorded), here))

    def sources_found(relocation: _Relocation) -> int:
        return len([source for source in sources if relocation.find(source)])

    return max(candidates, key=sources_found)


class _WindowsProject:
    """Finds the files that a database from Windows names, though the project may have been copied since."""

    def __init__(self, commands: Sequence[_Command], home: Path) -> None:
        self._home = home  # of the database
        self._relocation = _likeliest_relocation(commands, home)

    def compilation(self, command: _Command) -> Compilation:
        directory = command.directory
        folder = self._find(directory) or self._home
        source = self._find(directory, command.file) or Path(joined_path(directory, command.file))
        arguments = list(self._with_response_files_here(directory, command.arguments))
        recorded_flags = parse_command_line(arguments, folder).flags
        flags = tuple(self._with_paths_here(directory, recorded_flags))
        return Compilation(source, _compiler_here(command.compiler), flags, folder)

    def _with_response_files_here(self, directory: str, arguments: Sequence[str]) -> Iterator[str]:
        for word in arguments:
            if word.startswith("@"):
                yield "@" + self._path_here(directory, word.removeprefix("@"))
            else:
                yield word

    def _with_paths_here(self, directory: str, flags: Sequence[str]) -> Iterator[str]:
        words = iter(flags)
        for word in words:
            option = _PATH_OPTION.fullmatch(word)
            if option is None:
                yield word
            elif option["path"]:
                yield option["flag"] + self._path_here(directory, option["path"])
            else:
                yield word
                yield self._path_here(directory, next(words, ""))

    def _path_here(self, directory: str, path: str) -> str:
        """What is not found may yet be on a search path, as nano.specs is."""
        return str(self._find(directory, path) or joined_path(path))

    def _find(self, *parts: str) -> Path | None:
        path = joined_path(*parts)
        if not is_windows_path(path):
            start = Path("/") if path.startswith("/") else self._home
            found = in_any_case(start, path.split("/"))
        elif Path(path).is_absolute():
            found = on_this_computer(path) or self._relocation.find(path)
        else:
            found = self._relocation.find(path) or on_this_computer(path)
        if found is None:
            return None
        return found.resolve()


def _compiler_here(recorded: str | None) -> str | None:
    """Itself if it is installed there, or else its name, to be looked for on the PATH."""
    if recorded is None:
        return None
    path = Path(joined_path(recorded))
    if path.is_absolute() and path.is_file():
        return str(path)
    return re.sub(r"\.exe$", "", path.name, flags=re.IGNORECASE)
