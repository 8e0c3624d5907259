"""The savings of store-verify, as text."""

from firmsight.analysis.stores.savings import CLANG, Build, Savings
from firmsight.report.formatting import join_paragraphs, printable, table
from firmsight.stores.verify.policies import Policy

_HEADINGS = (
    "guards",
    "reads",
    "writes",
    "bytes written",
    "energy",
    "",  # its change
    "cycles",
    "",
    "net energy",
    "",
    "code bytes",
    "wear",
    "build",
)
_DOES_NOT_PAY = "Guarding does not pay here: net of its cycles, no policy takes 1% off the better unguarded build."


def savings_text(result: Savings) -> str:
    original = result.builds[0]
    rows = [_row(build, original) for build in result.builds]
    memory = ", ".join(result.nvm) or "all memory"
    title = [
        f"{result.program}: {result.call} on {result.board}",
        f"accesses to {memory}, where a write costs {result.write_cost:g} reads",
        f"a cycle costs {result.cycle_cost:g} reads: {result.cycle_cost_source}",
    ]
    key = [
        f"'none' is {result.compiler}'s build, and '{CLANG}' is what the guarding compiler makes with no guard.",
        "Energy is the memory's alone, in reads. Net energy adds the cycles beyond those of 'none', and decides.",
        "--cycle-cost gives your chip's cost of a cycle. Wear is the writes to the most-written word.",
    ]
    notes = [*key, *result.assumptions]
    return join_paragraphs(
        map(printable, title), table(_HEADINGS, rows, names=2), _verdict(result), map(printable, notes)
    )


def _row(build: Build, original: Build) -> list[str]:
    def with_change(value: float, before: float) -> tuple[str, str]:
        if build is original:
            return f"{value:,.0f}", ""
        return f"{value:,.0f}", _change(value, before)

    name = build.policy
    if not build.same_result:
        name += " (other result)"
    return [
        f"{build.guards:,}",
        f"{build.reads:,}",
        f"{build.writes:,}",
        f"{build.bytes_written:,}",
        *with_change(build.energy, original.energy),
        *with_change(build.cycles, original.cycles),
        *with_change(build.net_energy, original.net_energy),
        f"{build.code_bytes:,}",
        _wear(build),
        name,
    ]


def _verdict(result: Savings) -> list[str]:
    builds = {build.policy: build for build in result.builds}
    original = result.builds[0]
    best = builds[result.best]
    if not all(build.same_result for build in result.builds):
        return ["There is no verdict, since the builds do not all give the same result."]
    if best is original:
        lines = [_DOES_NOT_PAY]
        cost = _break_even_cycle_cost(result)
        if 0 < cost < result.cycle_cost:
            lines.append(f"Guards would break even if a cycle cost {cost:.2g} reads.")
        return lines
    lines = [f"Best is --verify {best.policy}: {_changes(best, original, builds[CLANG])}."]
    if best.policy == Policy.PROFILE:
        lines.append("firmsight stores --measure --format json makes its profile.")
    losing = [build.policy for build in result.builds if build.guards and build.net_energy >= original.net_energy]
    if losing:
        lines.append(f"Guarding does not pay under: {', '.join(losing)}.")
    return lines


def _changes(best: Build, original: Build, by_clang: Build) -> str:
    against_clang = _change(best.cycles, by_clang.cycles)
    changes = [
        f"net energy {_change(best.net_energy, original.net_energy)}",
        f"memory energy {_change(best.energy, original.energy)}",
        f"cycles {_change(best.cycles, original.cycles)} ({against_clang} against '{CLANG}')",
        f"code {best.code_bytes - original.code_bytes:+,} bytes",
    ]
    return ", ".join(changes)


def _break_even_cycle_cost(result: Savings) -> float:
    """That below which the verdict would turn, or 0 if there is none."""
    unguarded = [build for build in result.builds if not build.guards]
    energy = min(build.energy for build in unguarded)
    cycles = min(build.cycles for build in unguarded)
    cost = 0.0
    for build in result.builds:
        saved_energy = energy - build.energy
        added_cycles = build.cycles - cycles
        if build.guards and saved_energy > 0 and added_cycles > 0:
            cost = max(cost, saved_energy / added_cycles)
    return cost


def _change(value: float, original: float) -> str:
    if not original:
        return ""
    return f"{value / original - 1:+.0%}"


def _wear(build: Build) -> str:
    if build.most_written_address is None:
        return "0"
    where = build.most_written_symbol or f"{build.most_written_address:#010x}"
    return f"{build.most_writes:,} at {where}"
