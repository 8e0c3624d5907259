"""Files as other toolchains make them, imitated with GCC's tools, and the start-up that runs before the count."""

import struct
import subprocess

import pytest
from conftest import FIRMWARE, GCC, HARD_FLOAT, by_name, need, printed

from firmsight import FirmsightError, time_program

pytestmark = pytest.mark.quick

PROGRAM = """
    volatile uint32_t ticks, weight = 7, clock;
    void SystemInit(void) { clock = 8000; }
    void SysTick_Handler(void) { ticks++; }
    FUNCTION uint32_t weigh(uint32_t x) { return x * weight + clock; }
    FUNCTION void loop(void) { ASM("wfi"); }
    int main(void) {
        weight++;
        start_tick(clock);
        while (ticks < 3) loop();
        show("weighed", weigh(ticks));
    }"""
OUTPUT = f"weighed {3 * 8 + 8000:08x}\n"


def converted(image, *options, suffix=".elf"):
    copy = image.with_name(f"converted{suffix}")
    subprocess.run(["arm-none-eabi-objcopy", *options, image, copy], check=True)
    return copy


def patched(image, offset, layout, *values):
    content = bytearray(image.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    image.write_bytes(content)
    return image


@pytest.mark.parametrize(
    "change",
    [
        lambda image: converted(image, "--strip-all"),
        lambda image: converted(image, "--strip-all", "-R", ".ARM.attributes", "--set-start", "0"),
        lambda image: converted(image, "--set-start", "0", "--redefine-sym", "Reset_Handler=boot", suffix=".axf"),
        lambda image: patched(patched(image, 32, "<I", 0), 48, "<HH", 0, 0),
        lambda image: converted(image, "-O", "binary", suffix=".bin"),
        lambda image: converted(image, "-O", "ihex", suffix=".hex"),
    ],
    ids=["stripped", "nothing said", "no entry", "no sections", "bin", "hex"],
)
def test_firmware_boots_whatever_was_taken_from_its_file(firmware, change):
    profile, output = printed(change(firmware(PROGRAM)), board="cortex-m4")
    assert (output, profile.handlers[0].calls) == (OUTPUT, 3)


@pytest.mark.parametrize(
    ("core", "flags", "body"),
    [("cortex-m0", [], "x + 1"), ("cortex-m3", [], "x / 3 / x"), ("cortex-m4", HARD_FLOAT, "x * 1.5f")],
)
def test_a_file_that_names_no_core_gets_the_smallest_that_runs_it(firmware, core, flags, body):
    image = firmware(f"volatile int x = 6;\nint main(void) {{ return {body}; }}", *flags, core=core)
    profile = time_program(converted(image, "--strip-debug", "-R", ".ARM.attributes"))
    assert (profile.board, profile.stop) == (core, "returned")


def test_the_vector_table_need_not_come_first(firmware, write):
    layout = (FIRMWARE / "chip.ld").read_text().replace("KEEP(*(.vectors))", "*(.boot) . = 256; KEEP(*(.vectors))")
    source = f'#include "chip.h"\n__attribute__((section(".boot"))) const int boot[] = {{1, 2, 3}};{PROGRAM}'
    image = write("", ".elf")
    inputs = ["-T", write(layout, ".ld"), FIRMWARE / "start.c", write(source)]
    need(GCC)
    subprocess.run([GCC, "-mcpu=cortex-m0plus", "-O2", "-nostdlib", "-I", FIRMWARE, *inputs, "-o", image], check=True)
    assert printed(converted(image, "--strip-all", "--set-start", "0"))[1] == OUTPUT


def test_code_that_start_up_copies_to_ram_runs_there(firmware):
    source = '__attribute__((section(".data.fast"), noipa, long_call)) int fast(int x) { return x + 2; }\n'
    profile = time_program(firmware(source + "int main(void) { return fast(40); }", "-Wl,--no-warn-rwx-segments"))
    assert (profile.result, by_name(profile.functions)["fast"].calls) == (42, 1)


def test_a_section_for_each_of_many_functions_is_no_obstacle(firmware):
    functions = "".join(
        f'__attribute__((noipa, section(".s{n}"))) int f{n}(int x) {{ return x + {n}; }}\n' for n in range(700)
    )
    assert time_program(firmware(functions + "int main(void) { return f699(f1(0)); }")).result == 700


def test_a_call_is_made_after_start_up_or_from_a_chosen_point(firmware):
    image = firmware(PROGRAM)
    assert time_program(image, call="weigh", args=[1]).result == 8007
    assert time_program(image, call="weigh", args=[1], until="loop").result == 8008
    assert time_program(image, call="weigh", args=[1], start_from="loop:2").result == 8008
    assert "SystemInit" not in by_name(time_program(image).functions)
    assert "SystemInit" in by_name(time_program(image, entry="Reset_Handler").functions)


def test_a_point_that_is_never_reached_is_an_error(firmware):
    profile = time_program(firmware(PROGRAM), start_from="loop:9")
    assert profile.stop == "fault" and "never reached --from loop:9" in profile.error


def test_start_up_that_fails_is_skipped_for_a_call_and_says_so(firmware):
    image = firmware(PROGRAM.replace("clock = 8000;", "Error_Handler();"))
    profile = time_program(image, call="weigh", args=[1])
    assert profile.result == 7 and "start-up code was skipped" in profile.warnings[0]


def test_cpp_names_are_readable_and_can_be_called(firmware):
    source = """namespace dsp { template <int N> FUNCTION int scale(int x) { ASM(""); return N * x; } }
        volatile int x = 2;
        int main() { return dsp::scale<21>(x); }"""
    image = firmware(source, "-fno-exceptions", suffix=".cpp")
    assert any("dsp::scale<21>" in each.name for each in time_program(image).functions)
    assert time_program(image, call="dsp::scale<21>", args=[3]).result == 63


@pytest.mark.parametrize(
    "mangled", ["_ZN3app6filter4step17h0123456789abcdefE", "_RNvNtCs1234_3app6filter4step"], ids=["legacy", "v0"]
)
def test_rust_names_are_readable(firmware, mangled):
    image = converted(firmware(PROGRAM), "--redefine-sym", f"weigh={mangled}")
    assert "app::filter::step" in by_name(time_program(image).functions)
    assert time_program(image, call="app::filter::step", args=[0]).result == 8000


@pytest.mark.parametrize("options", [[], ["-R", ".ARM.attributes"]])
def test_a_classic_arm_file_is_refused_with_the_reason(write, options):
    need(GCC)
    image = write("", ".out")
    source = write(".global _start\n_start:\n" + "ldr pc, =_start\n" * 8, ".s")
    subprocess.run([GCC, "-mcpu=arm7tdmi", "-nostdlib", source, "-o", image], check=True)
    with pytest.raises(FirmsightError, match=r"(Arm 4T|ARM7TDMI), not Cortex-M"):
        time_program(converted(image, *options))


def test_a_stack_that_the_board_has_no_memory_for(firmware, write):
    board = write((FIRMWARE / "board-v1.toml").read_text().partition("[registers]")[0].replace("svd =", "#"), ".toml")
    source = """FUNCTION void SystemInit(void) { SET(msp, 0x20020000); show("never", 0); ASM(""); }
        int main(void) { for (;;) {} }"""
    assert "its stack is where" in time_program(firmware(source), board=board).error


WITHOUT_START_UP = """#include <stdio.h>
volatile int total;
__attribute__((constructor)) static void construct(void) { total += 100; }
__attribute__((noipa)) void step(void) { total++; }
int look(void) { return total; }
int main(void) { for (int i = 0; i < 10; i++) step(); printf("%d", total); return total; }
"""


def test_with_no_start_up_code_main_runs_uncounted_up_to_the_place(write):
    need(GCC)
    profile, text = printed(write(WITHOUT_START_UP), start_from="step:4")
    assert (profile.stop, profile.result, text) == ("returned", 110, "110")
    assert by_name(profile.functions)["step"].calls == 7


def test_with_no_start_up_code_a_call_is_made_from_the_place(time_c):
    assert time_c(WITHOUT_START_UP, start_from="step:4", call="look").result == 103


def test_with_no_start_up_code_counting_from_main_changes_nothing(time_c):
    assert time_c(WITHOUT_START_UP, start_from="main").instructions == time_c(WITHOUT_START_UP).instructions


def test_a_place_that_main_never_reaches_is_an_error(time_c):
    assert "never reached --from look: it returned first" in time_c(WITHOUT_START_UP, start_from="look").error
