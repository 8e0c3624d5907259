"""Arguments, set-up, the cycle counter and semihosting."""

import struct

import numpy as np
import pytest
from conftest import GCC, need, printed

from firmsight import FirmsightError, time_program

pytestmark = pytest.mark.quick

CYCCNT = "#define CYCCNT (*(volatile unsigned *)0xE0001004)\n#define CTRL (*(volatile unsigned *)0xE0001000)\n"
MIXED = """
    int table[4] = {1, 2, 3, 4};
    double mixed(int a, float b, long long c, double d, const int *e, float f, int g, long long h)
    { return a + 10 * b + 100 * c + 1000 * d + 10000 * *e + 100000 * f + g + h; }"""


@pytest.mark.parametrize("abi", ["hard", "softfp"])
@pytest.mark.parametrize("cc", [GCC, "zig"])
def test_arguments_of_every_kind_arrive(time_c, abi, cc):
    need(GCC)
    args = [-1, 2, 3, "4.0", "table+4", 0.5, "0x10", 1 << 40]
    profile = time_c(MIXED, call="mixed", args=args, cc=cc, cflags=[f"-mfloat-abi={abi}"])
    assert profile.float_result == -1 + 20 + 300 + 4000 + 20000 + 50000 + 16 + (1 << 40)


def test_without_debug_data_the_spelling_gives_the_type(time_c):
    source = "int f(float a, double b, long long c) { return a * 4 + b * 40 + (c >> 32); }"
    assert time_c(source, call="f", args=["0.5", "0.5d", f"{3 << 32}ll"], cflags=["-g0"]).result == 25


@pytest.mark.parametrize(
    ("kind", "given", "arrives"),
    [("unsigned char", -1, 255), ("signed char", 200, -56), ("short", -2, -2), ("_Bool", 2, 1), ("int", -5, -5)],
)
def test_an_integer_is_converted_as_in_c(time_c, kind, given, arrives):
    assert time_c(f"float f({kind} x) {{ return x; }}", call="f", args=[given]).float_result == arrives


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("int f(char x) { return x; }", "300 does not fit in 8 bits"),
        ("int f(struct pair x) { return x.b; }", "struct by value"),
        ("struct pair f(int x) { return (struct pair){x, x}; }", "struct by value"),
    ],
)
def test_what_cannot_be_passed_is_refused(time_c, definition, message):
    with pytest.raises(FirmsightError, match=message):
        time_c(f"struct pair {{ int a, b; }}; {definition}", call="f", args=[300])


def test_the_api_takes_any_buffer_and_flags_in_one_string(time_c):
    source = "short data[2]; int main(void) { return data[1] * N; }"
    assert time_c(source, load={"data": np.array([3, 7], np.int16)}, cflags="-O1 -DN=6").result == 42


def test_a_cpp_method_gets_its_types_too(write, link):
    source = """namespace dsp { struct Gain { double by; double apply(float x, const double &offset); }; }
        double dsp::Gain::apply(float x, const double &offset) { return by * x + offset; }
        dsp::Gain gain = {2.5}; double half = 0.5; int main() {}"""
    image = link(write(source, ".cpp"), "-fno-exceptions")
    mangled = "_ZN3dsp4Gain5applyEfRKd"
    assert time_program(image, call=mangled, args=["gain", 4, "half"]).float_result == 10.5
    with pytest.raises(FirmsightError, match="Did you mean 'dsp::Gain::apply"):
        time_program(image, call="Gain::apply")


def test_a_function_at_address_zero_does_not_take_the_types_of_a_discarded_one(write, link):
    unused = "int unused{}(int a, int b) {{ return a / b + b / a; }}\n".format
    kept = "float twice(float x) { return 2 * x; } void _start(void) { twice(1); }\n"
    script = write(
        "ENTRY(_start) SECTIONS { .text 0 : { *(.text.twice) *(.text*) } /DISCARD/ : { *(.vectors) } }", ".ld"
    )
    image = link(
        write(unused(1) + kept + unused(2)), "-nostdlib", "-ffunction-sections", "-Wl,--gc-sections", "-T", script
    )
    assert time_program(image, call="twice", args=[3]).float_result == 6


def test_floats_past_the_sixteenth_go_on_the_stack(time_c):
    parameters = ", ".join(f"float x{n}" for n in range(18))
    assert time_c(f"int f({parameters}) {{ return x15 * x16 - x17; }}", call="f", args=range(18)).result == 15 * 16 - 17


def test_a_function_can_be_an_argument(time_c):
    source = "int twice(int x) { return 2 * x; } int apply(int (*f)(int), int x) { return f(x) + 1; }"
    assert time_c(source, call="apply", args=["twice", 20]).result == 41


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "takes 1 argument, not 0"),
        (["1.5"], "is a float, where the function takes an integer"),
        ([1 << 32], "does not fit in 32 bits"),
        (["010"], "ambiguous"),
        (["1,5"], "cannot read the argument"),
        (["bufer"], "no symbol 'bufer'. Did you mean 'buffer'"),
    ],
)
def test_a_bad_argument_is_refused(time_c, args, message):
    with pytest.raises(FirmsightError, match=message):
        time_c("char buffer[4]; int f(int x) { return x; }", call="f", args=args)


def test_data_bss_and_constructors_are_set_up(time_c):
    source = "int a = 5, b; __attribute__((constructor)) void start(void) { *(volatile int *)&a *= 2; }"
    assert time_c(source + "int main(void) { return a + b; }").result == 10


def test_data_is_placed_where_it_runs_not_where_it_is_stored(write, link):
    script = write(
        "SECTIONS { .vectors 0 : { *(.vectors) } .text : { *(.text*) } .data 0x20000000 : AT(0x8000) { *(.data*) } }",
        ".ld",
    )
    image = link(write("int a = 77; void _start(void) {} int main(void) { return a; }"), "-nostdlib", "-T", script)
    assert time_program(image).result == 77


def test_setup_and_warm_up_run_but_are_not_counted(time_c):
    source = "volatile int n; void prepare(void) { while (n < 1000) n++; } int step(void) { return ++n; }"
    alone = time_c(source, call="step")
    prepared = time_c(source, call="step", setup="prepare", warm_up=3)
    assert (alone.result, prepared.result) == (1, 1004)
    assert (prepared.instructions, prepared.cycles) == (alone.instructions, alone.cycles)
    assert [(each.name, each.calls) for each in prepared.functions] == [("step", 1)]
    assert sum(line.cycles for line in prepared.lines) == prepared.cycles


def test_loaded_data_changes_the_result_and_the_time(time_c, tmp_path):
    source = "int data[100]; int count(void) { int n = 0; while (data[n]) n++; return n; }"
    (tmp_path / "data.bin").write_bytes(struct.pack("<50i", *range(1, 51)))
    empty = time_c(source, call="count")
    loaded = time_c(source, call="count", load={"data": tmp_path / "data.bin"})
    assert (empty.result, loaded.result) == (0, 50)
    assert loaded.cycles > empty.cycles + 50
    with pytest.raises(FirmsightError, match="has 401 bytes, and 'data' holds only 400"):
        time_c(source, call="count", load={"data": bytes(401)})


def test_the_cycle_counter_is_exact_inside_a_block(time_asm):
    def span(code):
        return time_asm(f"ldr r1, =0xE0001004; ldr r2, [r1]; {code}; ldr r0, [r1]; subs r0, r2; bx lr").result

    assert span("vdiv.f32 s0, s1, s2; " * 4) - span("vdiv.f32 s0, s1, s2; " * 2) == 2 * 16


def test_reading_the_counter_agrees_with_the_profile_and_does_not_change_it(time_c):
    source = """volatile int n; __attribute__((noinline)) void work(void) { for (n = 0; n < 100000; n++); }
        unsigned span(volatile unsigned *counter) { unsigned start = *counter; work(); return *counter - start; }
        unsigned plain[2] __attribute__((aligned(8)));"""
    timed, untimed = (time_c(source, call="span", args=[counter]) for counter in (0xE0001004, "plain+4"))
    assert timed.cycles == untimed.cycles
    assert 0 <= timed.result - timed.functions[0].cycles < 16


def test_the_counter_can_be_set_and_stopped(time_c):
    source = "volatile int n; int main(void) { CTRL &= ~1; CYCCNT = 1234; for (n = 0; n < 99; n++); return CYCCNT; }"
    assert time_c(CYCCNT + source).result == 1234


def test_a_delay_loop_on_the_counter_takes_its_time(time_c):
    profile = time_c(CYCCNT + "int main(void) { CYCCNT = -100; while (CYCCNT + 100 < 5000); return 0; }")
    assert 5000 <= profile.cycles < 5050


def test_exit_ends_the_run_with_its_code(write):
    source = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { printf("héllo"); exit(42); }'
    profile, output = printed(write(source))
    assert (profile.stop, profile.result, profile.partial, output) == ("exited", 42, False, "héllo")


@pytest.mark.parametrize("specs", ["--specs=rdimon.specs", "-specs=nosys.specs"])
def test_a_projects_own_choice_of_system_calls_still_prints(write, specs):
    need(GCC)
    assert printed(write('int puts(const char *); int main(void) { puts("hi"); }'), cflags=[specs])[1] == "hi\n"


def test_an_unfinished_line_is_printed_when_main_returns(write):
    assert printed(write('#include <stdio.h>\nint main(int argc) { printf("%d", 7); return 0; }'))[1] == "7"


@pytest.mark.parametrize(("reason", "code"), [(0x20026, 0), (0x20023, 1)])
def test_the_plain_exit_request_has_only_a_reason(time_asm, reason, code):
    profile = time_asm(f"movs r0, #0x18; ldr r1, ={reason}; bkpt #0xab")
    assert (profile.stop, profile.result) == ("exited", code)


def test_emulated_code_cannot_reach_host_files(time_c, tmp_path):
    need(GCC)
    secret = tmp_path / "secret"
    new = tmp_path / "new"
    secret.write_text("x")
    body = f'remove("{secret}"); system("touch {new}"); return !fopen("{secret}", "r") + !fopen("{new}", "w");'
    profile = time_c(f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body} }}")
    assert (profile.result, secret.exists(), new.exists()) == (2, True, False)
    assert any("cannot reach the host's files" in each for each in profile.assumptions)


def test_code_copied_to_ram_runs(time_c):
    source = (
        "unsigned short code[] = {0x202a, 0x4770}; int main(void) { return ((int (*)(void))((int)code | 1))() + 1; }"
    )
    assert time_c(source).result == 43  # movs r0, #42; bx lr


def test_wfe_and_yield_go_on_and_wfi_stops(time_asm):
    assert time_asm("movs r0, #1; sev; wfe; yield; adds r0, #1; bx lr").result == 2
    waiting = time_asm("wfi; bx lr")
    assert (waiting.stop, waiting.partial) == ("idle", True)


def test_system_registers_decode_and_run(time_asm):
    profile = time_asm("cpsid i; mrs r0, primask; msr basepri, r0; dsb; isb; vseleq.f32 s0, s1, s2; adds r0, #1; bx lr")
    assert (profile.result, profile.instructions, profile.warnings) == (2, 8, ())
