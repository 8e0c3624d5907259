"""Builds one program for the emulator again and again, as firmsight cc would under each policy."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firmsight.analysis.stores.project import require_source
from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware, load_elf
from firmsight.stores.driver import Rewrite
from firmsight.stores.source import ir_of_source
from firmsight.toolchain.build import DEFAULT_OPTIMISATION, build, library_headers
from firmsight.toolchain.clang import clang_for
from firmsight.toolchain.command_line import parse_command_line
from firmsight.toolchain.compilers import GCC, find_compiler, gcc_with_newlib, target_flags


class Builder:
    def __init__(self, paths: Sequence[Path], board: Board, cc: str | None, flags: Sequence[str]) -> None:
        self.name = " ".join(map(str, paths))
        self.compiler, self.flags = find_compiler(cc), [DEFAULT_OPTIMISATION, *flags]
        self.assumptions: tuple[str, ...] = ()
        self._paths, self._board = paths, board
        self._sources = [path for path in paths if path.suffix.lower() == ".c"]
        if not self._sources:
            raise FirmsightError(
                "guards are added while C is compiled, so give C files. For an ELF, use stores --measure."
            )
        for source in self._sources:
            require_source(source)
        theirs = parse_command_line(self.flags).flags
        model = GCC if self.compiler.is_clang else self.compiler.command[0]
        self.clang = clang_for(model, [*target_flags(board, theirs), "-g", *theirs])
        self._lacks_gcc = self.compiler.is_clang and not gcc_with_newlib()
        if self._lacks_gcc:
            self.clang = replace(self.clang, headers=(str(library_headers(None)),))
        self._irs: dict[Path, str] = {}

    def build(self, rewrite: Rewrite | None, sections: Sequence[str] = ()) -> Firmware:
        """A file that is not rewritten goes to the user's compiler. Guards may need the bounds of `sections`."""
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
            made = {}
            for number, source in enumerate(self._sources):
                if rewrite and (code := rewrite(self._ir(source), self.clang)):
                    made[source] = Path(scratch) / f"{number}-guarded-user.o"
                    self.clang.generate(code, made[source])
            inputs, image = [made.get(path, path) for path in self._paths], Path(scratch) / "program.elf"
            bounded = sections if self._lacks_gcc else ()
            assumptions = build(inputs, image, self._board, self.compiler, self.flags, sections=bounded)
            self.assumptions = self.assumptions or assumptions
            return load_elf(image, self.name)

    def _ir(self, source: Path) -> str:
        if source not in self._irs:
            self._irs[source] = ir_of_source(source, self.clang)
        return self._irs[source]
