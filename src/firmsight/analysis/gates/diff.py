"""Compares two stored profiles, function by function."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from math import isclose
from pathlib import Path
from typing import Any

from firmsight.analysis.profile.result import PROFILE_FORMAT
from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.machine.outcome import FAILURES, Reached, Stop

_MOST_BYTES = 64 << 20
_COUNTS = ("self_cycles", "cycles", "calls")
_SETTINGS = {"board": "boards", "model": "models", "call": "calls", "args": "arguments", "clock_mhz": "clocks"}
_ADVICE = "Give what firmsight time --format json writes, for one board."


@dataclass(frozen=True)
class FunctionChange:
    """Its counts are 0 in a profile that it is not in."""

    name: str
    status: str  # changed, added or removed
    old_self_cycles: int
    new_self_cycles: int
    old_cycles: int
    new_cycles: int
    old_calls: int
    new_calls: int


@dataclass(frozen=True)
class HandlerChange:
    """Its longest call is None in a profile in which it never ran, and may be one that had not ended."""

    exception: str
    name: str
    old_max_cycles: int | None
    new_max_cycles: int | None
    old_lost: int
    new_lost: int
    is_too_slow: bool
    loses_more: bool


@dataclass(frozen=True)
class Diff:
    """The fields are those of the JSON report, which docs/reference.md describes."""

    old: str
    new: str
    old_cycles: int
    new_cycles: int
    leaves_out_idle: bool
    change: float | None
    max_increase: float | None
    over_budget: bool
    error: str | None
    warnings: tuple[str, ...]
    functions: tuple[FunctionChange, ...]
    total_over_budget: bool
    handlers: tuple[HandlerChange, ...]


@dataclass(frozen=True)
class _Stored:
    name: str
    fields: dict[str, Any]
    cycles: int  # an idle task would take up whatever the others leave, so its cycles are left out
    span: int  # with idling and sleep
    functions: dict[str, Counter[str]]  # static functions of one name are summed
    longest_calls: dict[str, tuple[int, str]]  # by exception: the cycles, and the handler
    lost: Counter[str]  # by exception

    @property
    def ran_for_a_span(self) -> bool:
        return self.fields.get("reached") == Reached.SPAN


def diff_profiles(old_path: Path, new_path: Path, max_increase: Fraction | None) -> Diff:
    """`max_increase` is a share of the old total."""
    old, new = _read(old_path), _read(new_path)
    changes = filter(None, (_change(name, old, new) for name in old.functions | new.functions))
    exceptions = dict.fromkeys((*new.longest_calls, *old.longest_calls, *new.lost, *old.lost))
    handlers = tuple(filter(None, (_handler_change(each, old, new, max_increase) for each in exceptions)))
    is_total_over = max_increase is not None and new.cycles > old.cycles * (1 + max_increase)
    return Diff(
        old=old.name,
        new=new.name,
        old_cycles=old.cycles,
        new_cycles=new.cycles,
        leaves_out_idle=bool(old.fields["idle_cycles"] or new.fields["idle_cycles"]),
        change=new.cycles / old.cycles - 1 if old.cycles else None,
        max_increase=None if max_increase is None else float(max_increase),
        over_budget=is_total_over or any(each.is_too_slow or each.loses_more for each in handlers),
        error=_error(old, new, is_gate=max_increase is not None),
        warnings=(*_differences(old, new), *_warnings(old, new)),
        functions=tuple(sorted(changes, key=_size_of_change)),
        total_over_budget=is_total_over,
        handlers=handlers,
    )


def _error(old: _Stored, new: _Stored, is_gate: bool) -> str | None:
    """A run that did less than the other would be within any limit."""
    for each in (new, old):
        if each.fields.get("stop") in FAILURES:
            return f"the run of {each.name} stopped early ({each.fields['stop']}), so its cycles prove nothing."
    went_idle = new.fields.get("stop") == Stop.IDLE and old.fields.get("stop") != Stop.IDLE
    has_missed = old.fields.get("reached") == Reached.PLACE and new.fields.get("reached") != Reached.PLACE
    if is_gate and (went_idle or has_missed):
        return f"the run of {new.name} did not get as far as that of {old.name}, so its cycles prove nothing."
    return None


def _handler_change(exception: str, old: _Stored, new: _Stored, max_increase: Fraction | None) -> HandlerChange | None:
    before, old_name = old.longest_calls.get(exception, (None, ""))
    after, new_name = new.longest_calls.get(exception, (None, ""))
    if before == after and old.lost[exception] == new.lost[exception]:
        return None
    is_too_slow = loses_more = False
    if max_increase is not None:
        factor = 1 + max(max_increase, Fraction(0))  # a demand to get faster is meant for the total
        is_too_slow = before is not None and after is not None and after > before * factor
        loses_more = "lost_interrupts" in old.fields and new.lost[exception] > old.lost[exception] * factor
    name = new_name or old_name
    return HandlerChange(
        exception, name, before, after, old.lost[exception], new.lost[exception], is_too_slow, loses_more
    )


def _change(name: str, old: _Stored, new: _Stored) -> FunctionChange | None:
    before, after = old.functions.get(name), new.functions.get(name)
    if before == after:
        return None
    status = "added" if before is None else "removed" if after is None else "changed"
    return FunctionChange(name, status, *((each or Counter())[count] for count in _COUNTS for each in (before, after)))


def _size_of_change(each: FunctionChange) -> tuple[int, int, str]:
    return -abs(each.new_self_cycles - each.old_self_cycles), -abs(each.new_cycles - each.old_cycles), each.name


def _differences(old: _Stored, new: _Stored) -> list[str]:
    """Of how the two were run. A profile from an earlier release does not tell all of it."""
    settings = {
        plural: (old.fields[key], new.fields[key])
        for key, plural in _SETTINGS.items()
        if key in old.fields and key in new.fields
    }
    if "options" in old.fields and "options" in new.fields:
        options = old.fields["options"], new.fields["options"]
        for flag in options[0] | options[1]:
            settings[f"values of {flag}"] = options[0].get(flag), options[1].get(flag)
    flags = old.fields.get("compiler_flags"), new.fields.get("compiler_flags")
    if all(flags):
        settings["compilers or their flags"] = _own_words(*flags), _own_words(*reversed(flags))
    return [
        f"The {plural} differ: {_spelled(before)} in {old.name}, and {_spelled(after)} in {new.name}."
        for plural, (before, after) in settings.items()
        if before != after
    ]


def _own_words(flags: Any, others: Any) -> list[str]:
    """Those that set it apart. Their order can matter too, since the last -O holds."""
    words = _spelled(flags).split()
    other_words = set(_spelled(others).split())
    if set(words) == other_words:
        return words
    return list(dict.fromkeys(each for each in words if each not in other_words))


def _spelled(value: object) -> str:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return "none" if value in (None, "") else str(value)


def _warnings(old: _Stored, new: _Stored) -> list[str]:
    warnings = [
        f"The handler of {exception} never ran in {new.name}, though it did in {old.name}."
        for exception in old.longest_calls
        if exception not in new.longest_calls
    ]
    if new.lost and "lost_interrupts" not in old.fields:
        warnings.append(f"The run of {new.name} lost interrupts, and {old.name} is too old to say whether its run did.")
    for each in (old, new):
        if each.fields.get("stop") == Stop.IDLE:
            warnings.append(f"The run of {each.name} went idle before its end.")
        if each.fields.get("reached") == Reached.MAIN_LOOP:
            warnings.append(f"The run of {each.name} has no fixed end. Give it --until or --for.")
        if each.ran_for_a_span and each.cycles == each.span:
            warnings.append(f"The run of {each.name} never idles, so its total is just its --for. Give it --until.")
    if old.ran_for_a_span and new.ran_for_a_span and not isclose(old.span, new.span, rel_tol=0.01):
        warnings.append("The two runs were given different spans of --for.")
    return warnings


def _read(path: Path) -> _Stored:
    try:
        fields = json.loads(read_file(path, _MOST_BYTES))
        if fields["format"] != PROFILE_FORMAT:
            raise FirmsightError(f"{path} has the format {str(fields['format'])[:60]}. {_ADVICE}")
        functions: dict[str, Counter[str]] = defaultdict(Counter)
        for each in fields["functions"]:
            functions[str(each["name"])].update({name: _count(each, name) for name in _COUNTS})
        fields = {"idle_cycles": 0, "sleep_cycles": 0, **fields}
        cycles, idle, asleep = (_count(fields, name) for name in ("cycles", "idle_cycles", "sleep_cycles"))
        longest: dict[str, tuple[int, str]] = {}
        calls = [(each, _count(each, "max_cycles")) for each in fields.get("handlers", ())]
        calls += [(each, _count(each, "cycles")) for each in fields.get("unfinished_handlers", ())]
        for each, length in calls:
            call = length, str(each["name"])
            longest[str(each["exception"])] = max(call, longest.get(str(each["exception"]), call))
        lost = Counter({str(each["exception"]): _count(each, "lost") for each in fields.get("lost_interrupts", ())})
        if not isinstance(fields.get("options", {}), dict):
            raise TypeError("options")
        return _Stored(str(path), fields, cycles - idle, cycles + asleep, dict(functions), longest, lost)
    except KeyError as error:
        raise FirmsightError(f"{path} lacks the field {error}. {_ADVICE}") from error
    except TypeError as error:
        raise FirmsightError(f"{path} is no profile. {_ADVICE}") from error
    except (ValueError, RecursionError) as error:
        raise FirmsightError(f"{path} is damaged, or not JSON: {str(error)[:100]}. {_ADVICE}") from error


def _count(fields: dict[str, Any], name: str) -> int:
    if type(fields[name]) not in (int, float) or not abs(fields[name]) < 1 << 64:
        raise ValueError(f"{name} is {json.dumps(fields[name])[:40]}, and must be a number")
    return round(float(fields[name]))
