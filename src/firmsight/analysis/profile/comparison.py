"""Times the same work on several boards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firmsight.analysis.profile.result import Profile
from firmsight.analysis.profile.timing import Timing, time_run
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.target import load_target
from firmsight.timing.selection import Model
from firmsight.toolchain.program import is_linked

_OBJECT_SUFFIXES = (".o", ".obj")


@dataclass(frozen=True)
class Refusal:
    board: str
    message: str


@dataclass(frozen=True)
class Comparison:
    timings: list[Timing]
    failures: list[Refusal]

    @property
    def profiles(self) -> list[Profile]:
        return [each.profile for each in self.timings]


def compare_boards(
    paths: list[Path],
    boards: Sequence[str],
    run: RunOptions,
    target: TargetOptions,
    model: Model | None,
    observer: RunObserver,
) -> Comparison:
    """A board that cannot take the program costs only its own row."""
    for board in boards:
        load_board(board, target.clock_mhz)  # a mistyped name is refused before anything runs
    timings = []
    failures = []
    for board, program in zip(boards, _programs(paths, len(boards)), strict=True):
        try:
            loaded = load_target(program, run, replace(target, board=board), model)
            timings.append(time_run(loaded, run, observer))
        except FirmsightError as error:
            failures.append(Refusal(board, str(error)))
    if not timings and len({each.message for each in failures}) == 1:
        raise FirmsightError(failures[0].message)
    return Comparison(timings, failures)


def _programs(paths: list[Path], boards: int) -> list[list[Path]]:
    """Several linked files go one to each board, in order. Anything else is one program."""
    if len(paths) == 1 or not all(is_linked(path) and path.suffix not in _OBJECT_SUFFIXES for path in paths):
        return [paths] * boards
    if len(paths) != boards:
        raise FirmsightError(f"there are {len(paths)} files for {boards} boards. Give one file, or one for each board.")
    return [[path] for path in paths]
