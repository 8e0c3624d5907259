"""What addresses add to a run of `learned`."""

import random
import shutil
from dataclasses import replace

import pytest
from conftest import DATA, function, need

from firmsight.boards.catalogue import load_board
from firmsight.timing.learned.card import read_card, write_card
from firmsight.timing.learned.hazards import KINDS
from firmsight.timing.selection import sequence_timer

BASES = {"r0": 0, "r1": 4}
BUFFER = "\n.data\n.balign 4\nbuffer: .space 64\n"
SIZES = {"": 4, "h": 2, "b": 1}


def loop(body, turns):
    return f"ldr r0, =buffer; adds r1, r0, #4; ldr r3, ={turns}; 1: {body}; subs r3, #1; bne 1b; movs r0, #0; bx lr"


def hazards_by_brute_force(accesses):
    """None is an instruction that touches no memory."""
    for place, access in enumerate(accesses):
        if not access:
            continue
        operation, width, base, offset = access
        if offset % SIZES[width]:
            yield "unaligned load" if operation == "ldr" else "unaligned store"
            continue
        for distance, earlier in enumerate(accesses[:place][::-1][:6] if operation == "ldr" else [], 1):
            if earlier and earlier[0] == "str" and (BASES[earlier[2]] + earlier[3]) // 4 == (BASES[base] + offset) // 4:
                if earlier[2] != base:
                    yield f"reload {distance} after"
                break


def with_costs(folder, costs):
    shutil.copytree(DATA / "model-v3", folder)
    write_card(folder, replace(read_card(folder), hazard_cycles=costs))
    return folder


@pytest.mark.parametrize("seed", range(3))
def test_each_hazard_adds_the_cycles_of_its_kind(seed, time_asm, tmp_path):
    draw = random.Random(seed)
    choices = [["ldr", "str"], list(SIZES), list(BASES), [0, 0, 4, 4, 8, 1, 2]]
    accesses = [tuple(map(draw.choice, choices)) for _ in range(120)]
    program = loop("; ".join("{}{} r2, [{}, #{}]".format(*each) for each in accesses), turns=3)
    costs = {kind: draw.randrange(1, 100) for kind in KINDS}
    plain, priced = (
        time_asm(program, BUFFER, model=with_costs(tmp_path / name, each)).cycles
        for name, each in (("plain", {}), ("priced", costs))
    )
    expected = list(hazards_by_brute_force([*accesses, None, None] * 3))
    assert len(set(expected)) > 4
    assert priced - plain == pytest.approx(sum(map(costs.get, expected)), abs=1)


def test_training_finds_costs_that_were_planted(write):
    need("scipy", "pyarrow")
    from firmsight.lab.timing.labelling import label_real_program
    from firmsight.lab.timing.real_programs import RealProgram
    from firmsight.lab.timing.transformer.hazard_costs import hazard_costs
    from firmsight.toolchain.build import build
    from firmsight.toolchain.compilers import find_compiler

    board = load_board("cortex-m7")
    source = write(
        function("main", loop("ldr r2, [r0, #9]; b 2f; nop; 2: str r2, [r0, #4]; ldr r2, [r1]", 500)) + BUFFER, ".s"
    )
    build([source], image := source.with_suffix(".elf"), board, find_compiler("zig"), [])
    program = label_real_program(board, 6, RealProgram("ours", "loop", "", "train", "main", image.read_bytes()))
    slowed = [list(each) for each in program.stretch_cycles]
    for cycles, hazards in zip(slowed, program.stretch_hazards, strict=True):
        for step, kind in (divmod(each, len(KINDS)) for each in hazards):
            cycles[step] += {"unaligned load": 100, "reload 1 after": 200}[KINDS[kind]]
    costs = hazard_costs(sequence_timer("learned", board), [replace(program, stretch_cycles=slowed)])
    # The pipeline model's own few cycles come on top.
    assert costs == pytest.approx({"unaligned load": 103, "reload 1 after": 203}, abs=3)


@pytest.mark.parametrize("body", ["ldr r2, [r0, #1]", "str r2, [r0, #4]; ldr r2, [r1]"])
def test_the_shipped_model_follows_the_pipeline_model_through_hazards(body, time_asm):
    program = loop(f"{body}; adds r2, #1; adds r2, r2, r3", turns=1000)
    reference, learned = (time_asm(program, BUFFER, model=each).cycles for each in ("pipeline", "learned"))
    assert learned == pytest.approx(reference, rel=0.25)
