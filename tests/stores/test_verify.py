"""Guards change no result, and skip the writes that they should."""

import re
import subprocess

import pytest
from conftest import DATA, GCC, M7, need, printed, run_native, run_qemu

from firmsight import measure_stores
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.verify.nvm import parse_nvm
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.verifier import Verifier

LEVELS = pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])


def guard_all(compiler, *arguments, nvm=()):
    """Returns the line of each guarded store."""
    need(compiler)
    lines = []
    verifier = Verifier(Policy.ALL, 10, parse_nvm(nvm), on_guard=lambda place, _: lines.append(place.line))
    assert wrap_compiler(compiler, list(map(str, arguments)), verifier.rewrite, pytest.fail) == 0
    return lines


def program(seed):
    """Each loop counts its trips in the checksum. One with no result would pass for a delay, and get no guards."""
    return re.sub(r"^ +(for|while|do) .*\{$", r"\g<0> checksum++;", generate(seed, DEFAULT_MIX), flags=re.M)


@pytest.fixture
def guarded(write, link):
    """An ELF of these sources, each compiled apart under `all` and linked by GCC."""

    def build(*sources, nvm=(), flags=("-O2",)):
        paths = [write(source) for source in sources]
        for path in paths:
            guard_all(GCC, *M7, "-g", *flags, "-c", path, "-o", path.with_suffix(".o"), nvm=nvm)
        return link(*(path.with_suffix(".o") for path in paths))

    return build


def written(image, memory, **options):
    """The bytes written there, and how many of them were silent."""
    regions = measure_stores(image, nvm=[memory], **options).regions
    all_bytes = sum(region.bytes for region in regions)
    silent_bytes = sum(region.silent_bytes for region in regions)
    return all_bytes, silent_bytes


@LEVELS
@pytest.mark.seeds(3, 500)
def test_a_generated_program_prints_what_gccs_build_does(write, tmp_path, seed, level):
    source = write(program(seed))
    arguments = ["-w", level, "-ffp-contract=off", source, "-lm", "-o", tmp_path / "guarded"]
    assert guard_all("gcc", *arguments)
    assert subprocess.check_output([tmp_path / "guarded"], text=True) == run_native(source, "-ffp-contract=off").stdout


@LEVELS
@pytest.mark.seeds(1, 100)
def test_on_cortex_m_too(write, guarded, seed, level):
    source = program(1000 + seed)
    image = guarded(source, flags=("-w", level, "-ffp-contract=off"))
    expected = run_native(write(source), "-ffp-contract=off").stdout
    assert expected
    assert run_qemu(image).stdout == expected


@LEVELS
@pytest.mark.parametrize("flags", [(), ("-fno-builtin",)])
def test_awkward_stores_give_the_same_bytes(write, tmp_path, guarded, level, flags):
    source = write((DATA / "awkward_stores.c").read_text())
    expected = run_native(source).stdout
    # With no check, with one that always passes, and with one that never does.
    for nvm in ((), ["0x1000+0x7fffffffffff"], ["0x10+16"]):
        assert guard_all("gcc", level, *flags, source, "-o", tmp_path / "guarded", nvm=nvm)
        assert subprocess.check_output([tmp_path / "guarded"], text=True) == expected
    if not flags:
        assert printed(guarded(source.read_text(), flags=[level]))[1] == expected


def test_a_packed_store_faults_on_no_core_that_lacks_unaligned_access(write):
    source = write("struct __attribute__((packed)) s { char c; int x; }; void f(struct s *p, int x) { p->x = x; }")
    assembly = source.with_suffix(".s")
    assert guard_all(GCC, "-mcpu=cortex-m0", "-mthumb", "-O2", "-S", source, "-o", assembly)
    assert "ldrb" in assembly.read_text()
    assert "\tldr\t" not in assembly.read_text()


def test_volatile_and_atomic_stores_are_left_alone(write):
    source = write(
        "struct big { int x[9]; }; volatile int v; _Atomic int a; int plain; volatile struct big b;\n"
        "void f(struct big *p) { v = 1; a = 2; __atomic_store_n(&plain, 3, __ATOMIC_RELAXED); b.x[1] = p->x[1]; }\n"
        "void g(void) { plain = 4; }"
    )
    assert guard_all("gcc", "-O2", "-c", source, "-o", source.with_suffix(".o")) == [3]


@LEVELS
@pytest.mark.parametrize("words", [4, 64])
@pytest.mark.parametrize("copy", ["saved = now", "memcpy(&saved, &now, size)", "memmove(&saved, &now, size)"])
def test_a_checkpoint_in_which_three_words_changed_writes_three(guarded, level, words, copy):
    source = f"""#include <string.h>
    struct {{ int word[{words}]; }} saved, now = {{{{1, 0, 1, 1}}}}; size_t size = sizeof now;
    int main(void) {{ {copy}; }}"""
    assert written(guarded(source, flags=[level]), "saved") == (12, 0)


def test_a_fill_and_a_wide_store_write_only_the_words_that_differ(guarded):
    source = """#include <string.h>
    struct { int word[30]; long long wide; } saved = {{[7] = 1, [29] = 1}, 5};
    int main(void) { memset(saved.word, 0, sizeof saved.word); saved.wide = 6; }"""
    assert written(guarded(source), "saved") == (12, 0)


SETTER = "void set(int *p) { *p = 0; }"
USER = """void set(int *p); __attribute__((section(".nvm"))) static int kept[4] = {0, 0, 0, 1}; int other[4];
int main(void) { for (int i = 0; i < 4; i++) set(&kept[i]), set(&other[i]); }"""


@pytest.mark.parametrize("nvm", [".nvm", "nvm", "kept"])
def test_a_pointer_from_another_file_is_guarded_only_inside_that_memory(guarded, nvm):
    image = guarded(SETTER, USER, nvm=[nvm])
    assert written(image, ".nvm") == (4, 0)
    assert written(image, "other") == (16, 16)


def test_a_range_is_checked_to_the_byte(guarded):
    source = "int main(void) { for (int *p = (int *)0x20100000; p < (int *)0x20100020; p++) set(p); }"
    clear = "void clear(void) { for (int i = 0; i < 8; i++) ((volatile int *)0x20100000)[i] = 0; }"
    image = guarded(SETTER, f"void set(int *); {source} {clear}", nvm=["0x20100004-0x2010000c", "0x20100014+4"])
    assert written(image, "0x20100000+32", setup="clear") == (20, 20)


def test_stores_that_surely_miss_that_memory_get_no_guard(write):
    source = write(
        '__attribute__((section(".nvm"))) int kept[9]; int other[9]; extern int elsewhere; void use(int *);\n'
        "void f(int i) { kept[i] = 1; }\nvoid g(int i) { other[i] = 1; }\n"
        "void h(int i) { int local[9]; local[i] = 1; use(local); }\nvoid k(void) { elsewhere = 1; }"
    )
    assert guard_all("gcc", "-O2", "-c", source, "-o", source.with_suffix(".o"), nvm=[".nvm"]) == [2, 5]


def test_types_and_calls_agree_with_gccs_objects(write, link):
    shared = """#include <stdint.h>
    enum mode { ON }; struct s { uint_fast8_t a; enum mode m; char c; int_fast16_t b; float f; };
    void fill(struct s *p, unsigned long n, float f);"""
    ours = write(shared + "void fill(struct s *p, uint32_t n, float f) { p->a = p->b = n; p->c = 3; p->f = f; }")
    theirs = write(
        shared + "int main(void) { struct s s; fill(&s, 70000, 2); return s.a + s.b + s.c + s.f != 140005; }"
    )
    assert guard_all(GCC, *M7, "-O2", "-c", ours, "-o", ours.with_suffix(".o"))
    assert run_qemu(link(theirs, ours.with_suffix(".o"))).returncode == 0


def test_with_no_float_flag_the_fpu_is_not_used_as_with_gcc(write):
    source = write("void f(float *p) { *p *= 3; }")
    assert guard_all(GCC, "-mcpu=cortex-m4", "-O2", "-S", source, "-o", source.with_suffix(".s"))
    assert "__aeabi_fmul" in source.with_suffix(".s").read_text()


@pytest.mark.seeds(0, 7)
def test_real_packages_pass_their_own_tests(tmp_path, seed):
    """It downloads them."""
    from firmsight.lab.stores.download import archive_of, unpacked
    from firmsight.lab.stores.host_runs import command_lines, host_build, run_command
    from firmsight.lab.stores.recipes import load_recipes

    packages = ["cjson", "expat", "libyaml", "lua5.4", "lz4", "lzo2", "zlib"]
    (recipe,) = load_recipes([packages[seed]])
    root = unpacked(recipe, archive_of(recipe, tmp_path / "archives"), tmp_path / "package")
    build = host_build(recipe, root, tmp_path / "build", "-O2", Verifier(Policy.ALL, 10).rewrite)
    runs = [run_command(command, root, {}) for *_, command in command_lines(recipe, build)]
    assert runs
    assert not build.failures
