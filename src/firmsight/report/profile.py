"""A profile as text, JSON and CSV."""

import math
from dataclasses import asdict, astuple, fields
from typing import Any

from firmsight.analysis.profile.result import PROFILE_FORMAT, TRACE, Profile
from firmsight.machine.outcome import Reached
from firmsight.report.json_format import as_json
from firmsight.report.plain import Table, as_csv, counted, duration, page, place, printable
from firmsight.report.trust import OBSERVED, trust_in_run
from firmsight.run.profiler.costs import FunctionCost, HandlerCost

_CALLERS_SHOWN = 5
_PER_CALL = ("least", "mean", "greatest")
STALLS = {
    "dependency": "waiting for an ALU result",
    "load_use": "waiting for a loaded value",
    "multiple_transfer": "moving several registers (PUSH, POP, LDM, STM)",
    "multiply": "waiting for a product",
    "divide": "dividing",
    "fpu": "waiting for the FPU",
    "branch": "branches that were not foreseen",
    "instruction_cache": "instruction cache misses",
    "data_cache": "data cache misses",
    "store_to_load": "loading what was just stored",
    "store_buffer": "byte, halfword or unaligned stores filling the store buffer",
    "unaligned": "unaligned loads",
    "system": "barriers and special registers",
    "memory_access": "the second cycle of a load or store",
    "taken_branch": "refilling the pipeline after a branch",
    "fetch": "waiting for code to be fetched",
    "exception": "entering and leaving exceptions",
    "wait_states": "waiting for data from flash or slow memory",
}


def profile_text(profile: Profile, top: int) -> str:
    tables = (each.lines(top) for each in profile_tables(profile))
    return page(profile_summary(profile), *tables, [*trust_in_run(profile), *profile_notes(profile)])


def profile_json(profile: Profile) -> str:
    return as_json(PROFILE_FORMAT, profile_fields(profile))


def profile_fields(profile: Profile) -> dict[str, Any]:
    is_finite = profile.float_result is None or math.isfinite(profile.float_result)  # JSON has no NaN or infinity
    return asdict(profile) | ({} if is_finite else {"float_result": None})


def profile_csv(profile: Profile) -> str:
    return as_csv([each.name for each in fields(FunctionCost)], map(astuple, profile.functions))


def profile_tables(profile: Profile) -> list[Table]:
    def share(cycles: int) -> str:
        return f"{cycles / max(profile.cycles, 1):.1%}"

    functions = [
        (
            f"{each.self_cycles:,}",
            share(each.self_cycles),
            f"{each.cycles:,}",
            f"{each.calls:,}",
            *_per_call(each),
            each.name,
        )
        for each in profile.functions
    ]
    handlers = [
        (f"{each.cycles:,}", share(each.cycles), f"{each.calls:,}", *_per_call(each), each.exception, each.name)
        for each in profile.handlers
    ]
    tasks = [
        (f"{each.cycles:,}", share(each.cycles), _or_dash(each.peak_stack_bytes), each.name) for each in profile.tasks
    ]
    lines = [(f"{each.cycles:,}", share(each.cycles), place(each.file, each.line)) for each in profile.lines]
    stalls = [(f"{each.cycles:,}", share(each.cycles), STALLS[each.cause]) for each in profile.stalls]
    return [
        Table("Functions", ("self", "share", "total", "calls", *_PER_CALL, "function"), functions),
        Table("Handlers", ("cycles", "share", "calls", *_PER_CALL, "exception", "handler"), handlers, 2, is_whole=True),
        Table("Tasks", ("cycles", "share", "stack bytes", "task"), tasks),
        Table("Lines", ("cycles", "share", "line"), lines),
        Table("Stalls", ("cycles", "share", "stall"), stalls, is_whole=True),
    ]


def profile_summary(profile: Profile) -> list[str]:
    where = printable(" < ".join(profile.call_stack[:_CALLERS_SHOWN]))
    if profile.partial:
        ending = f"PARTIAL: stopped early ({profile.stop}); these figures cover only what ran"
    elif profile.model == TRACE:
        ending = "to the end of the trace"
    elif profile.stop == "exited":
        ending = f"exited with code {profile.result}"
    elif profile.reached == Reached.MAIN_LOOP:
        ending = f"in its main loop, it seems: no new code ran for long. Stopped in {where}; --for sets the time"
    elif profile.reached == Reached.SPAN:
        ending = f"reached --for in {where}"
    elif profile.stop == "until":
        ending = "reached --until"
    elif profile.float_result is None:
        ending = f"returned r0 = {profile.result} ({profile.result:#x})"
    else:
        ending = f"returned {profile.float_result:.9g}"
    asleep = f" and {profile.sleep_cycles:,} asleep" * bool(profile.sleep_cycles)
    has_load = profile.cpu_load is not None and (profile.handlers or profile.sleep_cycles)
    load = f", CPU load {100 * (profile.cpu_load or 0):.3g}%" * bool(has_load)
    stack = "" if profile.peak_stack_bytes is None else f", peak stack {profile.peak_stack_bytes:,} bytes"
    return [
        printable(f"{profile.program}: {profile.call} on {profile.board}, {profile.model} model"),
        f"{counted(profile.cycles, 'cycle')}{asleep}, {duration(profile.seconds)} at {profile.clock_mhz:g} MHz",
        f"{counted(profile.instructions, 'instruction')}, CPI {profile.cpi:.2f}{load}{stack}",
        ending,
    ]


def profile_notes(profile: Profile) -> list[str]:
    no_lines = ["No source lines: build with -g."] if profile.cycles and not profile.lines else []
    return [OBSERVED, *no_lines, *map(printable, profile.assumptions)]


def _per_call(cost: FunctionCost | HandlerCost) -> tuple[str, ...]:
    return tuple(map(_or_dash, (cost.min_cycles, cost.mean_cycles, cost.max_cycles)))


def _or_dash(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:,.0f}"
