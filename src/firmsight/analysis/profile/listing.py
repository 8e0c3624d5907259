"""A program's code with what each instruction cost, for the reports that show more than the JSON holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from firmsight.firmware.debug.lines import SourceLine, source_lines
from firmsight.firmware.instructions.control_flow import control_flow_graph
from firmsight.firmware.instructions.instruction import Block, Instruction
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import address_of, image_of, origin_in
from firmsight.run.profiler.call_stack import UNNAMED, CallStack
from firmsight.run.profiler.call_tree import CallNode


@dataclass(frozen=True)
class ListedInstruction:
    origin: int
    text: str
    function: str
    entry: int | None  # the function's origin
    source: SourceLine | None
    cycles: float
    runs: int | None  # None if the program was not run
    stalls: Mapping[str, int]  # cycles by cause

    @property
    def address(self) -> int:
        """That it was linked for."""
        return address_of(self.origin)


@dataclass(frozen=True)
class Listing:
    instructions: Sequence[ListedInstruction] = ()  # by origin
    calls: Sequence[CallNode] = ()


def listing_of_run(
    firmware: Firmware, calls: CallStack, spent: Mapping[int, float], stalls: Mapping[int, Mapping[str, int]]
) -> Listing:
    """The whole of each function that ran."""
    executed = calls.block_runs()
    runs: Counter[int] = Counter()
    for block, count in executed.items():
        runs.update(dict.fromkeys(block.origins, count))
    functions = {firmware.symbols.function_at(block.origin) for block in executed}
    whole: list[Block] = []
    for function in functions:
        if function:
            whole += control_flow_graph(firmware, function).blocks.values()
    # A copy's branches lead to where it ran, so the text of the original is preferred.
    moved = [block for block in executed if address_of(block.shift)]
    in_place = [block for block in executed if not address_of(block.shift)]
    return Listing(listed(firmware, [*moved, *whole, *in_place], spent, runs, stalls), calls.nodes())


def listed(
    firmware: Firmware,
    blocks: Iterable[Block],
    cycles: Mapping[int, float],
    runs: Mapping[int, int] | None,
    stalls: Mapping[int, Mapping[str, int]],
) -> list[ListedInstruction]:
    code: dict[int, Instruction] = {}
    for block in blocks:
        code.update(zip(block.origins, block.instructions, strict=True))
    # A handler is charged for its entry even if the run ends before its first instruction.
    texts = dict.fromkeys(cycles, "")
    for origin, instruction in code.items():
        texts[origin] = _text(firmware, origin, instruction)
    sources = source_lines(firmware, texts)
    owners = {origin: firmware.symbols.function_at(origin) for origin in texts}
    labels = {each: each.label if each else UNNAMED for each in set(owners.values())}
    return [
        ListedInstruction(
            origin=origin,
            text=texts[origin],
            function=labels[owner],
            entry=owner.origin if owner else None,
            source=sources.get(origin),
            cycles=cycles.get(origin, 0),
            runs=None if runs is None else runs.get(origin, 0),
            stalls=stalls.get(origin, {}),
        )
        for origin, owner in sorted(owners.items())
    ]


def _text(firmware: Firmware, origin: int, instruction: Instruction) -> str:
    """With the name of any function that it goes to."""
    if instruction.target is None:
        return instruction.text
    for image in (image_of(origin), firmware.file_of(origin).image):  # an overlay also calls the rest of its file
        callee = firmware.symbols.function_at(origin_in(image, instruction.target))
        if callee and callee.address == instruction.target:
            return f"{instruction.text} <{callee.label}>"
    return instruction.text
