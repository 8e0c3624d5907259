"""Picks the pipeline model of a board's core."""

from firmsight.boards.board import Board
from firmsight.timing.pipeline.dual_issue.pipeline import DualIssuePipeline
from firmsight.timing.pipeline.pipeline import Pipeline
from firmsight.timing.pipeline.single_issue.pipeline import SingleIssuePipeline


def pipeline_for(board: Board) -> Pipeline:
    return DualIssuePipeline(board) if board.core.is_dual_issue else SingleIssuePipeline(board)
