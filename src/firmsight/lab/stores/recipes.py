"""How to get, build and run each package of the corpus. docs/models/store-dataset.md describes the files.

Saved work is found by the `repr` of a Recipe and its Programs. Renaming either, or a field, has all of it done again.
"""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from firmsight.errors import FirmsightError

FOLDER = Path(__file__).parent / "packages"


@dataclass(frozen=True)
class Program:
    name: str = ""
    sources: Sequence[str] = ()
    each: Sequence[str] = ()  # patterns; each file that matches makes a program, together with `sources`
    flags: Sequence[str] = ()
    runs: Sequence[str] = ("{}",)  # shell commands, in which {} is the program
    cortex_m: Sequence[str] = ()  # its arguments, for each run in the emulator


@dataclass(frozen=True)
class Recipe:
    name: str
    registry: str
    version: str
    archive: str
    sha256: str
    licence: str
    programs: Sequence[Program]
    prepare: Sequence[str] = ()
    flags: Sequence[str] = ()
    library: Sequence[str] = ()
    exclude: Sequence[str] = ()
    cortex_m_flags: Sequence[str] = ()
    cortex_m_exclude: Sequence[str] = ()
    folder: Path = field(default=FOLDER, repr=False)  # that it was read from; no part of its fingerprint

    def own_files(self) -> dict[str, bytes]:
        """The recipe and the files that it brings, by their places in its folder."""
        paths = [self.folder / f"{self.name}.toml"]
        paths += (self.folder / self.name).rglob("*")
        contents = {}
        for path in paths:
            if path.is_file():
                contents[path.relative_to(self.folder).as_posix()] = path.read_bytes()
        return contents

    def files(self, patterns: Iterable[str], root: Path, without: Iterable[str] = ()) -> list[str]:
        """The files that these patterns name: relative to `root`, or absolute if they are ours."""
        excluded = set()
        for pattern in (*self.exclude, *without):
            excluded.update(_matches(pattern, root))
        found = []
        for pattern in patterns:
            found += _matches(pattern, root) or [pattern]  # so that the compiler names a missing file
        return [file for file in dict.fromkeys(found) if file not in excluded]

    def every_program(self, root: Path) -> list[Program]:
        """Each with a name, and with files in place of patterns."""
        programs = []
        for program in self.programs:
            shared = self.files(program.sources, root)
            for main in self.files(program.each, root):
                programs.append(replace(program, name=_program_name(main), sources=[main, *shared], each=()))
            if shared and not program.each:
                name = program.name or Path(shared[0]).stem
                programs.append(replace(program, name=name, sources=shared))
        return programs


def load_recipes(names: Sequence[str] = (), folder: Path = FOLDER) -> list[Recipe]:
    """These packages' recipes, or all."""
    known = sorted(path.name.removesuffix(".toml") for path in folder.glob("*.toml"))
    for name in names:
        if name not in known:
            raise FirmsightError(f"there is no package '{name}'. Choose from: {', '.join(known) or 'none'}.")
    return [_load_recipe(folder.absolute(), name) for name in dict.fromkeys(names or known)]


def _load_recipe(folder: Path, name: str) -> Recipe:
    path = folder / f"{name}.toml"
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = tomllib.loads(text.replace("{here}", (folder / name).as_posix()))
        programs = [Program(**program) for program in fields.pop("program", ())]
        return Recipe(name=name, programs=programs, folder=folder, **fields)
    except (ValueError, TypeError) as error:
        raise FirmsightError(f"{path} is no recipe: {error}.") from error


def _matches(pattern: str, root: Path) -> list[str]:
    if Path(pattern).is_absolute():
        return [pattern]
    return sorted(path.relative_to(root).as_posix() for path in root.glob(pattern))


def _program_name(main_source: str) -> str:
    path = Path(main_source)
    if path.is_absolute():
        return path.stem
    return path.with_suffix("").as_posix()
