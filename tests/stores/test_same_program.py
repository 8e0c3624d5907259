"""firmsight cc keeps the program that the named compiler would build. GCC alone is the reference throughout."""

import subprocess

import pytest
from conftest import FAULTS, GCC, HARD_FLOAT, M7, cli, need, printed, run_qemu
from elftools.elf.elffile import ELFFile

from firmsight import FirmsightError, measure_savings, measure_stores, time_program
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.verify.nvm import parse_nvm
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.verifier import Verifier

need(GCC, "gcc")

M4 = ["-mcpu=cortex-m4", "-mthumb", *HARD_FLOAT]
STORE = "int kept; void keep(int value) { kept = value; }\n"


class Compiled:
    """A file through firmsight cc with every store guarded, and through the compiler alone."""

    def __init__(self, source, folder, *flags, compiler=GCC, nvm=()):
        self.warnings = []
        self.guards = []
        self.ours = folder / f"{source.stem}.o"
        self.theirs = folder / f"{source.stem}.gcc.o"
        verifier = Verifier(Policy.ALL, 10, parse_nvm(nvm), on_guard=lambda place, _: self.guards.append(place))
        arguments = [*flags, "-c", str(source), "-o"]
        assert wrap_compiler(compiler, [*arguments, str(self.ours)], verifier.rewrite, self.warnings.append) == 0
        subprocess.run([compiler, *arguments, self.theirs], check=True, capture_output=True)

    def assert_untouched(self, cause):
        (warning,) = self.warnings
        assert "compiled unchanged" in warning
        assert cause in warning
        assert "\n" not in warning
        assert self.ours.read_bytes() == self.theirs.read_bytes()
        assert not self.guards

    def assert_guarded(self):
        assert self.warnings == []
        assert self.guards
        assert self.ours.read_bytes() != self.theirs.read_bytes()


@pytest.fixture
def compiled(write, tmp_path):
    """For a Cortex-M4 at -O2 unless the flags say otherwise, beside a store that gets a guard."""
    return lambda text, *flags: Compiled(write(STORE + text), tmp_path, *M4, "-O2", "-w", *flags)


def test_a_delay_loop_takes_as_long_as_with_gcc(tmp_path):
    result = Compiled(FAULTS / "delay_loop.c", tmp_path, *M4, "-O2")
    result.assert_untouched("optimize")
    # Two loops of 10,000 trips at -O0, each of which loads, adds, stores, compares and branches.
    assert time_program(result.ours, board="stm32f407").cycles > 20_000 * 5


def test_floats_round_as_with_gcc(tmp_path, link):
    fused = Compiled(FAULTS / "fused_multiply.c", tmp_path, *M7, "-O2")
    fused.assert_untouched("-ffp-contract=off")
    # The float nearest to 1/3, times 3, is 1 + 2^-25.
    assert printed(link(fused.ours))[1] == "33000000 33000000\n"


@pytest.mark.parametrize("flag", ["-ffp-contract=off", "-std=c11", "-O0"])
def test_where_gcc_fuses_nothing_neither_does_the_guarded_build(tmp_path, link, flag):
    result = Compiled(FAULTS / "fused_multiply.c", tmp_path, *M7, "-O2", flag)
    result.assert_guarded()
    for object_file in (result.ours, result.theirs):
        assert run_qemu(link(object_file)).stdout == "00000000 00000000\n"


REGISTERS = "struct r { short a, b; int c, d; }; volatile struct r *const r = (void *)0x40000000;\n"
CANNOT_BE_KEPT = {
    "attribute from a macro": (
        "#define SLOW __attribute__((used, __optimize__(0)))\nSLOW void f() {}",
        "",
        "'optimize'",
    ),
    "standard attribute": ('[[gnu::optimize("O0")]] void f(void) {}', "-std=c2x", "'optimize'"),
    "pragma from a macro": ('#define SLOW _Pragma("GCC optimize(0)")\nSLOW void f() {}', "", "#pragma GCC optimize"),
    "byte order": ('struct __attribute__((scalar_storage_order("big-endian"))) s { int a; };', "", "scalar_storage"),
    "attribute of clang": ("__attribute__((optnone)) void f(void) {}", "", "'optnone'"),
    "pragma of clang": ('#pragma clang section bss=".other"\nint x;', "", "#pragma clang section"),
    "empty loop": ("void f(int n) { while (n--); }", "-O0", "only waits"),
    "nested loops": (
        "void f(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < 99; j++); }",
        "-Og",
        "only waits",
    ),
    "volatile counter": ("void f(void) { for (volatile int i = 0; i < 999; i++); }", "", "only waits"),
    "global counter": ("volatile int n; void f(void) { for (n = 0; n < 999; n++); }", "", "only waits"),
    "nops": ('static void nop() { asm("nop"); } void f(int n) { while (n--) nop(); }', "", "only waits"),
    "plain flag": ("int ready; void f(void) { while (!ready); }", "-Og", "only waits"),
    "fast math": ("float f(float a) { return a / 3; }", "-ffast-math", "-ffast-math"),
    "finite math": ("int f(float a) { return a != a; }", "-Ofast", "-Ofast"),
    "volatile struct": (REGISTERS + "void f(struct r *p) { *r = *p; }", "", "volatile struct"),
    "volatile literal": (REGISTERS + "void f(int x) { *r = (struct r){1, 2, x, 4}; }", "", "volatile"),
    "volatile members": ("struct s { volatile short a[4]; } x, y; void f(void) { x = y; }", "", "volatile struct"),
    "volatile bit-field": (
        "struct s { volatile unsigned a : 8; char b; } *p; void f(void) { p->a = 1; }",
        "",
        "in width",
    ),
    "order of calls": ("int g(void), h(void), a[9]; void f(void) { a[g()] = h(); }", "", "another order"),
    "wide bit-field": ("struct { long long unsigned a : 40; } s; long long f() { return s.a << 8; }", "", "bit-field"),
    "register in assembly": ('int f(int x) { asm("adds r0, #1"); return x; }', "", "which register"),
    "register variable": ('int f(void) { register int link asm("lr"); return link; }', "", "'link' to lr"),
    "code in RAM": ('__attribute__((section(".RamFunc"))) void f(void) {}', "", ".RamFunc"),
    "C in a naked function": ("__attribute__((naked)) void f(void) { keep(1); }", "", "naked"),
    "setjmp": ("#include <setjmp.h>\njmp_buf b; int f(void) { return setjmp(b); }", "-O0", "setjmp"),
    "folded by GCC": ("double f(void) { return __builtin_tgamma(0.3); }", "", "tgamma"),
    "builtin of GCC": ("int f(int x) { return __builtin_speculation_safe_value(x); }", "", "__builtin_speculation"),
    "no library": ("int f(char *p) { int n = 0; while (p[n]) n++; return n; }", "-nostdlib -O1", "strlen"),
    "flag that clang ignores": ("", "-funsigned-bitfields", "-funsigned-bitfields"),
    "flag that clang accepts": ("", "-fstack-check", "-fstack-check"),
    "assembler's symbol": ("", "-Wa,--defsym,X=1", "--defsym"),
}


@pytest.mark.parametrize("name", CANNOT_BE_KEPT)
def test_a_file_whose_meaning_cannot_be_kept_is_gccs_byte_for_byte(compiled, name):
    text, flags, cause = CANNOT_BE_KEPT[name]
    compiled(text, *flags.split()).assert_untouched(cause)


def test_a_pragma_in_a_system_header_counts(compiled, tmp_path):
    (tmp_path / "vendor.h").write_text('#pragma GCC optimize("O0")\n')
    compiled("#include <vendor.h>\n", "-isystem", str(tmp_path)).assert_untouched("#pragma GCC optimize")


ORDINARY_FIRMWARE = """
#include <arm_acle.h>
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#pragma GCC diagnostic ignored "-Wunused"
typedef struct { volatile uint32_t status; volatile uint16_t data, spare; volatile uint32_t mode : 4, : 28; } Uart;
#define UART ((Uart *)0x40001000)
__attribute__((always_inline)) static inline
void mask(uint32_t m) { asm volatile("msr primask, %0" :: "r"(m) : "memory"); }
__attribute__((naked)) void PendSV_Handler(void) { asm("mrs r0, psp; bx lr"); }
__attribute__((weak)) void Default_Handler(void) { for (;;); }
const char *note = "#pragma GCC optimize __attribute__((optimize))";
volatile int ticks;
int send(const char *text) {
    while (!(UART->status & 1));
    for (int start = ticks; ticks - start < 5;) asm("wfi");
    mask(1);
    while (*text) UART->data = *text++;
    UART->mode = 3;
    return UART->status;
}
int has(const int *p, int x) { for (int i = 0; i < 9; i++) if (p[i] == x) return 1; return 0; }
int call(int x) { register int r0 asm("r0") = x; asm volatile("svc 1" : "+r"(r0)); return r0; }
float half(float x) { return x / 2; }
"""


@pytest.mark.parametrize("flags", ["-O0", "-Og -g3 -fdata-sections -ffunction-sections", "-Os -ffast-math"])
def test_ordinary_firmware_is_still_guarded(compiled, flags):
    compiled(ORDINARY_FIRMWARE, *flags.split()).assert_guarded()


@pytest.mark.parametrize(
    "target",
    [
        "-mcpu=cortex-m0plus -mthumb",
        "-march=armv7-m -mthumb -fno-short-enums",
        "-mcpu=cortex-m33 -mfloat-abi=softfp -mfpu=fpv5-sp-d16",
        "-mcpu=cortex-m7 -mfloat-abi=hard --specs=nano.specs",
    ],
)
def test_code_for_other_cores_is_guarded(write, tmp_path, target):
    Compiled(write(STORE), tmp_path, *target.split(), "-Os").assert_guarded()


def test_the_guarded_file_takes_gccs_branches_and_sizes(write, tmp_path, link):
    source = write(
        STORE
        + """#include <stdint.h>
        #include <stdio.h>
        #if defined __clang__ || __has_feature_of_clang || !__has_attribute(noipa)
        #define WHO "clang"
        #else
        #define WHO "gcc"
        #endif
        enum small { ONE };
        int main(void) {
            printf("%s %d %s %s %d %d ", WHO, __GNUC__, __VERSION__, __PRETTY_FUNCTION__, __LINE__, TWICE);
            printf("%d %d %d\\n", sizeof(enum small), sizeof(int_fast8_t), _Generic((int32_t)0, long: 1, default: 2));
        }"""
    )
    result = Compiled(source, tmp_path, *M7, "-O2", "-w", "-DTWICE=2", "-Dkept=kept[1]", "-Dvalue=value")
    result.assert_guarded()
    expected = run_qemu(link(result.theirs)).stdout
    assert expected
    assert run_qemu(link(result.ours)).stdout == expected


def layout(path):
    places = {}
    with path.open("rb") as file:
        elf = ELFFile(file)
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():
            if symbol.name.startswith("v_"):
                section = elf.get_section(symbol["st_shndx"])
                places[symbol.name] = (symbol["st_value"], section["sh_type"], section["sh_addralign"])
    return places


def test_variables_lie_where_gcc_puts_them(compiled):
    result = compiled(
        """#define IN(name) __attribute__((section(name)))
        IN(".nvm") char v_tag[3] = "a"; IN(".nvm") short v_count = 1; IN(".nvm") char v_log[5];
        IN(".noinit") int v_boots; char v_buffer[64];""",
        "-fdata-sections",
    )
    result.assert_guarded()
    assert layout(result.ours) == layout(result.theirs)


@pytest.mark.parametrize("more", ["", "void set(int *); void wait(int n) { saved[0] = n; while (n--); }"])
@pytest.mark.parametrize("nvm", ["saved", "nvm"])
def test_a_file_that_stays_gccs_still_tells_others_where_its_variable_is(write, tmp_path, link, nvm, more):
    setter = Compiled(write("void set(int *p) { *p = 0; }"), tmp_path, *M7, "-O2", nvm=[nvm])
    text = """void set(int *); __attribute__((section(".nvm"))) static int saved[4] = {0, 0, 0, 1};
        int main(void) { for (int i = 0; i < 4; i++) set(&saved[i]); }"""
    owner = Compiled(write(text + more), tmp_path, *M7, "-O2", "-g", nvm=[nvm])
    with owner.ours.open("rb") as ours, owner.theirs.open("rb") as theirs:
        for name in (".text", ".text.startup"):
            assert ELFFile(ours).get_section_by_name(name).data() == ELFFile(theirs).get_section_by_name(name).data()
    measured = measure_stores(link(setter.ours, owner.ours), nvm=[".nvm"])
    assert sum(region.bytes for region in measured.regions) == 4


def test_an_object_with_guards_links_with_those_of_lto(write, tmp_path, link):
    ours = Compiled(write(STORE), tmp_path, *M7, "-O2", "-flto")
    main = write("extern int kept; void keep(int); int main(void) { keep(7); return kept; }")
    assert ours.guards
    assert run_qemu(link(ours.ours, main, "-O2", "-flto")).returncode == 7


@pytest.mark.parametrize("flags", [[], ["-Werror"]])
@pytest.mark.parametrize("stage", [["-c"], ["-shared", "-fPIC"]])
def test_warnings_of_the_optimiser_are_given_once_with_the_exit_code(write, tmp_path, flags, stage):
    source = write(STORE + "int a[4]; int f(void) { int i = 5; return a[i]; }")
    command = ["gcc", "-O2", "-Wall", "-MMD", *flags, *stage, source, "-o", tmp_path / "out"]
    theirs = subprocess.run(command, capture_output=True, text=True)
    dependencies = {path: path.read_text() for path in tmp_path.glob("*.d")}
    ours = cli("cc", "--verify", "all", *command)
    assert "array-bounds" in theirs.stderr
    assert ours.returncode == theirs.returncode
    assert ours.stderr == theirs.stderr
    assert {path: path.read_text() for path in tmp_path.glob("*.d")} == dependencies


def test_a_failure_of_our_own_leaves_no_unguarded_object(write, tmp_path):
    verifier = Verifier(Policy.PREDICTED, 10, model_folder=tmp_path / "missing")
    with pytest.raises(FirmsightError):
        wrap_compiler("gcc", ["-c", str(write(STORE)), "-o", str(tmp_path / "out.o")], verifier.rewrite, pytest.fail)
    assert not (tmp_path / "out.o").exists()


def test_savings_gets_no_credit_for_a_delay_that_clang_would_delete():
    result = measure_savings(FAULTS / "delay_loop.c", board="stm32f407")
    assert len({(build.cycles, build.guards) for build in result.builds}) == 1
    assert result.best == "none"
    assert "compiled unchanged" in result.warnings[0]
