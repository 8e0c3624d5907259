"""Calibrates a board from whole-run cycle counts."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from firmsight.analysis.check.measurements import Measurement
from firmsight.analysis.check.replay import Replay, replay_all
from firmsight.boards.board import Board
from firmsight.calibrate.parameters import board_with
from firmsight.calibrate.result import Calibration, ModelError, save_board
from firmsight.calibrate.search import Cycles, Search
from firmsight.errors import FirmsightError
from firmsight.lab.progress import Report
from firmsight.timing.selection import PIPELINE

if TYPE_CHECKING:
    from firmsight.calibrate.correction import Correction

FOLDS = 5
LEAST_GROUPS = 3
# A correction that gains less than either is as likely to be chance.
_LEAST_RELATIVE_GAIN, _LEAST_GAIN = 0.1, 0.001
_CODE_REGION = 0x400_0000


def calibrate_from_counts(
    measurements: Sequence[Measurement],
    board: Board,
    folder: Path,
    make_correction: "type[Correction] | None",
    jobs: int | None,
    command: str,
    report: Report,
) -> Calibration:
    """With no `make_correction`, only the parameters are fitted."""
    measured = np.array([each.cycles for each in measurements])
    groups = _group_numbers(measurements)
    replays: list[Replay] = []
    for each in replay_all(measurements, board, PIPELINE, True, jobs):
        replays.append(each)
        report(f"Emulated {len(replays)} of {len(measurements)} runs")
    start = _with_code_where_it_ran(board, replays)
    are_warm = [each.run.warm_up > 0 for each in measurements]
    search = Search(replays, are_warm, measured, board, start, jobs, lambda count: report(f"Tried {count:,} boards"))
    correction = make_correction(replays, measured, groups, board) if make_correction else None
    held_out = {"start": np.array([each.cycles for each in replays]), **_cross_validate(search, correction, groups)}
    errors = {name: np.abs(cycles / measured - 1) for name, cycles in held_out.items()}
    summary = tuple(ModelError(name, float(each.mean()), float(each.max())) for name, each in errors.items())
    kept = _best({each.model: each.mean_error for each in summary})

    everything = np.ones(len(measured), np.bool_)
    parameters = search.fit(everything)
    data = f"{len(measured)} runs in {groups.max() + 1} groups"
    claim = f"fitted to {data}, with a mean error of {errors[kept].mean():.1%} on unseen groups"
    if correction and kept == "both":
        weights = correction.fit(search.predict(parameters), everything)
        figures = {"reference": "measured", "cross_validated": list(map(asdict, summary))}
        correction.save(
            folder, weights, board=f"a calibrated {board.name}", command=command, data={"runs": data}, errors=figures
        )
    fitted = board if kept == "start" else replace(board_with(parameters, start), assumptions=())
    fitted = save_board(fitted, folder, claim, has_model=kept == "both")
    warnings = tuple(warning for each in replays for warning in each.warnings)
    return Calibration(board.name, data, "run", summary, kept, fitted, warnings)


def _group_numbers(measurements: Sequence[Measurement]) -> NDArray[np.intp]:
    names, numbers = np.unique([each.group for each in measurements], return_inverse=True)
    if len(names) < LEAST_GROUPS:
        raise FirmsightError(
            f"calibrating takes at least {LEAST_GROUPS} groups of runs, and there are {len(names)}. "
            "Measure more programs, such as those of firmsight kit."
        )
    return numbers


def _with_code_where_it_ran(board: Board, replays: Sequence[Replay]) -> Board:
    """A board with memory anywhere has yet to learn where the chip's flash is."""
    addresses = [each.windows.trace.table[0].address for each in replays if each.windows]
    start = int(np.median(addresses)) // _CODE_REGION * _CODE_REGION
    moved = replace(board.code_memory, start=start, size=_CODE_REGION)
    others = [each for each in board.memories if each != board.code_memory]
    if not board.any_address or any(each.start < moved.end and moved.start < each.end for each in others):
        return board
    return replace(board, memories=(moved, *others))


def _cross_validate(search: Search, correction: "Correction | None", groups: NDArray[np.intp]) -> dict[str, Cycles]:
    """Each row's cycles, as each model predicts them when it was fitted without the row's group."""
    held_out: dict[str, Cycles] = {}
    for fold in np.unique(groups % FOLDS):
        known = groups % FOLDS != fold
        predicted = {"parameters": search.predict(search.fit(known))}
        if correction:
            for name, base in (("catreen", correction.untuned), ("both", predicted["parameters"])):
                predicted[name] = base + correction.cycles(correction.fit(base, known))
        for name, cycles in predicted.items():
            held_out.setdefault(name, np.zeros(len(groups)))[~known] = cycles[~known]
    return held_out


def _best(errors: dict[str, float]) -> str:
    plain = min(("start", "parameters"), key=errors.__getitem__)
    gain = errors[plain] - errors.get("both", np.inf)
    return "both" if gain > max(_LEAST_RELATIVE_GAIN * errors[plain], _LEAST_GAIN) else plain
