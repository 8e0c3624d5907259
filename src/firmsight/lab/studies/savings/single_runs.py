"""The counts of each run apart, for the programs of the corpus that run on several inputs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import replacing
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.host_runs import command_lines, host_build, run_command
from firmsight.lab.stores.recipes import Recipe


def has_several_inputs(recipe: Recipe) -> bool:
    return any(len(program.runs) > 1 for program in recipe.programs)


def single_runs(recipe: Recipe, work: Path) -> Iterator[list[Path]]:
    """For each such program, the file of counts of each run that passed. Its IR is in the folder above."""
    root = unpacked(recipe, archive_of(recipe, work / "archives"), work / recipe.name)
    folder = work / recipe.name / "O0" / f"runs-{fingerprint(recipe)}"
    if not (done := folder / "done").exists():
        # Every program runs, since one may make another's input.
        build = host_build(recipe, root, folder.parent, "-O0")
        for number, (program, _, command) in enumerate(command_lines(recipe, build)):
            with suppress(FirmsightError), replacing(folder / f"{fingerprint(program)}-{number:04}.jsonl") as draft:
                draft.touch()
                # With no junk, as for the label that the models learn.
                run_command(command, root, {"FIRMSIGHT_COUNTS": str(draft), "FIRMSIGHT_JUNK": "0"})
        folder.mkdir(exist_ok=True)
        done.touch()
    by_program: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.glob("*.jsonl")):
        if path.stat().st_size:
            by_program[path.name.partition("-")[0]].append(path)
    return (paths for paths in by_program.values() if len(paths) > 1)
