"""Decoding and parsing, against GNU objdump and GCC's own text."""

import re
import subprocess

import pytest
from conftest import EXAMPLES, GCC, M7, need

from firmsight.firmware.assembly import parse
from firmsight.firmware.decode import decode
from firmsight.firmware.elf import load_elf
from firmsight.firmware.flow import flow_graph
from firmsight.firmware.isa import Flow, Kind
from firmsight.timing.learned.tokens import tokens_of
from firmsight.timing.pipeline.dual_issue.ops import op_of
from firmsight.timing.pipeline.effects import FIRST_SINGLE, FLAGS


def test_all_of_newlibs_printf_decodes_as_objdump_has_it(link):
    image = link(EXAMPLES / "fir.c", "-O2")
    listing = subprocess.check_output(["arm-none-eabi-objdump", "-d", "--no-show-raw-insn", image], text=True)
    expected = {int(at, 16): parse(text) for at, text in re.findall(r"^ +(\w+):\t([^.][^@;\n]*)", listing, re.M)}
    firmware = load_elf(image)
    blocks = [block for each in firmware.symbols.functions for block in flow_graph(firmware, each).blocks.values()]
    decoded = {at: each for block in blocks for at, each in zip(block.addresses, block.instructions, strict=True)}

    assert decoded.keys() <= expected.keys()  # no literal was taken for code
    missed = [each for at, each in expected.items() if at not in decoded and each.operation != "nop"]
    assert len(missed) < 0.01 * len(decoded) > 80
    for at, each in decoded.items():
        assert each.kind is not Kind.UNKNOWN
        if each.operation != "adr":  # objdump shows it as an ADD
            assert (each.condition, each.flow, each.kind) == (
                expected[at].condition,
                expected[at].flow,
                expected[at].kind,
            )


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_gccs_assembly_text_is_understood(level):
    need(GCC)
    text = subprocess.check_output([GCC, *M7, level, "-S", "-o-", EXAMPLES / "fir.c"], text=True)
    lines = re.findall(r"^\t([a-z][^@\n]*)", text, re.M)
    assert len(lines) > 80
    assert [line for line in lines if parse(line).kind is Kind.UNKNOWN] == []


def test_it_state_carries_from_one_instruction_to_the_next():
    code = bytes.fromhex("0cbf 0120 0220 0320")  # ite eq; moveq; movne; movs
    assert [each.text for _, _, each in decode(code, 0)] == ["ite eq", "moveq r0, #1", "movne r0, #2", "movs r0, #3"]
    assert next(decode(code[4:], 0, it_state=0x18))[2].condition == "ne"


@pytest.mark.parametrize(
    ("text", "operation", "sets_flags", "condition"),
    [
        ("bls 0x10", "b", False, "ls"),
        ("bleq 0x10", "bl", False, "eq"),
        ("mls r0, r1, r2, r3", "mls", False, ""),
        ("lsls r0, r1, #1", "lsl", True, ""),
        ("movvs r0, r1", "mov", False, "vs"),
        ("strhi r0, [r1]", "str", False, "hi"),
        ("strhhi r0, [r1]", "strh", False, "hi"),
        ("ADDSCS.W R0, R1", "add", True, "hs"),
    ],
)
def test_mnemonics_split_as_the_manual_says(text, operation, sets_flags, condition):
    parsed = parse(text)
    assert (parsed.operation, parsed.sets_flags, parsed.condition) == (operation, sets_flags, condition)


@pytest.mark.parametrize(
    ("text", "read", "written"),
    [
        ("vpush {d8}", "r13 s16 s17", "r13"),
        ("vpop {s16-s17}", "r13", "r13 s16 s17"),
        ("umlal r0, r1, r2, r3", "r0 r1 r2 r3", "r0 r1"),
        ("adcs r0, r1", "r0 r1 flags", "r0 flags"),
        ("tbb [pc, r3]", "r3", ""),
        ("cbz r2, 0x10", "r2", ""),
        ("ldr r0, [r1], #4", "r1", "r0 r1"),
        ("strex r0, r1, [r2]", "r1 r2", "r0"),
        ("vmov r0, r1, d1", "s2 s3", "r0 r1"),
        ("vmov d1, r0, r1", "r0 r1", "s2 s3"),
        ("lsl r0, r1, r2", "r1 r2", "r0"),
    ],
)
def test_registers_are_read_and_written_as_the_manual_says(text, read, written):
    def mask(names):
        numbers = [
            FLAGS if name == "flags" else int(name[1:]) + FIRST_SINGLE * (name[0] == "s") for name in names.split()
        ]
        return sum(1 << number for number in numbers)

    op, all_read = op_of(parse(text)), 0
    for role_mask in op["reads"].tolist():
        all_read |= role_mask
    assert (all_read, int(op["writes"] | op["writes_back"])) == (mask(read), mask(written))


def test_writes_to_pc_are_branches():
    texts = ["pop {r4, pc}", "ldr pc, [sp], #4", "ldr pc, [r2, r3, lsl #2]", "bx r3", "blx r3", "cmp pc, r0"]
    assert [parse(text).flow for text in texts] == [Flow.RETURN] * 2 + [Flow.TABLE, Flow.INDIRECT, Flow.CALL, Flow.NEXT]


def test_tokens_follow_the_papers_example():
    move, load, call, store, other_move = (
        tokens_of(parse(text))
        for text in ("MOV R3, #0x0", "LDR R3, [R3]", "BL 0x080008DC", "STR R3, [R3, #0x0166]", "MOV R3, #0x0230")
    )
    assert move == other_move
    assert [len(each) for each in (move, load, call, store)] == [3, 3, 2, 3]
    assert move[1] == load[1] == store[1]
    assert len({move[1], load[2], store[2], move[2], call[1]}) == 5
