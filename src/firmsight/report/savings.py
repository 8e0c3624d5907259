"""The savings of store-verify, as text."""

from firmsight.analysis.stores.savings import CLANG, Build, Savings
from firmsight.report.plain import page, printable, table

_HEADINGS = ("guards", "reads", "writes", "bytes written", "energy", "", "cycles", "", "code bytes", "wear", "build")


def savings_text(result: Savings) -> str:
    original = result.builds[0]
    rows = [
        (
            *(f"{count:,}" for count in (each.guards, each.reads, each.writes, each.bytes_written)),
            *(f"{each.energy:,.0f}", _change(each.energy, original.energy) * (each is not original)),
            *(f"{each.cycles:,}", _change(each.cycles, original.cycles) * (each is not original)),
            *(f"{each.code_bytes:,}", _wear(each), each.policy + " (other result)" * (not each.same_result)),
        )
        for each in result.builds
    ]
    title = [
        f"{result.program}: {result.call} on {result.board}",
        f"accesses to {', '.join(result.nvm) or 'all memory'}, where a write costs {result.write_cost:g} reads",
    ]
    key = [
        f"'none' is {result.compiler}'s build, and '{CLANG}' is what the guarding compiler makes with no guard.",
        "Energy is the memory's alone, in reads. Wear is the writes to the most-written word.",
    ]
    return page(
        map(printable, title), table(_HEADINGS, rows, 2), _verdict(result), map(printable, [*key, *result.assumptions])
    )


def _verdict(result: Savings) -> list[str]:
    builds = {each.policy: each for each in result.builds}
    original, best = result.builds[0], builds[result.best]
    if not all(each.same_result for each in result.builds):
        return ["There is no verdict, since the builds do not all give the same result."]
    if best is original:
        return ["Guarding does not pay here: no policy takes 1% off the memory's energy in the better unguarded build."]
    losing = [each.policy for each in result.builds if each.guards and each.energy >= original.energy]
    return [
        f"Best is --verify {best.policy}: memory energy {_change(best.energy, original.energy)}, "
        f"cycles {_change(best.cycles, original.cycles)} ({_change(best.cycles, builds[CLANG].cycles)} against "
        f"'{CLANG}'), code {best.code_bytes - original.code_bytes:+,} bytes.",
        *(["firmsight stores --measure --format json makes its profile."] if best.policy == "profile" else []),
        *([f"Guarding does not pay under: {', '.join(losing)}."] if losing else []),
    ]


def _change(value: float, original: float) -> str:
    return f"{value / original - 1:+.0%}" if original else ""


def _wear(build: Build) -> str:
    if build.most_written_address is None:
        return "0"
    return f"{build.most_writes:,} at {build.most_written_symbol or f'{build.most_written_address:#010x}'}"
