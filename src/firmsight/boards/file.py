"""A board as a TOML file, which docs/boards.md describes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from firmsight.boards.board import (
    MOST_CACHE_LINES,
    MOST_MEMORIES,
    MOST_MPU_REGIONS,
    MOST_WAIT_STATES,
    PAGE,
    REPLACEMENTS,
    Board,
    Cache,
    ConfigurationArea,
    Flash,
    Memory,
)
from firmsight.boards.cores import CORES, NO_FPU, Architecture, Core
from firmsight.boards.overrides import OVERRIDE_KEYS, overrides_in
from firmsight.toml_table import Table, read_toml

FORMAT = "firmsight.board/1"
LINE_SIZES = (4, 8, 16, 32)
CLOCK_RANGE = (0.001, 100_000)

_RESERVED = (range(0x3FFF_F000, 0x4000_0000), range(0xE000_0000, 0xE010_0000))  # where a call returns to; the core's
_KEYS = (
    *("format", "core", "fpu", "clock_mhz", "multiply_cycles", "checked_against", "assumptions", "learned_model"),
    *("any_address", "code_memory", "data_memory", "memory", "configuration", "flash", "cache"),
    *("bit_band", "priority_bits", "systick_divider", "mpu_regions", *OVERRIDE_KEYS),
)
_MEMORY_KEYS = [field.name for field in fields(Memory) if field.name != "name"]
_COST_KEYS = ("wait_states", "miss_cycles")
_LARGEST_MEMORY = 1 << 28
_LARGEST_CONFIGURATION = 1 << 14
_USUAL_MPU_REGIONS = {"cortex-m0": 0, "cortex-m7": 16}  # other cores have 8


def read_board(path: Path, name: str) -> Board:
    top = read_toml(path, FORMAT, _KEYS)
    core = CORES[top.choice("core", list(CORES))]
    if len(core.fpus) == 1 and str(top.values.get("fpu", NO_FPU)).lower() != NO_FPU:
        raise top.error("fpu", f"does not apply to a {core.name}, which has none.")
    memories = _memories(top, core)
    flash = _flash(top, core)
    board = Board(
        name=name,
        core=core,
        fpu=top.choice("fpu", core.fpus, NO_FPU),
        clock_mhz=top.number("clock_mhz", *CLOCK_RANGE),
        any_address=top.flag("any_address", False),
        memories=memories,
        code_memory_name=top.choice("code_memory", [each.name for each in memories]),
        data_memory_name=top.choice("data_memory", [each.name for each in memories if each.writable]),
        flash=flash,
        instruction_cache=_cache(top, "instruction", core),
        data_cache=_cache(top, "data", core),
        multiply_cycles=top.choice("multiply_cycles", (1, 32) if core.architecture is Architecture.V6_M else (1,), 1),
        checked_against=top.text("checked_against"),
        assumptions=top.texts("assumptions"),
        learned_model=path.parent if top.flag("learned_model", False) else None,
        bit_band=top.flag("bit_band", False),
        priority_bits=top.integer("priority_bits", 2, 8, 0),
        systick_divider=top.integer("systick_divider", 1, 1_000_000, 0),
        mpu_regions=_mpu_regions(top, core),
        configuration=_configuration(top, memories),
        overrides=overrides_in(top, path.parent),
    )
    _check_caches(top, board)
    if not board.code_memory.executable:
        raise top.error("code_memory", f"is {board.code_memory_name}, from which no code can run. Choose another.")
    return board


def _memories(top: Table, core: Core) -> tuple[Memory, ...]:
    section = top.table("memory", None)
    entries = {name: section.table(name, _MEMORY_KEYS) for name in section.values}
    originals = {name: _memory(name, entry, core) for name, entry in entries.items() if "alias_of" not in entry.values}
    memories = [originals.get(name) or _alias(name, entry, originals) for name, entry in entries.items()]
    if len(memories) > MOST_MEMORIES or not any(each.writable for each in memories):
        raise top.error("memory", f"must list from 1 to {MOST_MEMORIES} memories, and a writable one among them.")
    _check_places(section, memories)
    return tuple(memories)


def _configuration(top: Table, memories: tuple[Memory, ...]) -> tuple[ConfigurationArea, ...]:
    section = top.table("configuration", None)
    if len(section.values) > MOST_MEMORIES:
        raise top.error("configuration", f"may list at most {MOST_MEMORIES} areas.")
    areas = []
    for name in section.values:
        entry = section.table(name, ("start", "size", "erased", "stored_at"))
        size = entry.integer("size", 4, _LARGEST_CONFIGURATION)
        start = entry.integer("start", 0, (1 << 32) - size)
        if start % 4 or size % 4:
            raise section.error(name, "must start and end at whole words.")
        stored_at = entry.integer("stored_at", 0, (1 << 32) - size) if "stored_at" in entry.values else None
        areas.append(ConfigurationArea(name, start, size, entry.flag("erased", False), stored_at))
        for memory in memories:
            if start < memory.end and memory.start < start + size:
                raise section.error(name, f"overlaps {memory.name}.")
    _check_places(section, areas)
    return tuple(areas)


def _check_places(section: Table, places: Sequence[Memory | ConfigurationArea]) -> None:
    for place in places:
        for taken in _RESERVED:
            if place.start < taken.stop and taken.start < place.end:
                raise section.error(place.name, f"overlaps {taken.start:#x}-{taken.stop:#x}, which is reserved.")
    for lower, upper in pairwise(sorted(places, key=lambda each: each.start)):
        if upper.start < lower.end:
            raise section.error(upper.name, f"overlaps {lower.name}.")


def _memory(name: str, entry: Table, core: Core) -> Memory:
    for key in _COST_KEYS:
        if key in entry.values and key != _cost_key(core):
            raise entry.error(key, f"does not apply to a {core.name}. Give {_cost_key(core)}.")
    start = entry.integer("start", 0, 0xFFFF_FFFF)
    return Memory(
        name=name,
        start=start,
        size=entry.integer("size", 1, min((1 << 32) - start, _LARGEST_MEMORY)),
        writable=entry.flag("writable", True),
        wait_states=entry.integer("wait_states", 0, MOST_WAIT_STATES, 0),
        miss_cycles=entry.integer("miss_cycles", 0, 1000, 0),
        executable=entry.flag("executable", True),
    )


def _alias(name: str, entry: Table, originals: dict[str, Memory]) -> Memory:
    original = originals[entry.choice("alias_of", list(originals))]
    for key in ("writable", *_COST_KEYS):
        if key in entry.values:
            raise entry.error(key, f"does not apply to an alias, which has that of {original.name}.")
    size = entry.integer("size", 1, original.size, original.size)
    start = entry.integer("start", 0, (1 << 32) - size)
    if start % PAGE or size % PAGE or original.start % PAGE:
        raise entry.error("alias_of", f"needs its start and size, and the start of {original.name}, in whole KB.")
    executable = entry.flag("executable", True)
    return Memory(name, start, size, original.writable, executable=executable, alias_of=original.name)


def _cost_key(core: Core) -> str:
    return "miss_cycles" if core.has_own_caches else "wait_states"


def _mpu_regions(top: Table, core: Core) -> int:
    usual = _USUAL_MPU_REGIONS.get(core.name, 8)
    return top.integer("mpu_regions", 0, MOST_MPU_REGIONS, usual)


def _flash(top: Table, core: Core) -> Flash | None:
    if "flash" not in top.values:
        return None
    if core.has_own_caches:
        raise top.error("flash", f"does not apply to a {core.name}. Give the memory's miss_cycles.")
    section = top.table("flash", [field.name for field in fields(Flash)])
    flags = section.flag("prefetch", False), section.flag("shared_bus", False)
    return Flash(section.choice("line_bytes", LINE_SIZES, 4), *flags, section.integer("restart_cycles", 0, 100, 0))


def _cache(top: Table, name: str, core: Core) -> Cache | None:
    section = top.table("cache", ("instruction", "data"))
    if name not in section.values:
        return None
    entry = section.table(name, ("size", "ways") if core.has_own_caches else [field.name for field in fields(Cache)])
    line_bytes = Cache.line_bytes if core.has_own_caches else entry.choice("line_bytes", LINE_SIZES)
    cache = Cache(
        size=entry.integer("size", line_bytes, line_bytes * MOST_CACHE_LINES),
        ways=entry.choice("ways", (1, 2, 4, 8, 16, 32, 64)),
        line_bytes=line_bytes,
        lookup_cycles=entry.integer("lookup_cycles", 0, 100, 0),
        replacement=entry.choice("replacement", REPLACEMENTS, "random"),
    )
    if cache.size.bit_count() != 1 or cache.size < cache.ways * line_bytes:
        raise entry.error("size", f"must be a power of two in bytes, and hold a line for each way, not {cache.size}.")
    return cache


def _check_caches(top: Table, board: Board) -> None:
    if any(each.miss_cycles for each in board.memories) and not (board.instruction_cache and board.data_cache):
        raise top.error("cache", "must have both instruction and data, since a memory has miss_cycles.")
    if not board.core.has_own_caches and not board.flash and (board.instruction_cache or board.data_cache):
        raise top.error("cache", "stands before the flash, so it needs a [flash] table.")
    if board.flash and board.flash.shared_bus and board.data_cache:
        raise top.error("cache.data", "does not apply with flash.shared_bus: the instruction cache holds both.")


def board_toml(board: Board) -> str:
    top = {
        "format": FORMAT,
        "core": board.core.name,
        "fpu": board.fpu,
        "clock_mhz": board.clock_mhz,
        "multiply_cycles": board.multiply_cycles,
        "checked_against": board.checked_against,
        "assumptions": board.assumptions,
        "learned_model": board.learned_model is not None,
        "any_address": board.any_address,
        "mpu_regions": board.mpu_regions,
        "code_memory": board.code_memory_name,
        "data_memory": board.data_memory_name,
    }
    svd = board.overrides.svd and str(board.overrides.svd.absolute())
    options = {"bit_band": board.bit_band, "priority_bits": board.priority_bits, "svd": svd}
    top |= {key: value for key, value in (*options.items(), ("systick_divider", board.systick_divider)) if value}
    tables = {f"memory.{_spelled(each.name)}": _memory_entries(each, board.core) for each in board.memories}
    for area in board.configuration:
        given = {key: value for key, value in asdict(area).items() if key != "name" and value is not None}
        tables[f"configuration.{_spelled(area.name)}"] = given
    tables |= {"flash": asdict(board.flash)} if board.flash else {}
    for name, cache in (("instruction", board.instruction_cache), ("data", board.data_cache)):
        if cache:
            settings = {"size": cache.size, "ways": cache.ways} if board.core.has_own_caches else asdict(cache)
            tables[f"cache.{name}"] = settings
    for name in ("registers", "stubs", "interrupts"):
        if entries := getattr(board.overrides, name):
            tables[name] = {_spelled(key): value for key, value in entries}
    return "\n".join([_entries(top), *(f"[{name}]\n{_entries(values)}" for name, values in tables.items())])


def _memory_entries(memory: Memory, core: Core) -> dict[str, Any]:
    keys = ["start", "size"]
    if memory.alias_of:
        keys.append("alias_of")
    else:
        keys += ["writable", _cost_key(core)]
    if not memory.executable:
        keys.append("executable")
    return {key: getattr(memory, key) for key in keys}


def _entries(values: dict[str, Any]) -> str:
    def spelled(key: str, value: Any) -> str:
        return (
            f"{value:#010x}"
            if key in ("start", "stored_at") or (key == "size" and value > 1 << 16)
            else json.dumps(value, ensure_ascii=False)
        )

    return "".join(f"{key} = {spelled(key, value)}\n" for key, value in values.items())


def _spelled(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)
