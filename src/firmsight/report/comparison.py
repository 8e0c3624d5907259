"""Several boards side by side."""

from collections import Counter
from dataclasses import asdict

from firmsight.analysis.profile.comparison import Comparison
from firmsight.analysis.profile.result import Profile
from firmsight.report.json_format import as_json
from firmsight.report.plain import as_csv, duration, page, printable, table
from firmsight.report.profile import profile_fields
from firmsight.report.trust import checked_note

_HEADINGS = ("cycles", "MHz", "time", "relative", "load", "instructions", "CPI", "unchecked", "board", "program", "")
_COLUMNS = (
    "board",
    "program",
    "model",
    "stop",
    "clock_mhz",
    "cycles",
    "seconds",
    "cpu_load",
    "instructions",
    "unchecked_share",
)
_KEY = "'unchecked' is the share of cycles that rest on rules never checked against silicon."


def comparison_text(comparison: Comparison) -> str:
    profiles = comparison.profiles
    fastest = min((each.seconds for each in profiles if not each.partial), default=0)
    rows = [_row(each, fastest) for each in profiles]
    rows += [(*["-"] * _HEADINGS.index("board"), each.board, "", "could not be run") for each in comparison.failures]
    assumed = Counter(line for each in profiles for line in each.assumptions)
    notes = [_KEY, *(line for line, count in assumed.items() if count >= len(profiles))]
    for each in profiles:
        notes.append(checked_note(each.board, each.checked_against))
        notes += [f"  {line}" for line in each.assumptions if assumed[line] < len(profiles)]
    return page(table(_HEADINGS, rows, names=3), map(printable, notes))


def comparison_json(comparison: Comparison) -> str:
    profiles, failures = map(profile_fields, comparison.profiles), map(asdict, comparison.failures)
    return as_json("firmsight.comparison/1", {"profiles": list(profiles), "failures": list(failures)})


def comparison_csv(comparison: Comparison) -> str:
    return as_csv(_COLUMNS, ([vars(each)[name] for name in _COLUMNS] for each in comparison.profiles))


def _row(profile: Profile, fastest: float) -> tuple[str, ...]:
    remarks = [f"PARTIAL ({profile.stop})" * profile.partial, f"{profile.model} model" * (profile.model != "pipeline")]
    return (
        f"{profile.cycles:,}",
        f"{profile.clock_mhz:g}",
        duration(profile.seconds),
        f"{profile.seconds / fastest:.2f}x" if fastest and not profile.partial else "-",
        f"{100 * (profile.cpu_load or 0):.3g}%",
        f"{profile.instructions:,}",
        f"{profile.cpi:.2f}",
        f"{profile.unchecked_share:.0%}",
        profile.board,
        profile.program,
        ", ".join(filter(None, remarks)),
    )
