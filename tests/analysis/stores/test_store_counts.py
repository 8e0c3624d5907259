"""The two ways of measuring: against counts known from the source, against Python hooks, and against each other."""

import json
import subprocess
from collections import Counter, namedtuple

import pytest
import unicorn
from conftest import DATA, EXAMPLES, GCC, cli, function, need

from firmsight import FirmsightError, measure_stores, time_program
from firmsight.boards.catalogue import load_board
from firmsight.firmware.elf import load_elf
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.counts import read_counts
from firmsight.stores.instrument import instrument, with_counters
from firmsight.stores.ir.load import ir_of_source
from firmsight.toolchain.clang import clang_for
from firmsight.toolchain.compilers import target_flags

KNOWN = (DATA / "known_stores.c").read_text()
STACK_TOP = 0x3F80_0000
RETURN_ADDRESS = 0x3FFF_F000

HostCount = namedtuple("HostCount", "line executions silent")


def commented_counts(source):
    """Executions and silent ones by line, from comments that read "silent/executions"."""
    counts = {}
    for number, line in enumerate(source.split("\n"), 1):
        _, _, comment = line.partition("// ")
        if comment:
            silent, executions = comment.split("/")
            counts[number] = (int(executions), int(silent))
    return counts


EXPECTED = commented_counts(KNOWN)


def by_line(stores):
    executions = Counter()
    silent = Counter()
    for store in stores:
        executions[store.line] += store.executions
        silent[store.line] += store.silent
    return {line: (executions[line], silent[line]) for line in executions if executions[line]}


def executions_of(counts):
    return {line: executions for line, (executions, _) in counts.items()}


def on_host(source, *flags, **variables):
    need("gcc")
    program = source.with_suffix("")
    counts = source.with_suffix(".jsonl")
    counts.unlink(missing_ok=True)
    assert wrap_compiler("clang", [*flags, str(source), "-o", str(program), "-lm"], instrument, pytest.fail) == 0
    settings = {"FIRMSIGHT_COUNTS": counts, **variables}
    subprocess.run([program], env=settings, check=True, capture_output=True)
    return [HostCount(each.location.line, each.executions, each.silent) for each in read_counts([counts]).values()]


def plain_unicorn(firmware):
    """With the file's sections, a stack, and a place to return to."""
    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    engine.ctl_set_cpu_model(unicorn.arm_const.UC_CPU_ARM_CORTEX_M7)
    engine.mem_map(0, 0x4000_0000)
    for section in firmware.sections:
        engine.mem_write(section.address, section.data)
    engine.reg_write(unicorn.arm_const.UC_ARM_REG_SP, STACK_TOP)
    engine.reg_write(unicorn.arm_const.UC_ARM_REG_LR, RETURN_ADDRESS | 1)
    return engine


def test_the_emulator_gives_the_counts_that_the_source_shows(write):
    assert by_line(measure_stores(write(KNOWN)).stores) == EXPECTED


def test_so_it_does_with_no_arm_toolchain(write, no_toolchain):
    assert by_line(measure_stores(write(KNOWN)).stores) == EXPECTED


def test_so_does_an_instrumented_program(write):
    assert by_line(on_host(write(KNOWN))) == EXPECTED


@pytest.mark.seeds(4, 100)
def test_the_two_ways_agree_line_by_line_on_generated_programs(write, seed):
    source = write(generate(seed, DEFAULT_MIX))
    # What the stack held before differs between processors, so there only the executions must agree.
    measured = measure_stores(source, on_output=len)
    on_stack = {each.line for each in measured.stores if "Msc" not in each.features}
    emulated = by_line(measured.stores)
    native = by_line(on_host(source, "-funsigned-char", "-ffp-contract=off"))
    assert executions_of(emulated) == executions_of(native)
    assert all(emulated[line] == native[line] for line in emulated.keys() - on_stack)
    assert emulated.keys() - on_stack


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
@pytest.mark.seeds(1, 20)
def test_the_two_ways_agree_store_by_store_on_one_build_for_cortex_m(write, tmp_path, seed, level):
    """The same IR is run twice in the emulator: tagged, and instrumented with its counters printed at the end."""
    need(GCC)
    source = write(generate(seed, DEFAULT_MIX))
    clang = clang_for(GCC, [*target_flags(load_board(None), ()), level, "-g"])
    counted = with_counters(ir_of_source(source, clang), has_threads=False)
    clang.generate(counted.encode(), tmp_path / "counted.o")
    printed = []
    time_program([DATA / "print_counts.c", tmp_path / "counted.o"], call="run_and_print", on_output=printed.append)
    instrumented = []
    for line in "".join(printed).splitlines():
        if line.startswith("#"):
            _, executions, silent = line.split()
            instrumented.append((int(executions), int(silent)))

    stores = measure_stores(source, cflags=[level], on_output=len).stores
    assert any("Msc" in store.features for store in stores)
    for store, (executions, silent) in zip(stores, instrumented, strict=True):
        assert store.executions == executions
        if "Msc" in store.features:
            assert store.silent == silent


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.seeds(2, 30)
def test_silent_bytes_of_an_elf_equal_a_plain_python_hook(write, link, seed, level):
    image = link(write(generate(seed, DEFAULT_MIX)), level, "-w", "-fno-if-conversion", "-fno-if-conversion2")
    firmware = load_elf(image)
    totals = Counter()

    def on_write(engine, _access, address, size, value, _data):
        written = (value % 256**size).to_bytes(size, "little")
        totals["bytes"] += size
        if engine.mem_read(address, size) == written:
            totals["silent"] += size

    engine = plain_unicorn(firmware)
    data = [each for each in firmware.sections if each.name in (".data", ".bss")]
    for section in data:
        engine.hook_add(unicorn.UC_HOOK_MEM_WRITE, on_write, begin=section.address, end=section.end - 1)
    engine.emu_start(firmware.symbols.require("work").address | 1, RETURN_ADDRESS)
    static = measure_stores(image, call="work").regions[0]
    assert (static.region, static.bytes, static.silent_bytes) == ("static", totals["bytes"], totals["silent"])
    assert totals["silent"] > 0


def test_a_conditional_store_counts_only_when_it_runs_and_changes_no_result():
    need(GCC)
    options = {"cc": GCC, "cflags": ["-O2"], "on_output": len}
    source = DATA / "conditional.c"
    assert measure_stores(source, **options).result == time_program(source, **options).result


def test_each_kind_of_instruction_is_one_execution(write):
    body = """ldr r0, =buffer; movs r1, #0; movs r2, #0; movs r3, #1; vmov d0, r1, r2
        strd r1, r2, [r0]; stm r0, {r1, r2, r3}; vstr d0, [r0]; strb r3, [r0, #8]; strh r3, [r0, #7]
        cmp r1, #0; ite ne; strne r3, [r0]; streq r1, [r0]; ldr r0, =buffer + 1022; str r1, [r0]; bx lr"""
    source = write(function("main", body) + ".bss\n.balign 1024\nbuffer: .space 2048\n", ".s")
    lines = sorted(measure_stores(source).stores, key=lambda each: each.line)
    counts = [(each.executions, each.silent, each.bytes, each.silent_bytes) for each in lines]
    assert counts == [(1, 1, 8, 8), (1, 0, 12, 8), (1, 1, 8, 8), (1, 1, 1, 1), (1, 0, 2, 0), (1, 1, 4, 4), (1, 1, 4, 4)]


REGIONS = """#include <stdlib.h>
    int variable[3];
    __attribute__((noinline)) void clear(volatile int *words, int count) { while (count--) words[count] = 0; }
    int *block;
    void allocate(void) { block = malloc(40); }
    int main(void) { int local[5]; clear(variable, 3); clear(block, 10); clear(local, 5); return 0; }"""


@pytest.mark.parametrize("board", ["cortex-m7", "stm32h743"])
def test_writes_are_counted_by_region_and_junk_spares_only_variables(write, board):
    options = {"setup": "allocate", "board": board, "cflags": ["-O2"]}
    static, heap, stack = measure_stores(write(REGIONS), **options).regions
    assert (static.bytes, static.silent_bytes, heap.bytes, heap.silent_bytes) == (12, 12, 40, 0)
    assert 20 <= stack.bytes <= 40
    assert measure_stores(write(REGIONS), junk=True, **options).regions == (static, heap, stack)


def test_a_first_zero_on_the_stack_is_not_silent_with_or_without_the_flag(write, command):
    source = write("int main(void) { volatile int local[50]; for (int i = 0; i < 100; i++) local[i % 50] = 0; }")
    plain = command("stores", source, "--measure", "--format", "json").stdout
    assert [(each["executions"], each["silent"]) for each in json.loads(plain)["stores"]] == [(100, 50)]
    assert command("stores", source, "--measure", "--junk", "--format", "json").stdout == plain


@pytest.mark.parametrize("memory", ["0x20001000+4", "0x00801000+4"])
def test_mirrored_ram_may_be_named_by_either_address(write, memory):
    source = write("int main(void) { *(volatile int *)0x20001000 = 7; *(volatile int *)0x00801000 = 7; return 0; }")
    (line,) = measure_stores(source, board="nrf52840", nvm=[memory]).lines
    assert (line.executions, line.silent) == (2, 1)


def test_junk_on_the_host_fills_fresh_heap_and_stack_but_not_calloc(write):
    source = write("""#include <stdlib.h>
        void *(*allocate)(size_t) = malloc;
        void use(void *pointer) {}
        void deep(void) { char local[100000]; local[5] = 0; use(local); }
        int main(void) { char *fresh = allocate(1 << 20), *clear = calloc(9, 1); deep();
            fresh[9] = 0;
            clear[8] = 0;
            fresh = realloc(fresh, 1 << 22); fresh[1 << 21] = 0;
            fresh[9] = 0; }""")
    assert by_line(on_host(source, FIRMSIGHT_JUNK="0")) == dict.fromkeys((4, 6, 7, 8, 9), (1, 1))
    assert by_line(on_host(source)) == {4: (1, 0), 6: (1, 0), 7: (1, 1), 8: (1, 0), 9: (1, 1)}


@pytest.mark.parametrize("memory", [".nvm", "nvm", "saved", "{0:#x}-{1:#x}", "{0}+28"])
def test_nvm_confines_the_counts_of_an_elf(link, memory):
    image = link(EXAMPLES / "thermostat.c", "-O0")
    saved = load_elf(image).symbols.require("saved")
    result = measure_stores(image, nvm=[memory.format(saved.address, saved.end)])
    (line,) = result.stores
    assert (line.function, line.line, line.bytes) == ("main", 41, 200 * 28)
    # Of seven words, the count of samples changes each time, and the minutes heated half the time.
    assert 200 * 28 - 4 * (200 + 100 + 40) < line.silent_bytes < 200 * 28 - 4 * (200 + 100)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (".flash", r"no section '\.flash'.*\.nvm"),
        ("savd", "Did you mean 'saved'"),
        ("main", "not a variable"),
        ("9-3", "no range"),
    ],
)
def test_nvm_that_names_nothing_is_refused(memory, message):
    with pytest.raises(FirmsightError, match=message):
        measure_stores(EXAMPLES / "thermostat.c", nvm=[memory])


@pytest.mark.parametrize("cc", [GCC, "zig"])
def test_writes_inside_memcpy_and_memset_go_to_the_calling_line(write, cc):
    need(GCC)
    source = write("""#include <string.h>
        char from[300] = {1}, to[300]; volatile int size = 300;
        __attribute__((noinline)) void copy(void) { memcpy(to, from, size); }
        __attribute__((noinline)) void clear(void) {
            memset(to, 0, size); }  /* a tail call, and its function's first line of code */
        int main(void) { clear(); copy(); copy(); copy(); return 0; }""")
    result = measure_stores(source, cc=cc, cflags=["-O2"])
    counts = {each.line: (each.kind, each.executions, each.silent, each.bytes) for each in result.stores}
    assert counts == {3: ("memcpy", 3, 2, 900), 5: ("memset", 1, 1, 300)}
    assert {each.function for each in result.lines} <= {"main", "copy", "clear"}


def test_a_fault_keeps_the_counts_so_far_and_fails(write):
    source = write("int x;\nint main(void) { x = 0;\n*(volatile int *)4 = 1; }")
    result = cli("stores", source, "--measure", "--format", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["stop"]) == (1, "fault")
    assert "null pointer" in result.stderr
    assert [(each["executions"], each["silent"]) for each in report["stores"]] == [(1, 1), (0, 0)]


def test_counts_survive_threads_forks_and_a_change_of_folder(write):
    source = write("""#include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        volatile int shared, before;
        void *work(void *unused) { for (int i = 0; i < 500000; i++) shared = 0; return 0; }
        int main(void) { pthread_t threads[2]; before = 1;
            if (fork() == 0) return 0;
            wait(0); chdir("/");
            for (int i = 0; i < 2; i++) pthread_create(threads + i, 0, work, 0);
            for (int i = 0; i < 2; i++) pthread_join(threads[i], 0); }""")
    assert by_line(on_host(source, "-pthread")) == {5: (1_000_000, 1_000_000), 6: (1, 0)}
