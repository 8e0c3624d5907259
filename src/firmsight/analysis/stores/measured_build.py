"""Builds a program whose writes are to be counted, and predicts its stores from the same source."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from firmsight.analysis.stores.predicted import Predictor
from firmsight.analysis.stores.project import C_SUFFIXES, Project, is_clang, require_source
from firmsight.analysis.stores.result import Failure, StoreEntry
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware, load_elf
from firmsight.option_names import errors_name_flags, option
from firmsight.stores.ir.parse import parse
from firmsight.stores.source import IR_SUFFIXES, ir_of_source
from firmsight.stores.tags import Tag, Tagger
from firmsight.toolchain.build import NamedSymbols, build, library_headers, load_program
from firmsight.toolchain.compilers import BUNDLED, find_compiler, gcc_with_newlib


@dataclass(frozen=True)
class Built:
    firmware: Firmware
    assumptions: Sequence[str]
    entries: list[StoreEntry] = field(default_factory=list)
    tags: list[Tag | None] | None = None  # one for each entry, if the code was made from the very same IR
    failures: Sequence[Failure] = ()


def build_to_measure(
    project: Project, predictor: Predictor | None, name: str, base: int | None, named: NamedSymbols
) -> Built:
    sources = [each.source for each in project.compilations]
    if ir := next((each for each in sources if each.suffix.lower() in IR_SUFFIXES), None):
        raise FirmsightError(f"{ir} is IR, which {option('--measure')} cannot run. Give its C source, or an ELF.")
    if predictor and base is None and (project.cc is None or is_clang(project.cc)):
        return _build_tagged(project, predictor, name, named)
    if any(each.flags for each in project.compilations):
        raise FirmsightError(f"to measure what {project.cc} makes of a project, build it, and give the ELF.")
    level = [project.level(each) for each in project.compilations if each.source.suffix.lower() in C_SUFFIXES]
    if len(set(level)) > 1:
        advice = "after --, as in: -- -Os" if errors_name_flags() else f"in {option('--')}, such as -Os"
        raise FirmsightError(f"these files belong to builds at different levels. Give one {advice}")
    flags = [*level[:1], *project.flags]
    loaded = load_program(sources, project.board, project.cc, flags, runs=True, base=base, named=named)
    entries, failures = predictor.over(project) if predictor else ([], [])
    return Built(loaded.firmware, loaded.assumptions, entries, None, failures)


def _build_tagged(project: Project, predictor: Predictor, name: str, named: NamedSymbols) -> Built:
    tagger, entries, tags, processor = Tagger(), [], [], []
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        inputs = []
        for number, compilation in enumerate(project.compilations):
            if compilation.source.suffix.lower() not in C_SUFFIXES:
                inputs.append(compilation.source)
                continue
            require_source(compilation.source)
            # The first is for the types of --arg, and the second lets the linker drop a table that does not fit.
            clang = project.clang(compilation, for_arm=True).with_flags("-g", "-fdata-sections")
            clang = clang if gcc_with_newlib() else replace(clang, headers=(str(library_headers(None)),))
            module = parse(ir_of_source(compilation.source, clang))
            entries += predictor.entries(module)
            inputs.append(Path(scratch) / f"{number}-tagged-user.o")
            tags += tagger.compile(module, clang, inputs[-1])
            processor = [flag for flag in clang.flags if flag.startswith("-m")]
            project.note_build(clang, "Built")
        image = Path(scratch) / "program.elf"
        level = list(project.levels)[-1]  # assembly is built with it, and the report names it
        flags = [level, *processor, *project.flags]
        assumptions = build(inputs, image, project.board, find_compiler(BUNDLED), flags, named=named).assumptions
        return Built(load_elf(image, name), assumptions, entries, tags)
