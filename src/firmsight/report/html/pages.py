"""The page of each command."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from firmsight.analysis.profile.result import TRACE
from firmsight.analysis.stores.result import StoreEntry, Stores
from firmsight.report.estimates import estimates_tables, estimates_title, trust_in_estimates
from firmsight.report.html.code import code_by_function
from firmsight.report.html.flame import Box, boxes_of_calls, chart_of
from firmsight.report.html.page import Page, rendered
from firmsight.report.plain import Table, counted, place
from firmsight.report.profile import profile_notes, profile_summary, profile_tables
from firmsight.report.stores.findings import findings_of
from firmsight.report.stores.text import overview_of, trust_in_predictions
from firmsight.report.trust import trust_in_run

if TYPE_CHECKING:
    from firmsight.analysis.profile.listing import Listing
    from firmsight.analysis.profile.timing import Timing
    from firmsight.analysis.static.estimates import Estimates
    from firmsight.analysis.stores.measurement import Measurement

_CALLS = "A box is as wide as a function's cycles with its callees, and stands on its caller. Recursion is folded."
_EMULATED = "The figures come from an emulator and a model of the chip, for one run with one input."
_TRACED = "The cycles were measured by a probe, for one run."
_NOT_RUN = "Nothing was run. A model gives the cycles of one pass through each block, whatever its data."


def profile_html(timing: Timing) -> str:
    profile, listing = timing.profile, timing.listing
    guesses = [each for each in profile.assumptions if each.startswith("Peripherals")]
    page = Page(
        summary=profile_summary(profile),
        alerts=[profile.error, *profile.warnings],
        trust=[_TRACED if profile.model == TRACE else _EMULATED, *trust_in_run(profile), *guesses],
        assumptions=profile_notes(profile),
        flame=chart_of(boxes_of_calls(listing.calls), "cycles"),
        flame_caption=_CALLS,
        tables=profile_tables(profile),
        code=code_by_function(listing.instructions, (), {}),
    )
    return rendered(page)


def estimates_html(estimates: Estimates, listing: Listing) -> str:
    root, remarks = Box(), {}
    for block in estimates.blocks:
        root.add([block.function, f"{block.address:#x}"], block.cycles, block.function)
        remarks[block.function, block.address] = f"block of {block.cycles:.1f}"
        if block.context_cycles:
            remarks[block.function, block.address] += f", with {block.context_cycles:z.1f} here for what ran before it"
    for loop in estimates.loops:
        cost = f"{loop.cycles_per_iteration:.1f}{' + calls' * loop.has_calls}"
        remarks[loop.function, loop.address] += f"; loop of {cost}"
    loops = Counter(each.function for each in estimates.loops)
    functions = [
        (f"{box.size:,.1f}", f"{len(box.children):,}", f"{loops[name]:,}", name)
        for name, box in sorted(root.children.items(), key=lambda item: -item[1].size)
    ]
    evenly = "A block's cycles are spread evenly over its instructions. --explain shares them out."
    page = Page(
        summary=[estimates_title(estimates), counted(len(estimates.blocks), "block"), counted(loops.total(), "loop")],
        alerts=estimates.warnings,
        trust=[_NOT_RUN, *trust_in_estimates(estimates)],
        assumptions=[*estimates.assumptions, *([] if estimates.blocks[0].attributions else [evenly])],
        flame=chart_of(root, "cycles"),
        flame_caption="Each function's blocks, once each. It does not show where a run would spend its time.",
        tables=[Table("Functions", ("cycles", "blocks", "loops", "function"), functions), *estimates_tables(estimates)],
        code=code_by_function(listing.instructions, (), remarks),
    )
    return rendered(page)


def stores_html(result: Stores, measurement: Measurement | None) -> str:
    overview, findings = overview_of(result), findings_of(result, least_share=0)
    tables, trust = [_stores_by_function(result), *overview.tables], trust_in_predictions(result)
    if measurement and (timing := measurement.timing):
        cycles, *others = profile_tables(timing.profile)
        tables += [Table("Cycles", cycles.headings, cycles.rows), *others]
        built = [each for each in result.assumptions if each.startswith(("Built", "Peripherals"))]
        trust = [_EMULATED, *built, *trust_in_run(timing.profile), *trust]
        flame, caption = chart_of(boxes_of_calls(timing.listing.calls), "cycles"), _CALLS
        code = code_by_function(timing.listing.instructions, findings, _silent_instructions(measurement))
    else:
        unit = "stores expected to be silent" if result.model else "silent writes"
        flame, caption = chart_of(_boxes_of_stores(result.stores), unit), f"By function and line: {unit}."
        trust = trust or ["These are counts, for the inputs that the instrumented program was run with."]
        code = code_by_function((), findings, {}, result.stores)
    alerts = [result.error, *(each.message for each in result.failures), *result.warnings]
    return rendered(Page(overview.summary, alerts, trust, result.assumptions, flame, caption, tables, code))


def _stores_by_function(result: Stores) -> Table:
    is_predicted = result.regions is None and result.model
    fields = ("likely_silent",) if is_predicted else ("silent", "executions")
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for each in result.stores if result.lines is None else result.lines:
        totals[each.function].update({name: int(vars(each)[name] or 0) for name in fields}, stores=1)
    names = (*fields, "stores") if is_predicted else fields
    ordered = sorted(totals, key=lambda function: -totals[function][fields[0]])
    headings = ("flagged", "stores") if is_predicted else ("silent", "writes")
    rows = [(*(f"{totals[function][name]:,}" for name in names), function) for function in ordered]
    return Table("Functions", (*headings, "function"), rows)


def _boxes_of_stores(stores: Iterable[StoreEntry]) -> Box:
    root = Box()
    for each in stores:
        size = each.silent_share if each.silent is None else each.silent
        root.add([each.function, place(each.file, each.line).rpartition("/")[2]], size or 0, each.function)
    return root


def _silent_instructions(measurement: Measurement) -> dict[tuple[str, int], str]:
    executions = Counter[tuple[str, int]]()
    silent = Counter[tuple[str, int]]()
    for site in measurement.sites:
        executions[site.function, site.address] += site.writes.executions
        silent[site.function, site.address] += site.writes.silent
    return {site: f"silent {count:,} of {executions[site]:,}" for site, count in silent.items() if count}
