"""Writes the linker script of a build from source: which memory each section goes to, and what must stay."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from firmsight.boards.board import Board, Memory
from firmsight.errors import FirmsightError
from firmsight.firmware.sections import NO_INIT
from firmsight.toolchain.object_files import InputSection

_STANDARD = re.compile(r"\.(text|rodata|data|bss)(?:\.(.*))?")
_OF_THE_TOOLCHAIN = re.compile(r"COMMON|\.(ARM\..*|eh_frame|gcc_except_table.*|(pre)?init_array.*|fini_array.*|got.*)")
_CODE_OF_THE_TOOLCHAIN = re.compile(r"\.(init|fini|text\.(startup|exit|hot|unlikely|split)(\..*)?)")
_NAMELESS_SYMBOLS = {"", "$d", "$t"}  # a section's own, and Arm's mapping symbols
_STANDARD_KINDS = ("text", "rodata", "data", "bss")
# The machine calls these two of newlib's, so nothing in the program refers to them.
_CONSOLE = "KEEP(*(.text.initialise_monitor_handles .text.fflush))"


@dataclass(frozen=True)
class _Convention:
    """Names that vendors' linker scripts give to one kind of section, and the memories that they mean."""

    names: str  # a pattern for the start of a name, which is in lower case with "_" between its words
    memories: tuple[str, ...] = ()  # patterns for a memory's name, the best first; failing those, the data memory
    is_exact: bool = True  # whether it names the first of them, so that any other is a substitute
    is_code: bool | None = None  # None if it holds for both code and data


_FAST = r"fast(_?(code|text|data|bss|run|ram|mem))?"
_CONVENTIONS = (
    _Convention(r"itcm\w*|tcm_?(code|text)|codequickaccess|ramfunc_sram_itc\w*", ("itcm",)),
    _Convention(r"dtcm\w*|tcm_?(data|bss)|dataquickaccess", ("dtcm", "ccm")),
    _Convention(r"ccm\w*", ("ccm", "dtcm")),
    _Convention(_FAST, ("itcm",), is_exact=False, is_code=True),
    _Convention(_FAST, ("dtcm", "ccm"), is_exact=False, is_code=False),
    _Convention(r"(bkp|backup)_?s?ram\w*", ("backup|bkp",)),
    # The STM32H7's three power domains.
    _Convention(r"axi_?s?ram|s?ram_?d1|d1_?s?ram", ("axi",)),
    _Convention(r"s?ram_?d2|d2_?s?ram|sram[123]", ("sram1",), is_exact=False),
    _Convention(r"s?ram_?d3|d3_?s?ram|sram4", ("sram4",)),
    _Convention(r"[si]?ram_?(func(tion)?s?|code|text)|time_critical|[si]?ram\d?"),
    _Convention(r"(code|text|func(tion)?s?|run|exec)_?(in_?|from_?)?s?ram|not_in_flash", is_code=True),
    _Convention(r"high_?code|cy_ramfunc|textrw$|relocate$", is_code=True),
)


@dataclass(frozen=True)
class _Placement:
    section: str
    memory: Memory
    is_substitute: bool = False  # for a memory that the board lacks


def linker_script(
    board: Board,
    sections: Sequence[InputSection],
    kept: Collection[InputSection] | None,
    roots: Iterable[str],
    bounded: Iterable[str],
    data_offset: int = 0,
) -> str:
    """With `kept` as None, nothing of the user's is collected as garbage. `roots` are symbols that count as used.

    Each of `bounded` gets the symbols for its start and size, which only GNU ld defines by itself.
    The first `data_offset` bytes of the data memory are left free.
    """
    placed = {each.section: each.memory for each in _placements(sections, board)}
    regions = _region_names(board, placed.values())
    kept_names = {section.name for section in (sections if kept is None else kept)}
    # A linker puts a section that the script does not name after a like one, which might be in another memory.
    others: dict[str, Memory] = {}
    if placed or kept is not None:
        others = _own_sections([section for section in sections if section.name not in placed], board)
    fields = {
        "memories": "\n".join(_region(name, memory, board, data_offset) for memory, name in regions.items()),
        "roots": "\n".join(f'EXTERN("{name}")' for name in sorted(roots)),
        "placed": _output_sections(placed, regions, kept_names),
        "others": _output_sections(others, regions, kept_names),
    }
    for kind in _STANDARD_KINDS:
        if kept is None:
            fields[f"kept_{kind}"] = f"KEEP(*-user.o(.{kind} .{kind}.*))"
        else:
            fields[f"kept_{kind}"] = _keep_by_name(kind, kept_names)
    if kept is not None:
        fields["kept_text"] += f" {_CONSOLE}"
    template = Template(Path(__file__).with_name("image.ld").read_text(encoding="utf-8"))
    script = template.substitute(fields)
    if board.code_memory == board.data_memory:
        script = script.replace("> DATA", "> CODE")
    for name in bounded:
        script += f'\n".startof.{name}" = ADDR({name}); ".sizeof.{name}" = SIZEOF({name});'
    return script


def describe_placements(sections: Sequence[InputSection], board: Board) -> list[str]:
    """A sentence for each memory that a section asks for, and one for the named code that asks for none."""
    placed = _placements(sections, board)
    groups: dict[tuple[str, bool], list[str]] = {}
    for each in placed:
        groups.setdefault((each.memory.name, each.is_substitute), []).append(each.section)
    sentences = []
    for (memory, is_substitute), names in groups.items():
        where = f"Placed in {memory}"
        if is_substitute:
            where += f", since {board.name} has no memory of that name"
        sentences.append(f"{where}: {', '.join(names)}.")
    named_code = {section.name for section in sections if _is_named_code(section)}
    unplaced = sorted(named_code - {each.section for each in placed})
    if unplaced:
        sentences.append(
            f"Left in {board.code_memory.name}, since the name means no other memory: {', '.join(unplaced)}. "
            "Code for RAM goes in .RamFunc."
        )
    return sentences


def _is_named_code(section: InputSection) -> bool:
    """Whether it holds code under a name that the compiler did not choose."""
    return section.is_code and bool(_request_in(section)) and not _CODE_OF_THE_TOOLCHAIN.fullmatch(section.name)


def _placements(sections: Sequence[InputSection], board: Board) -> list[_Placement]:
    """Where each section goes whose name asks for a memory."""
    code = {section.name for section in sections if section.is_code}
    found: dict[str, _Placement] = {}
    for section in sections:
        if placement := _placement(section, section.name in code, board):
            found[section.name] = placement
    return list(found.values())


def _placement(section: InputSection, is_code: bool, board: Board) -> _Placement | None:
    """`is_code` tells whether any section of that name holds code."""
    request = _request_in(section)
    if memory := _memory_called(request, board):
        return _exact_placement(section.name, memory, is_code, board)
    for convention in _CONVENTIONS:
        if convention.is_code in (None, is_code) and re.match(f"({convention.names})(_|$)", request):
            return _placement_by_convention(section.name, convention, is_code, board)
    # The start-up code copies all of .data to RAM, which is an old way to run a function from there.
    is_copied_code = is_code and section.name.startswith(".data.")
    is_writable_code = section.is_code and section.is_writable and not _STANDARD.fullmatch(section.name)
    is_uninitialised = request and not is_code and NO_INIT.fullmatch(section.name)
    if is_copied_code or is_writable_code or is_uninitialised:
        return _Placement(section.name, _ordinary_ram(section.name, is_code, board))
    return None


def _request_in(section: InputSection) -> str:
    """The part of its name that may ask for a memory."""
    standard = _STANDARD.fullmatch(section.name)
    if standard is None:
        return _normalised(section.name)
    suffix = standard[2] or ""
    # -ffunction-sections puts a function called fast in .text.fast, and its strings in .rodata.fast.str1.4.
    if suffix in section.symbols or ".str1." in suffix or section.symbols <= _NAMELESS_SYMBOLS:
        return ""
    return _normalised(suffix)


def _normalised(name: str) -> str:
    return "_".join(re.findall(r"[a-z\d]+", name.lower()))


def _rams(board: Board) -> list[Memory]:
    return [memory for memory in board.memories if memory.writable and not memory.alias_of]


def _memory_called(request: str, board: Board) -> Memory | None:
    """As .sram4 and .sram4_data name sram4. The data memory is left to the conventions, which may know better."""
    named = [memory for memory in _rams(board) if f"{request}_".startswith(f"{_normalised(memory.name)}_")]
    if not named:
        return None
    best = max(named, key=lambda memory: len(memory.name))
    name = _normalised(best.name)
    if name in ("ram", "sram") and request != name:
        return None
    return best


def _placement_by_convention(section: str, convention: _Convention, is_code: bool, board: Board) -> _Placement:
    for rank, pattern in enumerate(convention.memories):
        for memory in _rams(board):
            if not re.search(pattern, memory.name, re.IGNORECASE):
                continue
            if rank == 0 and convention.is_exact:
                return _exact_placement(section, memory, is_code, board)
            if memory.executable or not is_code:
                return _Placement(section, memory, is_substitute=convention.is_exact)
    is_substitute = convention.is_exact and bool(convention.memories)
    return _Placement(section, _ordinary_ram(section, is_code, board), is_substitute)


def _exact_placement(section: str, memory: Memory, is_code: bool, board: Board) -> _Placement:
    """To move the code elsewhere would hide a fault that the chip will have."""
    if is_code and not memory.executable:
        raise FirmsightError(
            f"{section} holds code, and {board.name} cannot run code from {memory.name}. Put the function in .RamFunc."
        )
    return _Placement(section, memory)


def _ordinary_ram(section: str, is_code: bool, board: Board) -> Memory:
    for memory in (board.data_memory, *_rams(board)):
        if memory.executable or not is_code:
            return memory
    raise FirmsightError(f"{section} holds code for RAM, and {board.name} has no RAM that can run code.")


def _own_sections(sections: Sequence[InputSection], board: Board) -> dict[str, Memory]:
    """Those with a name of the user's own, which asks for no memory."""
    memories: dict[str, Memory] = {}
    for section in sections:
        if _STANDARD.fullmatch(section.name) or _OF_THE_TOOLCHAIN.fullmatch(section.name):
            continue
        if section.is_writable:
            memories[section.name] = board.data_memory
        else:
            memories.setdefault(section.name, board.code_memory)
    return memories


def _region_names(board: Board, others: Iterable[Memory]) -> dict[Memory, str]:
    names = {board.code_memory: "CODE"}
    names.setdefault(board.data_memory, "DATA")
    for memory in others:
        names.setdefault(memory, f"memory_{_normalised(memory.name)}")
    return names


def _region(name: str, memory: Memory, board: Board, data_offset: int) -> str:
    """A line of the MEMORY command."""
    if memory == board.code_memory:
        name += " (rx)"
    elif memory == board.data_memory:
        name += " (rw)"
    offset = 0
    if memory == board.data_memory:
        offset = min(data_offset, memory.size)
    return f"  {name} : ORIGIN = {memory.start + offset}, LENGTH = {memory.size - offset}"


def _output_sections(memories: Mapping[str, Memory], regions: Mapping[Memory, str], kept: Collection[str]) -> str:
    lines = []
    for name, memory in memories.items():
        inputs = f'*("{name}")'
        if name in kept:
            inputs = f"KEEP({inputs})"
        kind = "(NOLOAD) " if NO_INIT.fullmatch(name) else ""
        lines.append(f'  "{name}" {kind}: {{ {inputs} }} > {regions[memory]}')
    return "\n".join(lines)


def _keep_by_name(kind: str, kept: Iterable[str]) -> str:
    names = [name for name in sorted(kept) if name == f".{kind}" or name.startswith(f".{kind}.")]
    return " ".join(f'KEEP(*("{name}"))' for name in names)
