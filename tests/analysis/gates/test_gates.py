"""diff and budget, and the example of CI that uses them."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import DATA, EXAMPLES, GCC, need
from markdown_it import MarkdownIt

from firmsight import time_program
from firmsight.report.profile import profile_json

pytestmark = pytest.mark.quick

COUNTDOWN = f"program = '{EXAMPLES / 'countdown.s'}'\nboard = 'cortex-m0plus'\nclock_mhz = 1\n"


@pytest.fixture
def stored(write):
    def store(functions, **fields):
        rows = [{"name": name, "calls": 1, "cycles": spent, "self_cycles": spent} for name, spent in functions]
        usual = {"format": "firmsight.profile/1", "board": "cortex-m4", "model": "pipeline", "stop": "returned"}
        return write(
            json.dumps(usual | {"cycles": sum(each["cycles"] for each in rows), "functions": rows} | fields), ".json"
        )

    return store


def test_diff_finds_the_function_that_got_slower(command, write, tmp_path):
    source = write("""__attribute__((noipa)) void wait(int n) { __asm__ volatile("1: sub %0, #1; bne 1b" : "+l"(n)); }
        __attribute__((noipa)) void steady(void) {}
        int main(void) { steady(); wait(TURNS); return 0; }""")
    for turns in (100, 150):
        command(
            "time",
            source,
            "--board",
            "cortex-m0plus",
            "--format",
            "json",
            "-o",
            tmp_path / str(turns),
            "--",
            f"-DTURNS={turns}",
        )
    diff = json.loads(command("diff", tmp_path / "100", tmp_path / "150", "--format", "json").stdout)
    assert [each["name"] for each in diff["functions"]] == ["wait", "main"]
    wait = diff["functions"][0]
    assert wait["new_self_cycles"] - wait["old_self_cycles"] == diff["new_cycles"] - diff["old_cycles"] == 50 * (1 + 2)


@pytest.mark.parametrize(
    ("cycles", "limit", "code"), [(1070, "7", 0), (1071, "7%", 3), (1001, "0", 3), (900, "0", 0), (999, "-1", 3)]
)
def test_max_increase_is_exact(command, stored, cycles, limit, code):
    result = command("diff", stored([("f", 1000)]), stored([("f", cycles)]), f"--max-increase={limit}")
    assert (result.returncode, "over budget" in result.stderr) == (code, bool(code))


@pytest.mark.seeds(3, 100)
def test_the_changes_add_up_to_the_change_of_the_total(command, stored, seed):
    rng = random.Random(seed)
    old, new = ([(rng.choice("abcdefgh"), rng.randrange(4)) for _ in range(8)] for _ in range(2))
    diff = json.loads(command("diff", stored(old), stored(new), "--format", "json").stdout)
    assert (
        sum(each["new_self_cycles"] - each["old_self_cycles"] for each in diff["functions"])
        == diff["new_cycles"] - diff["old_cycles"]
    )
    assert {each["name"] for each in diff["functions"] if each["status"] == "added"} == dict(new).keys() - dict(
        old
    ).keys()


def test_diff_warns_of_other_boards_and_models_and_fails_a_run_that_faulted(command, stored):
    old = stored([("f", 10)])
    result = command("diff", old, stored([("f", 10)], board="cortex-m7", model="learned"))
    assert result.returncode == 0 and "boards differ" in result.stderr and "models differ" in result.stderr
    assert command("diff", old, stored([("f", 1)], stop="fault"), "--max-increase", "5").returncode == 1


def test_an_idle_task_does_not_hide_a_handler_that_got_slower(command, firmware, tmp_path):
    source = """void SysTick_Handler(void) { for (volatile int n = 0; n < TURNS; n++) {} }
        int main(void) { start_tick(8000); for (;;) {} }"""
    for turns in ("100", "200"):
        command(
            "time", firmware(source, f"-DTURNS={turns}"), "--for", "5ms", "--format", "json", "-o", tmp_path / turns
        )
    result = command("diff", tmp_path / "100", tmp_path / "200", "--max-increase", 50, "--format", "json")
    assert result.returncode == 3 and json.loads(result.stdout)["change"] == pytest.approx(1, abs=0.1)


def test_a_name_stays_text_in_markdown(command, stored):
    name = "`a|b` <img src=x> [link](x) @someone **bold**"
    text = command("diff", stored([]), stored([(name, 5)]), "--format", "markdown").stdout
    cells = [each.children for each in MarkdownIt().enable("table").parse(text) if each.type == "inline"]
    assert [(each.type, each.content) for each in cells[-1]] == [("code_inline", name)]


def test_the_first_releases_profile_opens_also_as_powershell_saves_it(command, tmp_path):
    (tmp_path / "wide.json").write_text((DATA / "profile-v1.json").read_text(), "utf-16")
    assert "No function changed" in command("diff", DATA / "profile-v1.json", tmp_path / "wide.json").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[1]", "is no profile"),
        ('{"format": "firmsight.blocks/1"}', "has the format"),
        ('{"format": "firmsight.profile/1", "functions": []}', "lacks the field 'cycles'"),
        ('{"format": "firmsight.profile/1", "functions": [], "cycles": NaN}', "must be a number"),
    ],
)
def test_diff_names_what_is_wrong_with_a_file(command, write, text, message):
    result = command("diff", DATA / "profile-v1.json", write(text, ".json"))
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1


def test_each_benchmark_gets_its_own_verdict(command, write, tmp_path):
    cycles = time_program(EXAMPLES / "countdown.s", call="countdown", args=[100], board="cortex-m0plus").cycles
    file = write(
        f"""{COUNTDOWN}call = "countdown"\nargs = [100]
        [benchmarks]
        exact.budget = {{ cycles = {cycles}, time = "{cycles}us" }}
        "<slow>".budget = {{ cycles = {cycles}, time = "{cycles - 1}us" }}""",
        ".toml",
    )
    result = command("budget", file, "--junit", tmp_path / "junit.xml")
    assert result.returncode == 3 and result.stderr.startswith("over budget: <slow>: time")
    file.write_text(file.read_text() + '\nbroken = { call = "absent", budget = { cycles = 1 } }')
    assert command("budget", file, "--junit", tmp_path / "junit.xml").returncode == 1
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("exact", "system-out"),
        ("<slow>", "failure"),
        ("broken", "error"),
    ]


def test_the_frozen_file_counts_writes_with_paths_relative_to_itself(command, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "rounds.h").write_text("#define ROUNDS 10")
    (tmp_path / "src" / "save.c").write_text("""#include "rounds.h"
        volatile short saved, other;
        void save(int value) { for (int n = 0; n < ROUNDS; n++) saved = value, other = n; }""")
    result = command("budget", shutil.copy(DATA / "benchmarks-v1.toml", tmp_path), "--format", "json")
    used = {each["measure"]: each["used"] for each in json.loads(result.stdout)["benchmarks"][0]["limits"]}
    assert (result.returncode, used["writes"], used["silent_writes"], used["bytes_written"]) == (0, 10, 9, 20)


@pytest.mark.parametrize(
    ("main", "keys", "message"),
    [
        ('start_tick(100000); for (;;) ASM("wfi");', "", "never ends"),
        ('NVIC_ISER = 1; ASM("wfi");', 'until = "Error_Handler"', "waits for an interrupt"),
        ("return 0;", 'until = "Error_Handler"', "without reaching"),
    ],
)
def test_a_run_that_did_less_than_was_meant_does_not_pass(command, write, firmware, main, keys, message):
    image = firmware(f"void SysTick_Handler(void) {{}} int main(void) {{ {main} }}")
    result = command(
        "budget", write(f"[benchmarks.a]\nprogram = '{image}'\n{keys}\nbudget.cycles = 1_000_000_000", ".toml")
    )
    assert result.returncode == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no benchmark"),
        ("[benchmarks.a]", "benchmarks.a.budget is missing"),
        ("[benchmarks.a]\nbudget.cycle = 5", "Did you mean cycles?"),
        ("[benchmarks.a]\nbudget.time = 5", "needs a unit"),
        ("[benchmarks.a]\nbudget.writes = '5'", "must be a whole number"),
        ("[benchmarks.a]\nbudget.writes = 5\nargs = [[1]]", "must be a list"),
        ("format = 'firmsight.benchmarks/2'", "this release reads"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(command, write, text, message):
    result = command("budget", write(COUNTDOWN + text, ".toml"))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1) and message in result.stderr


def test_the_example_workflow_stops_a_change_that_is_slower(tmp_path):
    need(GCC, "git", "make", "yaml")
    import yaml

    job = yaml.safe_load((EXAMPLES / "github-workflow.yml").read_text())["jobs"]["budgets"]
    project = tmp_path / "project"
    summary = tmp_path / "summary.md"
    shutil.copytree(EXAMPLES, project)
    build = f"{GCC} -mcpu=cortex-m4 -mthumb -O2 -g -nostdlib -T firmware.ld firmware.c -o build/app.elf"
    (project / "Makefile").write_text(f"all:\n\tmkdir -p build && {build}\n")
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm base"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    (project / "firmware.c").write_text(
        (EXAMPLES / "firmware.c").read_text().replace("{ ticks++; }", "{ ticks++, presses++; }")
    )
    runner = {"BASE": "HEAD", "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    variables = os.environ | job["env"] | runner | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    scripts = [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install"]
    codes = [subprocess.run(["bash", "-ec", each], cwd=project, env=variables).returncode for each in scripts]
    assert codes == [0, 3, 0] and "`SysTick_Handler`" in summary.read_text()
    assert (project / "report.html").exists() and (project / "budgets.xml").exists()


SOMETIMES_SLOW = """
    volatile uint32_t calls;
    void IRQ0_Handler(void) { if (++calls == 50) for (volatile int n = 0; n < TURNS; n++) {} }
    int main(void) { NVIC_ISER = 1; for (;;) calls; }"""
AT_20_KHZ = ("--interrupt", "0=20kHz", "--for", "10.01ms", "--clock", 80)  # 200 requests, 4,000 cycles apart


def test_every_request_is_served_or_reported_as_lost(firmware):
    profile = time_program(
        firmware(SOMETIMES_SLOW, "-DTURNS=5000"), interrupts={0: "20kHz"}, duration="10.01ms", clock_mhz=80
    )
    (handler,) = profile.handlers
    (lost,) = profile.lost_interrupts
    assert (lost.exception, lost.raised, lost.lost + handler.calls) == ("IRQ 0", 200, 200)
    assert lost.lost == handler.max_cycles // 4000 - 1  # the first that comes during the long call is only late
    assert profile.warnings[0].startswith(f"{lost.lost} of 200 requests of IRQ 0 were lost")


def test_ticks_that_come_while_interrupts_are_masked_are_lost(firmware):
    source = """void SysTick_Handler(void) {}
        int main(void) { ASM("cpsid i"); start_tick(1000); while (CYCCNT < 10500) {} ASM("cpsie i; isb"); }"""
    profile = time_program(firmware(source))
    assert [(each.raised, each.lost) for each in profile.lost_interrupts] == [(10, 9)]
    assert profile.handlers[0].calls == 1


def test_no_gate_passes_a_handler_that_is_slow_once(command, firmware, tmp_path):
    for turns in ("10", "100", "5000"):
        image = firmware(SOMETIMES_SLOW, f"-DTURNS={turns}")
        command("time", image, *AT_20_KHZ, "--format", "json", "-o", tmp_path / turns)
    slower = command("diff", tmp_path / "10", tmp_path / "100", "--max-increase", 5)
    assert slower.returncode == 3 and "the longest call of IRQ0_Handler rose" in slower.stderr
    assert "lost requests" not in slower.stderr
    losing = command("diff", tmp_path / "100", tmp_path / "5000", "--max-increase", 100_000, "--format", "markdown")
    assert losing.returncode == 3 and "the lost requests of IRQ 0 rose from 0" in losing.stderr
    assert command("diff", tmp_path / "5000", tmp_path / "10", "--max-increase", 5).returncode == 0
    budgeted = command("time", image, *AT_20_KHZ, "--budget", "1s")
    assert budgeted.returncode == 1 and "less work than it was given" in budgeted.stderr


def test_no_gate_passes_a_run_that_did_not_get_as_far(command, stored):
    old = stored([("f", 1000)], stop="until", reached="--until")
    for new in (stored([("f", 10)]), stored([("f", 10)], stop="idle")):
        assert command("diff", old, new, "--max-increase", 5).returncode == 1
    missing = ("--call", "sort_values", "--until", "main", "--budget", "1s")
    assert command("time", EXAMPLES / "sort.c", *missing).returncode == 1


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({}, None),
        ({"args": [7]}, "The arguments differ: 5 in"),
        ({"warm_up": 1}, "The values of --warm-up differ: none in"),
        ({"load": {"table": b"\2"}}, "The values of --load differ: table=sha256:"),
        ({"cflags": ["-DSTEP=1", "-fno-inline"]}, "and -fno-inline in"),
    ],
)
def test_diff_says_when_two_runs_were_not_the_same(command, write, change, warning):
    source = write("char table[4]; int f(int n) { return table[0] + n * STEP; }")
    usual = {"call": "f", "args": [5], "load": {"table": b"\1"}, "cflags": ["-DSTEP=1"]}
    files = [write(profile_json(time_program(source, **options)), ".json") for options in (usual, usual | change)]
    warnings = json.loads(command("diff", *files, "--format", "json").stdout)["warnings"]
    assert [warning in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("idling", ['ASM("wfi");', "calls;"])
@pytest.mark.parametrize("enabling", ["NVIC_ISER = 1;", ""])
def test_no_budget_passes_firmware_that_stops_listening(command, firmware, idling, enabling):
    source = f"""volatile uint32_t calls;
        void IRQ0_Handler(void) {{ if (++calls == 11) NVIC_ICER = 1; }}
        int main(void) {{ {enabling} for (;;) {idling} }}"""
    assert command("time", firmware(source), *AT_20_KHZ, "--budget", "1s").returncode == 1


def test_requests_from_before_the_firmware_is_ready_are_not_lost(firmware):
    source = """void IRQ0_Handler(void) {}
        int main(void) { while (CYCCNT < 41000) {} NVIC_ISER = 1; for (;;) ASM("wfi"); }"""
    profile = time_program(firmware(source), interrupts={0: "20kHz"}, duration="1.01ms", clock_mhz=80)
    assert (profile.lost_interrupts, profile.handlers[0].calls) == ((), 11)


def test_a_call_that_has_not_ended_may_be_a_handlers_longest(command, firmware, tmp_path):
    source = SOMETIMES_SLOW.replace("== 50", "== 200")
    for turns in ("0", "5000"):
        options = ("--interrupt", "0=20kHz", "--for", "10.04ms", "--clock", 80, "--format", "json")
        command("time", firmware(source, f"-DTURNS={turns}"), *options, "-o", tmp_path / turns)
    result = command("diff", tmp_path / "0", tmp_path / "5000", "--max-increase", 5)
    assert result.returncode == 3 and "the longest call of IRQ0_Handler rose" in result.stderr
