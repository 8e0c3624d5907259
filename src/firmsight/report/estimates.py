"""Estimates of blocks and loops as text, JSON and CSV."""

from dataclasses import fields

from firmsight.analysis.static.estimates import BlockEstimate, Estimates, LoopEstimate
from firmsight.report.json_format import as_json
from firmsight.report.plain import Table, as_csv, page, place, printable, table
from firmsight.report.trust import checked_note

_LONGEST_BAR = 16
_WITH_NO_RUN = (
    "With no run, a block is typically 17 to 20% off on the M7 and 1 to 4% on the M4, against simulated runs."
)


def estimates_text(estimates: Estimates, top: int) -> str:
    return page(
        [estimates_title(estimates)],
        *(each.lines(top) for each in estimates_tables(estimates)),
        *(_explanation(each) for each in estimates.blocks[: top or None] if each.attributions),
        [*trust_in_estimates(estimates), *map(printable, estimates.assumptions)],
    )


def estimates_json(estimates: Estimates) -> str:
    return as_json("firmsight.blocks/1", vars(estimates))  # asdict would take seconds to copy a large firmware's


def estimates_csv(estimates: Estimates) -> str:
    names = [each.name for each in fields(BlockEstimate) if each.name != "attributions"]
    rows = (vars(each) | {"address": f"{each.address:#010x}"} for each in estimates.blocks)
    return as_csv(names, ([row[name] for name in names] for row in rows))


def estimates_title(estimates: Estimates) -> str:
    return printable(f"{estimates.program} on {estimates.board}, {estimates.model} model, not run")


def trust_in_estimates(estimates: Estimates) -> list[str]:
    by_hand = "That check is of the pipeline model. For hand-written assembly, use --model pipeline."
    is_shipped = estimates.model in ("learned", "catreen")
    return [checked_note(estimates.board, estimates.checked_against), *[by_hand] * is_shipped, _WITH_NO_RUN]


def estimates_tables(estimates: Estimates) -> list[Table]:
    def where(each: BlockEstimate | LoopEstimate) -> tuple[str, str, str]:
        return f"{each.address:#010x}", each.function, place(each.file, each.line)

    def spread(each: BlockEstimate | LoopEstimate) -> str:
        return f"{each.min_cycles:.1f}-{each.max_cycles:.1f}"

    def interval(each: BlockEstimate) -> list[str]:
        return [] if each.low_cycles is None else [f"{each.low_cycles:g} to {each.high_cycles:g}"]

    blocks = [
        (f"{each.cycles:.1f}", spread(each), *interval(each), str(each.instructions), *where(each))
        for each in estimates.blocks
    ]
    figures = ("cycles", "over contexts", *["90% interval"] * len(interval(estimates.blocks[0])), "instructions")
    loops = [
        (f"{each.cycles_per_iteration:.1f}{' + calls' * each.has_calls}", spread(each), str(each.depth), *where(each))
        for each in estimates.loops
    ]
    return [
        Table("Loops", ("cycles/iteration", "over paths", "depth", "loop", "function", "line"), loops, names=3),
        Table("Blocks", (*figures, "block", "function", "line"), blocks, names=3),
    ]


def _explanation(block: BlockEstimate) -> list[str]:
    shares = [(block.context_cycles or 0, "", "(what ran before it)")]
    shares += [(each.cycles, f"{each.address:#010x}", each.text) for each in block.attributions or ()]
    rows = [(f"{cycles:z.1f}", "#" * min(round(2 * cycles), _LONGEST_BAR), *rest) for cycles, *rest in shares]
    title = f"{block.function} {place(block.file, block.line)}".rstrip()
    return [printable(f"{title}: {block.cycles:.1f} cycles"), *table(("cycles", "", "address", "instruction"), rows, 3)]
