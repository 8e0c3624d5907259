"""How far the cycles of a report can be trusted."""

from firmsight.analysis.profile.result import TRACE, Profile
from firmsight.report.plain import printable

OBSERVED = "The greatest call and the peak stack are what this run saw. They are not bounds."


def trust_in_run(profile: Profile) -> list[str]:
    if profile.model == TRACE:
        return []
    checked = checked_note(profile.board, profile.checked_against)
    if profile.model == "pipeline":
        return [f"{profile.unchecked_share:.0%} of the cycles rest on rules never checked against silicon.", checked]
    if profile.model == profile.board:  # a calibrated board's model is part of its claim
        return [checked]
    return ["All cycles come from a learned model, which was never checked against silicon."]


def checked_note(board: str, checked_against: str | None) -> str:
    return printable(f"Checked on silicon for {board}: {checked_against or 'nothing'}.")
