"""Picks the pipeline model of a board's core."""

from firmsight.boards.board import Board
from firmsight.boards.cores import Issue
from firmsight.timing.pipeline.dual_issue.pipeline import DualIssuePipeline
from firmsight.timing.pipeline.pipeline import Pipeline
from firmsight.timing.pipeline.single_issue.pipeline import SingleIssuePipeline

_PIPELINES = {Issue.SINGLE: SingleIssuePipeline, Issue.DUAL: DualIssuePipeline}


def pipeline_for(board: Board) -> Pipeline:
    """The RunTimer of this board's core."""
    return _PIPELINES[board.core.pipeline](board)
