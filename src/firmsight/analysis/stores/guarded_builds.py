"""Builds one program for the emulator again and again, as firmsight cc would under each policy."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firmsight.analysis.stores.project import require_source
from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import load_elf
from firmsight.firmware.program import Firmware
from firmsight.option_names import errors_name_flags
from firmsight.stores.translation_unit import ClangUnit, GccUnit, Rewrite, TranslationUnit
from firmsight.toolchain.build import NamedSymbols, build, library_headers
from firmsight.toolchain.clang import Clang, clang_for
from firmsight.toolchain.command_line import parse_command_line
from firmsight.toolchain.compilers import GCC, find_compiler, gcc_with_newlib
from firmsight.toolchain.gcc import Gcc
from firmsight.toolchain.program import load_program


class GuardedBuilder:
    """Makes the user's own build at once, and others on request. All their files go to `scratch`."""

    def __init__(
        self,
        paths: Sequence[Path],
        board: Board,
        cc: str | None,
        flags: Sequence[str],
        named: NamedSymbols,
        scratch: Path,
    ) -> None:
        sources = _c_files_among(paths)
        self.name = " ".join(map(str, paths))
        self.compiler = find_compiler(cc)
        self.original = load_program(paths, board, cc, flags, runs=True, named=named)
        _, *self.flags = self.original.compiler_flags  # with the target, the level and all else that the build added
        self._paths = paths
        self._board = board
        self._named = named
        self._scratch = scratch
        self._obstacles: dict[str, None] = {}  # why files are left unguarded, as an ordered set
        self._has_rewritten = False
        self._lacks_gcc = self.compiler.is_clang and not gcc_with_newlib()
        c_flags = parse_command_line(self.flags).flags
        self._clang = self._guarding_clang(c_flags)
        self._units = {source: self._unit(source, c_flags) for source in sources}

    def build(self, rewrite: Rewrite, sections: Sequence[str]) -> Firmware:
        """A file that is not rewritten goes to the user's compiler. Guards may need the bounds of `sections`."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        objects = {}
        for number, (source, unit) in enumerate(self._units.items()):
            outcome = unit.compile(rewrite)
            if outcome.is_rewritten:
                self._has_rewritten = True
            if outcome.obstacle:
                self._obstacles[outcome.obstacle] = None
            if outcome.code:
                objects[source] = folder / f"{number}-guarded-user.o"
                objects[source].write_bytes(outcome.code)
        if not objects:
            return self.original.firmware
        inputs = [objects.get(path, path) for path in self._paths]
        image = folder / "program.elf"
        bounded = sections if self._lacks_gcc else ()
        build(inputs, image, self._board, self.compiler, self.flags, sections=bounded, named=self._named)
        return load_elf(image, self.name)

    def warnings(self) -> list[str]:
        """Of all builds so far."""
        warnings = list(self._obstacles)
        dropped = self._clang.unhonoured(self.flags)
        if self._has_rewritten and dropped:
            warnings.append(f"Left out for files with guards, as clang cannot honour them: {' '.join(dropped)}")
        return warnings

    def _guarding_clang(self, flags: Sequence[str]) -> Clang:
        if not self.compiler.is_clang:
            return clang_for(self.compiler.command[0], flags)
        clang = clang_for(GCC, flags)
        if self._lacks_gcc:
            return replace(clang, headers=(str(library_headers(None)),))
        return clang

    def _unit(self, source: Path, flags: Sequence[str]) -> TranslationUnit:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        if self.compiler.is_clang:
            return ClangUnit(source, self._clang, flags, folder)
        return GccUnit(source, self._clang, Gcc(self.compiler.command, tuple(flags)), folder)


def _c_files_among(paths: Sequence[Path]) -> list[Path]:
    sources = [path for path in paths if path.suffix.lower() == ".c"]
    if not sources:
        other = "stores --measure" if errors_name_flags() else "measure_stores"
        raise FirmsightError(f"guards are added while C is compiled, so give C files. For an ELF, use {other}.")
    for source in sources:
        require_source(source)
    return sources
