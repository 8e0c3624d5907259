"""Cycles go to the right functions and lines."""

import subprocess

import pytest
from conftest import EXAMPLES, GCC, function, need, printed

from firmsight import time_program
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate

pytestmark = pytest.mark.quick


def by_name(profile):
    return {each.name: each for each in profile.functions}


def test_instructions_are_counted_with_those_that_fail_their_condition(time_asm):
    profile = time_asm("1: subs r0, #1; ite eq; moveq r1, #1; movne r1, #2; bne 1b; bx lr", args=[100_000])
    assert profile.instructions == 5 * 100_000 + 1


def test_recursion_counts_each_cycle_once(time_c):
    source = "int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } int main(void) { return fib(22); }"
    profile = time_c(source, cflags=["-O0"])
    fib = by_name(profile)["fib"]
    main = by_name(profile)["main"]
    assert (profile.result, fib.calls) == (17711, 2 * 28657 - 1)
    assert fib.cycles == fib.self_cycles == main.cycles - main.self_cycles


def test_mutual_recursion(time_c):
    source = """int odd(int); int even(int n) { return n ? odd(n - 1) : 1; }
        int odd(int n) { return n ? even(n - 1) : 0; }
        int main(void) { return even(100); }"""
    costs = by_name(time_c(source, cflags=["-O0"]))
    assert (costs["even"].calls, costs["odd"].calls) == (51, 50)
    assert costs["odd"].cycles < costs["even"].cycles == costs["even"].self_cycles + costs["odd"].self_cycles


@pytest.mark.parametrize("jump", ["b leaf", "ldr r3, =leaf; bx r3", "cmp r0, r0; beq leaf"])
def test_a_tail_call_is_a_call_and_its_caller_includes_it(time_asm, jump):
    others = function("middle", f"nop; {jump}") + function("leaf", "vdiv.f32 s0, s1, s2; bx lr")
    profile = time_asm("push {lr}; bl middle; bl middle; .rept 50; nop; .endr; pop {pc}", others)
    main, middle, leaf = (by_name(profile)[name] for name in ("main", "middle", "leaf"))
    assert (main.calls, middle.calls, leaf.calls) == (1, 2, 2)
    assert middle.cycles == middle.self_cycles + leaf.cycles
    assert main.cycles == profile.cycles == main.self_cycles + middle.cycles


def test_millions_of_mutual_tail_calls_need_no_stack(time_asm):
    others = function("ping", "subs r0, #1; it eq; bxeq lr; b pong") + function("pong", "b ping")
    costs = by_name(time_asm("push {lr}; bl ping; .rept 50; nop; .endr; pop {pc}", others, args=[3_000_000]))
    assert (costs["ping"].calls, costs["pong"].calls) == (3_000_000, 2_999_999)
    assert costs["ping"].cycles == costs["ping"].self_cycles + costs["pong"].self_cycles


def test_a_loop_back_to_the_entry_is_no_call(time_asm):
    assert by_name(time_asm("subs r0, #1; bne main; bx lr", args=[10]))["main"].calls == 1


def test_longjmp_ends_the_calls_that_it_leaves(time_c):
    need(GCC)
    source = """#include <setjmp.h>
        jmp_buf place; void inner(void) { longjmp(place, 1); } void outer(void) { inner(); }
        int main(void) { if (!setjmp(place)) outer(); for (volatile int n = 0; n < 1000; n++); return 0; }"""
    costs = by_name(time_c(source, cflags=["-O0"]))
    assert costs["main"].calls == 1
    assert costs["outer"].cycles < 100 < costs["main"].self_cycles


@pytest.mark.seeds(4, 40)
def test_calls_match_the_hosts_count_and_cycles_add_up(write, seed):
    """GCC's -finstrument-functions counts the calls on the host."""
    need("gcc")
    source = write(generate(seed, DEFAULT_MIX))
    counter = write(
        "#include <stdio.h>\nvoid __cyg_profile_func_exit(void *f, void *from) {}\n"
        'void __cyg_profile_func_enter(void *f, void *from) { fprintf(stderr, "%016lx\\n", (long)f); }'
    )
    host = source.with_suffix("")
    flags = ["-w", "-no-pie", "-finstrument-functions", f"-finstrument-functions-exclude-file-list={counter}"]
    subprocess.run(["gcc", *flags, source, counter, "-lm", "-o", host], check=True)
    entered = subprocess.run([host], capture_output=True, text=True).stderr.split()
    symbols = [line.split() for line in subprocess.check_output(["nm", host], text=True).splitlines()]
    expected = {line[2]: entered.count(line[0]) for line in symbols if line[0] in set(entered)}

    profile, _ = printed(source, cflags=["-O0", "-ffp-contract=off"])
    assert {name: by_name(profile)[name].calls for name in expected} == expected
    assert sum(each.self_cycles for each in profile.functions) == profile.cycles == by_name(profile)["main"].cycles


@pytest.mark.parametrize("flags", [["-gdwarf-2"], ["-gdwarf-4"], ["-gdwarf-5"], ["-gz"]], ids=str)
def test_lines_are_those_of_addr2line(link, flags):
    image = link(EXAMPLES / "sort.c", "-O2", *flags)
    profile = time_program(image, call="sort_values", setup="shuffle")
    listing = subprocess.check_output(["arm-none-eabi-objdump", "-dl", "--disassemble=quicksort", image], text=True)
    assert sum(line.cycles for line in profile.lines) == profile.cycles
    assert all(f"{line.file}:{line.line}" in listing for line in profile.lines[:8])
    assert "while (first[" in (EXAMPLES / "sort.c").read_text().splitlines()[profile.lines[0].line - 1]


def test_lines_of_discarded_functions_do_not_cover_code_at_address_zero(write, link):
    unused = "void unused(volatile int *p) {\n" + "*p += 1;\n" * 50 + "}\n"
    source = write(
        "int main(void) { volatile int n = 0; while (n < 9) n++; return n; }\nvoid _start(void) { main(); }\n" + unused
    )
    script = write(
        "ENTRY(_start) SECTIONS { .text 0 : { *(.text.main) *(.text*) } /DISCARD/ : { *(.vectors) } }", ".ld"
    )
    image = link(source, "-nostdlib", "-ffunction-sections", "-Wl,--gc-sections", "-T", script)
    assert [line.line for line in time_program(image).lines] == [1]


def test_unreadable_debug_data_costs_only_the_lines(link, write):
    image = link(EXAMPLES / "sort.c", "-O2")
    whole = printed(image)[0]
    junk = write("junk" * 100, ".bin")
    subprocess.run(["arm-none-eabi-objcopy", f"--update-section=.debug_line={junk}", image], check=True)
    damaged = printed(image)[0]
    assert (damaged.cycles, damaged.functions, damaged.lines) == (whole.cycles, whole.functions, ())


def test_a_bare_label_is_a_function(write):
    source = write(".syntax unified\n.thumb\n.global answer\nanswer:\nmovs r0, #42\nbx lr\n", ".s")
    profile = time_program(source, call="answer")
    assert (profile.result, [each.name for each in profile.functions]) == (42, ["answer"])
