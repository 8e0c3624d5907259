"""An evaluation, for the terminal."""

from firmsight.lab.timing.evaluation import Evaluation
from firmsight.report.plain import printable, table


def evaluation_text(evaluation: Evaluation) -> str:
    lines = [printable(f"{evaluation.model} against the pipeline model (a simulated reference)")]
    for blocks in evaluation.datasets:
        lines += [
            "",
            f"{blocks.mape:.1%} MAPE per block: {blocks.pairs:,} unseen pairs from {blocks.programs:,} programs"
            + " of real code" * blocks.real,
        ]
        if in_run := blocks.in_run:
            lines.append(f"{in_run.mape:.1%} MAPE within their runs, on {in_run.executions:,} single executions")
        if blocks.coverage is not None:
            lines.append(f"{blocks.coverage:.1%} of those lie in the 90% interval, given 20 blocks and no run")
    if evaluation.runs:
        rows = [
            (f"{run.pipeline:,}", f"{run.predicted:,}", f"{run.error:+.1%}", run.program) for run in evaluation.runs
        ]
        lines += ["", *table(("pipeline", "predicted", "error", "program"), rows)]
        lines += ["", f"{evaluation.mean_run_error:.1%} mean absolute error over whole runs"]
    return "\n".join(lines) + "\n"
