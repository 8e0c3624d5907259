"""Which stores each policy guards, and what firmsight savings reports of them."""

import json
import subprocess

import pytest
from conftest import EXAMPLES, GCC, M7, cli, need

from firmsight import FirmsightError, measure_savings
from firmsight.report.savings import savings_text
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.instrument import instrument
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.profile import read_profile
from firmsight.stores.verify.verifier import Verifier

need("gcc", GCC)

# Line 4 is silent 7 times in 8, line 5 every other time and line 6 never. Line 7 changes one word in 16.
KNOWN = """struct big { int word[16]; } saved, now; int rare, half, count;
__attribute__((noinline)) void step(int i) {
    now.word[0] = i + 1;
    rare = (i + 1) / 8;
    half = (i + 1) / 2;
    count++;
    saved = now;
}
int main(void) { for (int i = 0; i < 80; i++) step(i); return 0; }
"""


def guarded_lines(source, policy, cost, profile=None, warn=pytest.fail, level="-O2"):
    lines = set()
    verifier = Verifier(
        policy=policy,
        write_cost=cost,
        profile=read_profile(profile) if profile else None,
        warn=warn,
        on_guard=lambda location, _: lines.add(location.line),
    )
    assert wrap_compiler(GCC, [*M7, level, "-c", str(source), f"-o{source}.o"], verifier.rewrite, pytest.fail) == 0
    return lines


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """The program, and a profile of each kind."""
    folder = tmp_path_factory.mktemp("profiles")
    source = folder / "known.c"
    source.write_text(KNOWN)
    wrap_compiler("gcc", [str(source), "-o", str(folder / "host")], instrument, pytest.fail)
    subprocess.run([folder / "host"], env={"FIRMSIGHT_COUNTS": folder / "host.profile"}, check=True)
    subprocess.run([GCC, *M7, "-O1", "-g", "--specs=rdimon.specs", source, "-o", folder / "elf"], check=True)
    for name, program in {"source": source, "elf": folder / "elf"}.items():
        assert not cli("stores", program, "--measure", "--format", "json", "-o", folder / f"{name}.profile").returncode
    return source


@pytest.mark.parametrize("kind", ["host", "source", "elf"])
def test_a_profile_guards_the_stores_whose_measured_share_pays(measured, kind):
    profile = measured.with_name(f"{kind}.profile")
    for cost, lines in {1.02: set(), 1.1: {7}, 1.5: {4, 7}, 75: {4, 5, 7}}.items():
        assert guarded_lines(measured, Policy.PROFILE, cost, profile) == lines


@pytest.mark.parametrize("kind", ["host", "source", "elf"])
def test_a_profile_follows_a_file_that_moves_and_is_stale_after_an_edit(measured, tmp_path, kind):
    profile = measured.with_name(f"{kind}.profile")
    warnings = []
    copy = tmp_path / measured.name
    copy.write_bytes(KNOWN.replace("\n", "\r\n").encode())
    assert guarded_lines(copy, Policy.PROFILE, 1.5, profile) == {4, 7}
    copy.write_text("\n" + KNOWN)
    assert guarded_lines(copy, Policy.PROFILE, 1.5, profile, warnings.append) == set()
    assert len(warnings) == 1 and f"stale for {copy}" in warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("executions,silent\n", "damaged, or no profile"),
        ("[]", "damaged, or no profile"),
        ('{"format": "firmsight.profile/1"}', "has the format firmsight.profile/1"),
        ('{"format": "firmsight.stores/1", "stores": [{"file": "a.c", "line": 1}]}', "no counts"),
    ],
)
def test_a_bad_profile_gets_its_cause_named(write, text, message):
    with pytest.raises(FirmsightError, match=message):
        read_profile(write(text, ".json"))


def test_predictions_guard_more_as_writes_get_dearer_and_rules_guard_a_sure_case(write):
    source = write(
        "#include <string.h>\nstruct s { int a, b, c[9]; };\nvoid f(struct s *p) { memset(p, 0, sizeof *p);\n"
        "p->a = 0; }\nvoid g(struct s *p) { p->b++; }"
    )
    for cost, lines in {1.02: set(), 2: {4}, 20: {3, 4}}.items():
        assert guarded_lines(source, Policy.PREDICTED, cost, level="-O0") == lines
    assert guarded_lines(source, Policy.RULES, 2, level="-O0") == {4}


def traffic_of(build):
    return build.reads, build.writes, build.bytes_written, build.energy


def test_savings_are_what_counting_by_hand_gives(measured):
    result = measure_savings(measured, nvm=["saved", "rare"], write_cost=10, cycle_cost=0.5)
    builds = {each.policy: each for each in result.builds}
    assert list(builds) == ["none", "clang", "all", "rules", "predicted", "profile"]
    assert traffic_of(builds["none"]) == (0, 80 * 17, 80 * 68, 80 * 170)
    assert traffic_of(builds["profile"]) == (80 * 17, 80 + 10, 360, 80 * 17 + 900)
    assert (builds["all"].most_written_symbol, builds["all"].most_writes) == ("saved", 80)
    assert builds["all"].cycles > builds["none"].cycles and builds[result.best].guards
    added_cycles = builds["profile"].cycles - builds["none"].cycles
    assert builds["none"].net_energy == 80 * 170
    assert builds["profile"].net_energy == 80 * 17 + 900 + added_cycles / 2
    assert all(each.same_result for each in result.builds) and not result.warnings


# Each of 20 steps reads and writes `count`, and writes `steady`.
STEPS = """int steady, count;
__attribute__((noinline)) void step(void) {
    steady = 7;
    count++;
}
int main(void) { for (int i = 0; i < 20; i++) { step(); __asm__ volatile("" ::: "memory"); } return 0; }
"""


def test_savings_count_from_a_place(write):
    result = measure_savings(write(STEPS), board="stm32f103", nvm=["steady", "count"], start_from="step:6")
    traffic = {each.policy: (each.reads, each.writes) for each in result.builds}
    # Of the last 15 steps, each finds `steady` at 7 already, so a guard turns that write into a read.
    assert traffic["none"] == (15, 30)
    assert traffic["profile"] == (30, 15)
    assert all(each.same_result for each in result.builds)


def test_the_command_counts_between_from_and_until(write, command):
    span = ["--from", "step:6", "--until", "step:11"]  # the second is counted from the first
    done = command("savings", write(STEPS), "--board", "stm32f103", "--nvm", "steady", *span, "--format", "json")
    writes = {each["policy"]: each["writes"] for each in json.loads(done.stdout)["builds"]}
    assert (writes["none"], writes["all"]) == (10, 0)


def test_a_profile_spares_the_pointers_that_never_reached_that_memory(write):
    source = write(
        "int saved[9], other[9];\n__attribute__((noinline)) void keep(int *p) { *p = 0; }\n"
        "__attribute__((noinline)) void clear(int *p) { *p = 0; }\n"
        "int main(void) { for (int i = 0; i < 9; i++) keep(saved + i), clear(other + i); return 0; }"
    )
    builds = {each.policy: (each.guards, each.writes) for each in measure_savings(source, nvm=["saved"]).builds}
    assert (builds["none"], builds["all"], builds["profile"]) == ((0, 9), (2, 0), (1, 0))


def test_savings_say_when_guarding_does_not_pay(measured):
    assert "Guarding does not pay here" in cli("savings", measured, "--nvm", "count").stdout


def test_the_logger_saves_most_of_its_energy_with_no_toolchain(no_toolchain):
    options = ["--nvm", ".nvm", "--memory", "pcm", "--format", "json"]
    report = json.loads(cli("savings", EXAMPLES / "logger.c", *options).stdout)
    energies = {each["policy"]: each["energy"] for each in report["builds"]}
    assert report["best"] == "predicted" and energies["predicted"] < energies["none"] / 4


def test_guards_whose_cycles_cost_more_than_their_writes_save_are_not_recommended():
    result = measure_savings(EXAMPLES / "logger.c", nvm=[".nvm"], on_output=len)
    builds = {each.policy: each for each in result.builds}
    # In picojoules: 4.03 for a read of RRAM, and 19.5 uA/MHz at 3.3 V for a cycle.
    saved = 4.03 * (builds["none"].energy - builds["all"].energy)
    spent = 19.5 * 3.3 * (builds["all"].cycles - builds["none"].cycles)
    assert 0 < saved < spent
    assert 4.03 * (builds["all"].net_energy - builds["none"].net_energy) == pytest.approx(spent - saved, rel=0.01)
    assert result.best == "none"
    text = savings_text(result)
    assert "a cycle costs 15.9 reads: 64 pJ (ST's STM32U575" in text
    assert "does not pay here" in text and "break even" in text


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf")])
def test_a_bad_cost_of_a_cycle_is_named(cost):
    with pytest.raises(FirmsightError, match="cost of a cycle"):
        measure_savings(EXAMPLES / "logger.c", cycle_cost=cost)


def test_a_build_with_another_result_is_named_and_fails_the_command(write):
    result = cli("savings", write("int x; int main(void) { x = 0; return *(unsigned short *)((int)main - 1); }"))
    assert result.returncode == 1 and "returned or printed something else" in result.stderr
    assert "no verdict" in result.stdout
