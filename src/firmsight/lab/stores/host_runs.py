"""Builds a package's programs with instrumentation, and runs them on this computer."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from firmsight.errors import FirmsightError
from firmsight.lab.stores.builds import Build, BuildCounts, RunCounts
from firmsight.lab.stores.recipes import Program, Recipe
from firmsight.stores.counts import read_counts
from firmsight.stores.instrument import instrument
from firmsight.stores.translation_unit import Rewrite
from firmsight.toolchain.clang import Clang
from firmsight.toolchain.compilers import run

_COMPILER = "cc"
_MOST_SECONDS = 60


class CommandLine(NamedTuple):
    program: str
    template: str  # as the recipe has it, with {} for the program
    command: str


def run_on_host(recipe: Recipe, root: Path, folder: Path, level: str) -> BuildCounts:
    build = host_build(recipe, root, folder, level)
    totals = BuildCounts(failures=build.failures)  # one list, which the build adds to as it goes
    for line in command_lines(recipe, build):
        try:
            as_run = _run_counts(line.command, root, junk=False)
            with_junk = _run_counts(line.command, root, junk=True)
        except FirmsightError as error:
            totals.failures.append(f"{line.program}: '{line.template}' {error}")
        else:
            totals.add_run(line.program, as_run, with_junk)
    return totals


def host_build(recipe: Recipe, root: Path, folder: Path, level: str, rewrite: Rewrite = instrument) -> Build:
    def compile_rewritten(ir: str, clang: Clang, output: Path) -> None:
        rewritten = rewrite(ir, clang)
        if rewritten:
            clang.generate(rewritten.code, output)
        else:
            clang.generate(ir.encode(), output)

    return Build(root, folder, _COMPILER, [level, *recipe.flags], compile_rewritten)


def command_lines(recipe: Recipe, build: Build) -> Iterator[CommandLine]:
    """Builds each program in turn, and gives a line for each of its runs."""
    library = build.library_of(recipe.files(recipe.library, build.root))
    for program in recipe.every_program(build.root):
        try:
            executable = _link(build, program, library)
        except FirmsightError as error:
            build.failures.append(f"{program.name}: {error}")
            continue
        for template in program.runs:
            command = template.replace("{}", shlex.quote(str(executable)))
            yield CommandLine(program.name, template, command)


def _link(build: Build, program: Program, library: Path) -> Path:
    executable = build.folder / "programs" / program.name.replace("/", "-")
    executable.parent.mkdir(exist_ok=True)
    objects = [build.object_of(source, program.flags) for source in program.sources]
    run([_COMPILER, *objects, library, "-lm", "-lpthread", "-o", executable], "linking")
    return executable


def _run_counts(command: str, root: Path, junk: bool) -> RunCounts:
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        counts_file = Path(scratch) / "counts.jsonl"
        run_instrumented(command, root, counts_file, junk)
        counts = read_counts([counts_file])
    return {store: (count.executions, count.silent) for store, count in counts.items()}


def run_instrumented(command: str, root: Path, counts_file: Path, junk: bool) -> None:
    """With `junk`, fresh heap and stack are filled with it."""
    counts_file.touch()
    variables = {"FIRMSIGHT_COUNTS": str(counts_file), "FIRMSIGHT_JUNK": str(int(junk))}
    try:
        run_command(command, root, variables)
    except FirmsightError as error:
        if junk:
            raise FirmsightError(f"{error} with junk") from error
        raise


def run_command(command: str, root: Path, variables: dict[str, str]) -> None:
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", **variables}  # the rest would vary between computers
    process = subprocess.Popen(
        ["sh", "-c", command],
        cwd=root,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
    try:
        exit_code = process.wait(_MOST_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise FirmsightError(f"ran for over {_MOST_SECONDS} s") from error
    finally:
        _kill(process)
    if exit_code != 0:
        raise FirmsightError(f"exited with code {exit_code}")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With all that it has started, where the system has process groups."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
