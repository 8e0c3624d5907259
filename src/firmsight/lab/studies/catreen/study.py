"""Makes the study's data, trains its networks, and works out its tables."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from firmsight.analysis.static.estimates import CONTEXT_BLOCKS
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.generator.mix import LIKE_REAL, parse_mix
from firmsight.lab.progress import Report
from firmsight.lab.studies.catreen import plan
from firmsight.lab.studies.catreen.baselines import MCA, Baseline, Counting, Mca, Mlp, has_mca
from firmsight.lab.studies.catreen.plan import CATREEN, TUNED, UNTUNED, Scale
from firmsight.lab.studies.catreen.samples import draw, score_timer
from firmsight.lab.studies.catreen.trials import Trials
from firmsight.lab.studies.catreen.whole_runs import WholeRun, whole_runs
from firmsight.lab.timing.dataset import Recipe, TimingDataset, load_dataset, save_dataset
from firmsight.lab.timing.evaluation import coverage_of, in_run_errors
from firmsight.lab.timing.executions import Executions, executions_of, sequences_in
from firmsight.lab.timing.instruction_mix import class_shares
from firmsight.lab.timing.labelling import label_programs
from firmsight.lab.timing.real_programs import RealProgram
from firmsight.timing.learned.card import LEARNED
from firmsight.timing.model import SequenceTimer
from firmsight.timing.selection import PIPELINE, sequence_timer
from firmsight.toolchain.compilers import BUNDLED, GCC

MLP, COUNTING, STATIC_PIPELINE = "MLP", "instruction count", "blocks --model pipeline"

_TIMED_ALONE = 100


@dataclass(frozen=True)
class Study:
    scale: Scale
    contexts: pd.DataFrame
    grid: pd.DataFrame
    best: dict[str, plan.Choice]
    blocks: pd.DataFrame
    runs: pd.DataFrame  # the signed error of each model on each program
    inference: pd.DataFrame
    mixes: pd.DataFrame
    ablation: pd.DataFrame


def study_catreen(scale: Scale, real: Sequence[RealProgram], folder: Path, pool: Executor, report: Report) -> Study:
    """`folder` keeps the datasets and the networks."""
    board = load_board(None)
    report("Labelling programs")
    datasets = _datasets(scale, real, board, folder, pool)
    drawn = draw(datasets[plan.PLAIN], scale.sequences)
    one, two, steps = plan.table_one(scale), plan.table_two(scale), plan.ablation(scale)
    trials = Trials(folder, datasets, drawn, board)
    trials.run([*steps.values(), *one.values(), *two.values()], pool, report)
    grid = {key: trials.scores(each, "validation")["mape"] for key, each in two.items()}
    best = dict(sorted(grid, key=grid.__getitem__, reverse=True))  # of a model's choices, the last stays
    three = plan.table_three(scale, best)
    trials.run(three.values(), pool, report)

    report("Scoring the baselines")
    mlps = [Mlp(drawn["train"], seed) for seed in range(scale.seeds)]
    baselines: dict[str, Baseline] = {MLP: mlps[0], COUNTING: Counting(), **({MCA: Mca()} if has_mca() else {})}
    folders = {name: trials.folder_of(three[name, 0]) for name in (CATREEN, TUNED, UNTUNED)}
    folders |= {name: trials.folder_of(trial) for name, trial in steps.items()}
    timers = {name: sequence_timer(each, board) for name, each in folders.items()}
    unlearned = {**baselines, STATIC_PIPELINE: sequence_timer(PIPELINE, board)}
    scored = [(MLP, each) for each in mlps[1:]] + list(unlearned.items())
    blocks = [{"model": name, **asdict(score_timer(timer, drawn["test"]))} for name, timer in scored]
    blocks += [{"model": name, **trials.scores(trial, "test")} for (name, _), trial in three.items()]

    report("Running the real programs")
    tested = [each for each in real if each.split == "test"]
    runs = zip(tested, whole_runs(tested, folders, board, folder, pool), strict=True)
    report("Scoring the steps to the best model")
    timed = {**unlearned, **{name: timers[name] for name in (TUNED, CATREEN)}, LEARNED: timers[plan.ABLATION[-1]]}
    return Study(
        scale=scale,
        contexts=pd.DataFrame({"context": key, **trials.scores(each, "test")} for key, each in one.items()),
        grid=pd.DataFrame(
            [(model, *choice, mape) for (model, choice), mape in grid.items()],
            columns=["model", "loss", "optimiser", "rate", "mape"],
        ),
        best=best,
        blocks=pd.DataFrame(blocks),
        runs=pd.DataFrame(_run_errors(program, run, baselines) for program, run in runs),
        inference=pd.DataFrame({"model": name, **_milliseconds(each, drawn["test"])} for name, each in timed.items()),
        mixes=_mixes(datasets),
        ablation=_ablation(
            {name: timers[name] for name in steps} | {STATIC_PIPELINE: unlearned[STATIC_PIPELINE]}, datasets
        ),
    )


def _datasets(
    scale: Scale, real: Sequence[RealProgram], board: Board, folder: Path, pool: Executor
) -> dict[str, TimingDataset]:
    def labelled(mix: list[str], programs: Sequence[RealProgram]) -> TimingDataset:
        recipe = Recipe(board.name, scale.programs, 0, CONTEXT_BLOCKS, parse_mix(mix))
        path = folder / f"{fingerprint(recipe, [(each.title, each.split, each.image) for each in programs])}.parquet"
        if not path.exists():
            rows = list(label_programs(recipe, board, (GCC, BUNDLED), programs, pool))
            save_dataset(TimingDataset(recipe, rows), path)
        return load_dataset(path)

    with_real = labelled([LIKE_REAL], real)
    generated = replace(with_real, programs=[each for each in with_real.programs if not each.package])
    return {plan.PLAIN: labelled([], []), plan.LIKE_REAL: generated, plan.WITH_REAL: with_real}


def _run_errors(program: RealProgram, run: WholeRun, baselines: dict[str, Baseline]) -> dict[str, object]:
    blocks = lay_out(run.blocks)
    totals = run.predicted | {name: np.dot(each.cycles(blocks), run.executions) for name, each in baselines.items()}
    errors = {name: cycles / run.cycles - 1 for name, cycles in totals.items()}
    return {"program": program.title, "cycles": round(run.cycles), **errors}


def _milliseconds(timer: SequenceTimer, programs: list[Executions]) -> dict[str, float]:
    """For a sequence. Each half is new to the timer, which remembers blocks."""
    passages = [passage for each in programs for passage in each.passages()]
    alone, together = passages[: len(passages) // 2][:_TIMED_ALONE], passages[len(passages) // 2 :]
    timer.estimate(alone[:1])
    start = time.perf_counter()
    for each in alone:
        timer.estimate([each])
    middle = time.perf_counter()
    timer.estimate(together)
    return {
        "alone": 1e3 * (middle - start) / len(alone),
        "batched": 1e3 * (time.perf_counter() - middle) / len(together),
    }


def _mixes(datasets: dict[str, TimingDataset]) -> pd.DataFrame:
    origins = {
        "generated": datasets[plan.PLAIN].programs,
        f"generated, {LIKE_REAL}": datasets[plan.LIKE_REAL].programs,
        "real": [each for each in datasets[plan.WITH_REAL].programs if each.package],
    }
    shares = ((name, each) for name, programs in origins.items() for each in programs if each.blocks)
    return pd.DataFrame({"code": name, "program": each.name, **class_shares(each)} for name, each in shares)


def _ablation(timers: dict[str, SequenceTimer], datasets: dict[str, TimingDataset]) -> pd.DataFrame:
    """Every model meets the same executions, which none of them trained on."""
    seen = sequences_in([program for each in datasets.values() for program in each.split("train")])
    real = list(executions_of([each for each in datasets[plan.WITH_REAL].split("test") if each.package], seen))
    generated = list(executions_of(datasets[plan.PLAIN].split("test"), seen))
    return pd.DataFrame(
        {
            "model": name,
            "generated": in_run_errors(timer, generated).mape,
            "real": in_run_errors(timer, real).mape,
            "coverage": coverage_of(timer, real),
        }
        for name, timer in timers.items()
    )
