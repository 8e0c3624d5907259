"""Real programs to train and test timing models on: those of the corpus of packages, or the user's own."""

import json
import shlex
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.firmware.elf import Firmware, load_elf
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.stores.builds import OLD_C
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.emulated_runs import START, start_source
from firmsight.lab.stores.recipes import Program, load_recipes
from firmsight.toolchain.build import build
from firmsight.toolchain.compilers import GCC, find_compiler, run, target_flags

OUR_PACKAGES = "packages"
PACKAGES = {
    "train": ("zlib", "mbedtls", "lwip", "cjson", "speex", "pyerfa"),
    "validation": ("heatshrink2", "libgsm", "kissfft", "libyaml"),
    "test": ("cmsisdsp", "littlefs-python", "lz4", "pymonocypher", "pythondata-cpu-ibex", "cminpack", "lzo2"),
}
LEVELS = ("-O2", "-Os")

_SMALL = ("cjson", "heatshrink2", "lz4")
_SPLITS_IN_TURN = ("test", "train", "validation", "train")


@dataclass(frozen=True)
class RealProgram:
    package: str
    name: str
    level: str
    split: str
    call: str
    image: bytes  # the ELF file

    @property
    def title(self) -> str:
        return f"{self.package}/{self.name} {self.level}".strip()

    def firmware(self) -> Firmware:
        with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
            (path := Path(folder) / "program.elf").write_bytes(self.image)
            return load_elf(path, self.title)


def real_programs(source: str, board: Board, work: Path, pool: Executor, few: bool = False) -> list[RealProgram]:
    """`few` takes one small package for each split."""
    if source != OUR_PACKAGES:
        return _folder_programs(Path(source), board)
    splits = {name: split for split, names in PACKAGES.items() for name in names if name in _SMALL or not few}
    return list(_package_programs(splits, board, work, pool))


def _package_programs(splits: dict[str, str], board: Board, work: Path, pool: Executor) -> Iterator[RealProgram]:
    """Archives and programs are kept in `work`, so only the first call for a core builds them."""
    folders, builds = {}, {}
    for recipe, level in product(load_recipes(list(splits)), LEVELS):
        made_for = fingerprint(recipe, target_flags(board, ()), board.code_memory, board.data_memory)
        folders[recipe.name, level] = folder = work / f"{board.core.name}-{made_for}" / f"{recipe.name}{level}"
        if not (folder / "built.json").exists():
            find_compiler(GCC)  # so that a missing one is reported before any download
            archive = archive_of(recipe, work / "archives").read_bytes()
            builds[folder] = pool.submit(_build_package, recipe.name, archive, board, level)
    for (package, level), folder in folders.items():
        if folder in builds:
            images = builds[folder].result()
            for number, image in enumerate(images.values()):
                write_file(folder / f"{number}.elf", image)
            write_file(folder / "built.json", json.dumps(list(images)))
        for number, name in enumerate(json.loads((folder / "built.json").read_bytes())):
            yield RealProgram(package, name, level, splits[package], START, (folder / f"{number}.elf").read_bytes())


def _folder_programs(folder: Path, board: Board) -> list[RealProgram]:
    """Each ELF or C file is a program that runs from main. Those in one subfolder are a package, and stay together."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".elf", ".axf", ".c"))
    places = [path.relative_to(folder) for path in paths]
    packages = sorted({place.parts[0] for place in places}, key=lambda name: zlib.crc32(name.encode()))
    if len(packages) < len(set(_SPLITS_IN_TURN)):
        raise FirmsightError(f"{folder} must hold at least 3 programs (.elf or .c), to train, validate and test on.")
    splits = {name: _SPLITS_IN_TURN[number % len(_SPLITS_IN_TURN)] for number, name in enumerate(packages)}
    return [
        RealProgram(place.parts[0], place.name, "", splits[place.parts[0]], "main", _image_of(path, board))
        for path, place in zip(paths, places, strict=True)
    ]


def _image_of(path: Path, board: Board) -> bytes:
    if path.suffix.lower() != ".c":
        load_elf(path)  # so that a bad one is refused by its own name
        return path.read_bytes()
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        build([path], image := Path(folder) / "program.elf", board, find_compiler(None), ["-g0"])
        return image.read_bytes()


def _build_package(name: str, archive: bytes, board: Board, level: str) -> dict[str, bytes]:
    (recipe,) = load_recipes([name])
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        folder, images = Path(scratch), {}
        (folder / recipe.archive).write_bytes(archive)
        root = unpacked(recipe, folder / recipe.archive, folder / "package")
        command = [GCC, level, *OLD_C, "-w", *target_flags(board, ()), *recipe.flags, *recipe.cortex_m_flags]

        def objects(sources: Sequence[str], flags: Sequence[str] = ()) -> list[Path]:
            made = [folder / f"{fingerprint(source, flags)}.o" for source in sources]
            for source, output in zip(sources, made, strict=True):
                run([*command, *flags, "-c", source, "-o", output], f"compiling {source} of {name}", root)
            return made

        library = objects(recipe.files(recipe.library, root, without=recipe.cortex_m_exclude))
        run(["ar", "qcs", folder / "library.a", *library], "archiving")
        for program in _for_cortex_m(recipe.every_program(root)):
            (folder / "start.c").write_text(
                start_source(program.name, shlex.split(program.cortex_m[0])), encoding="utf-8"
            )
            files = [folder / "start.c", *objects(program.sources, program.flags), folder / "library.a"]
            build(files, folder / "program.elf", board, find_compiler(GCC), ["-Wl,--strip-debug"])
            images[program.name] = (folder / "program.elf").read_bytes()
    return images


def _for_cortex_m(programs: list[Program]) -> list[Program]:
    """Those that the recipe marks, or else those that take no arguments."""
    marked = [each for each in programs if each.cortex_m]
    return marked or [replace(each, cortex_m=[""]) for each in programs if list(each.runs) == ["{}"]]
