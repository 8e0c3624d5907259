"""Programs compute and print the same as on QEMU and on the host."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import DATA, EXAMPLES, GCC, need, printed, run_native, run_qemu

from firmsight import time_program
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate

LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os"]


def without_cycles(text):
    return re.sub(r"\d+ cycles", "", text)  # QEMU has no cycle counter


PRINTING_EXAMPLES = [path for path in sorted(EXAMPLES.glob("*.c")) if "<stdio.h>" in path.read_text()]


@pytest.mark.parametrize("source", [*PRINTING_EXAMPLES, DATA / "conditional.c"], ids=lambda path: path.name)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_elf_runs_as_under_qemu(link, source, level):
    image = link(source, level)
    expected = run_qemu(image)
    profile, output = printed(image)
    assert expected.stdout
    assert (without_cycles(output), profile.result) == (without_cycles(expected.stdout), expected.returncode)


def test_conditional_accesses_go_wrong_without_the_workaround(link):
    """If this fails, Unicorn has mended unicorn#2309, and hooks.py can drop its workaround."""
    image = link(DATA / "conditional.c", "-O2")
    script = f"""
import firmsight
from firmsight.machine.recording.blocks import BlockTable

describe = BlockTable._describe

def describe_as_unconditional(self, block, slot):
    describe(self, block, slot)
    slot["has_conditions"] = False

BlockTable._describe = describe_as_unconditional
firmsight.time_program({str(image)!r}, max_instructions=10**6)
"""
    broken = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=300)
    assert broken.stderr != run_qemu(image).stdout


@pytest.mark.seeds(10, 200)
def test_a_generated_program_prints_what_it_does_on_the_host(write, seed):
    need(GCC)
    source = write(generate(seed, DEFAULT_MIX))
    flags = [LEVELS[seed % 5], "-ffp-contract=off"]  # a fused multiply-add rounds differently
    compiler = "zig" if seed % 2 else GCC
    _, output = printed(source, cc=compiler, cflags=flags)
    assert output == run_native(source, "-ffp-contract=off").stdout != ""


@pytest.mark.seeds(4, 200)
def test_a_generated_program_prints_what_it_does_under_qemu(write, link, seed):
    source = write(generate(1000 + seed, DEFAULT_MIX))
    image = link(source, LEVELS[(seed + 2) % 5])
    assert printed(image)[1] == run_qemu(image).stdout != ""


@pytest.mark.parametrize("name", ["fir.c", "sort.c"])
def test_an_example_builds_and_runs_with_no_toolchain(tmp_path, request, name):
    expected = run_native(shutil.copy(EXAMPLES / name, tmp_path / name)).stdout
    request.getfixturevalue("no_toolchain")
    profile, output = printed(EXAMPLES / name)
    assert output == expected
    assert "bundled clang" in profile.assumptions[0]


def test_the_small_c_library_agrees_with_the_hosts(write, request):
    source = write(r"""
        #include <assert.h>
        #include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        volatile double half = 0.5;
        int main(void) {
            char *text = calloc(32, 1);
            strcat(strcpy(text, "ab"), "cde");
            assert(strcmp(text, "abd") < 0 && !strncmp(text, "abx", 2) && strlen(strchr(text, 'c')) == 3);
            printf("[%5d|%-5d|%05d|%+d|%u|%lld|%#x|%08X|%zu]\n", 42, -42, -42, 7, -1, -1ll << 40, 255, 0xBEEF,
                   sizeof(int));
            printf("[%s|%8s|%.2s|%c|%%|%*d]\n", text, text, text, 'z', 4, 1);
            printf("[%f|%8.3f|%.0f|%.2f]\n", sin(half), -sqrt(half), 2.7, 0.999);
            exit(5);
        }""")
    expected = run_native(source)
    request.getfixturevalue("no_toolchain")
    profile, output = printed(source)
    assert (output, profile.stop, profile.result) == (expected.stdout, "exited", expected.returncode)


def test_crc32_gives_the_published_check_value():
    assert time_program(EXAMPLES / "crc32.c", call="crc_by_bit", args=["message", 9]).result == 0xCBF43926


def test_the_assembly_example_gives_the_dot_product(write):
    vectors = write("short a[8] __attribute__((aligned(4))) = {1, -2, 3, 4, 5, 6, 7, 8};")
    profile, _ = printed([EXAMPLES / "dot_product.S", vectors], call="dot_product", args=["a", "a", 8])
    assert profile.result == sum(n * n for n in range(1, 9))
