"""Builds a package's programs for the Cortex-M7, and measures them in the emulator."""

import json
import shlex
from pathlib import Path

from firmsight.analysis.stores.emulated_run import measure
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import load_elf
from firmsight.firmware.program import Firmware
from firmsight.lab.stores.builds import Build, BuildCounts, RunCounts, StoreKey
from firmsight.lab.stores.recipes import Program, Recipe
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions
from firmsight.run.target import LoadedTarget
from firmsight.stores.instrument import module_digest
from firmsight.stores.ir.parse import parse
from firmsight.stores.tags import Tag, Tagger
from firmsight.toolchain.build import build as link
from firmsight.toolchain.clang import Clang
from firmsight.toolchain.compilers import GCC, find_compiler, target_flags

START = "start_with_arguments"

_MOST_INSTRUCTIONS = 500_000_000


def run_emulated(recipe: Recipe, root: Path, folder: Path, level: str) -> BuildCounts:
    board = load_board(None)
    tagger = Tagger()
    stores_by_tag: dict[Tag, StoreKey] = {}

    def compile_tagged(ir: str, clang: Clang, output: Path) -> None:
        tags = tagger.compile(parse(ir), clang, output)
        digest = module_digest(ir)
        for number, tag in enumerate(tags):
            if tag:
                stores_by_tag[tag] = (digest, number)

    for stale in folder.glob("*.o"):  # their tags came from another tagger
        stale.unlink()
    flags = [level, *target_flags(board, ()), *recipe.flags, *recipe.cortex_m_flags]
    build = Build(root, folder, GCC, flags, compile_tagged)
    library = build.library_of(recipe.files(recipe.library, root, without=recipe.cortex_m_exclude))
    totals = BuildCounts(failures=build.failures)
    for program in recipe.every_program(root):
        for arguments in program.cortex_m:
            try:
                firmware = _link(build, program, shlex.split(arguments), library, board)
                as_run = _run_counts(firmware, board, stores_by_tag, junk=False)
                with_junk = _run_counts(firmware, board, stores_by_tag, junk=True)
            except FirmsightError as error:
                totals.failures.append(f"{program.name} {arguments}: {error}")
            else:
                totals.add_run(program.name, as_run, with_junk)
    return totals


def start_source(name: str, arguments: list[str]) -> str:
    """C in which START calls main with these arguments."""
    words = [name, *arguments]
    literals = ", ".join(json.dumps(word) for word in words)
    return (
        "int main(int, char **);\n"
        f"static char *words[] = {{{literals}, 0}};\n"
        f"int {START}(void) {{ return main({len(words)}, words); }}\n"
    )


def _link(build: Build, program: Program, arguments: list[str], library: Path, board: Board) -> Firmware:
    start = build.folder / "start.c"
    start.write_text(start_source(program.name, arguments), encoding="utf-8")
    objects = [build.object_of(source, program.flags) for source in program.sources]
    image = build.folder / "program.elf"
    link([start, *objects, library], image, board, find_compiler(GCC), ())
    return load_elf(image, program.name)


def _run_counts(firmware: Firmware, board: Board, stores_by_tag: dict[Tag, StoreKey], junk: bool) -> RunCounts:
    run = RunOptions(call=START, max_instructions=_MOST_INSTRUCTIONS)
    measured = measure(LoadedTarget(firmware, board, junk=junk), run, RunObserver(), is_tagged=True)
    if measured.error or measured.result:
        cause = measured.error or f"exited with code {measured.result}"
        if junk:
            cause += " with junk"
        raise FirmsightError(cause)
    return {stores_by_tag[tag]: (writes.executions, writes.silent) for tag, writes in measured.by_tag().items()}
