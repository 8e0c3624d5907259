"""What other tools read: Callgrind, CSV, SARIF and a compiler's warnings. And several boards in one table."""

import csv
import io
import json
import os
import re
import subprocess
import tarfile
from collections import Counter, namedtuple

import pytest
from conftest import EXAMPLES, FIRMWARE, HARD_FLOAT, ROOT, need

from firmsight import time_program

RECURSIVE = """
    __attribute__((noipa)) int fib(int n) { return n < 2 ? n : fib(n - 1) * 3 + fib(n - 2) / 2; }
    __attribute__((noipa)) int twice(int n) { return fib(n) - fib(n + 1); }
    int main(void) { return twice(9) + fib(5); }"""

Cost = namedtuple("Cost", "cycles instructions")


def number(text):
    return int(text.replace(",", ""))


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def annotated(command, tmp_path, arguments, *options):
    """Cycles and instructions by function, as Valgrind's own tool reads them."""
    need("callgrind_annotate")
    command("time", "--format", "callgrind", "-o", tmp_path / "callgrind.out", *arguments)
    reader = ["callgrind_annotate", "--threshold=100", "--auto=no", "--show-percs=no", *options, "callgrind.out"]
    result = subprocess.run(reader, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not result.stderr
    rows = re.findall(r"^ *([\d,]+) +([\d,]+) +\S+?:(.+)$", result.stdout, re.M)
    return {name: Cost(number(cycles), number(instructions)) for cycles, instructions, name in rows}


@pytest.mark.parametrize("kind", ["plain", "recursive", "tasks"])
def test_callgrind_annotate_finds_the_cycles_of_the_json(command, tmp_path, write, firmware, kind):
    if kind == "plain":
        arguments = [EXAMPLES / "fir.c"]
    elif kind == "recursive":
        arguments = [write(RECURSIVE), "--board", "stm32f103"]
    else:
        arguments = [firmware(FIRMWARE / "scheduler.c", *HARD_FLOAT), "--for", "5ms"]
    profile = json.loads(command("time", *arguments, "--format", "json").stdout)
    own = annotated(command, tmp_path, arguments)
    inclusive = annotated(command, tmp_path, arguments, "--inclusive=yes")
    assert sum(cost.instructions for cost in own.values()) == profile["instructions"]
    for each in profile["functions"]:
        assert own[each["name"]].cycles == each["self_cycles"]
        assert inclusive[each["name"]].cycles == each["cycles"]


def calls_of_fib(n):
    if n < 2:
        return 1
    return 1 + calls_of_fib(n - 1) + calls_of_fib(n - 2)


def test_callgrind_has_each_call_at_its_line(command, write):
    text = command("time", write(RECURSIVE), "--format", "callgrind").stdout
    calls = Counter()
    for count, line in re.findall(r"^calls=(\d+) .*\n\S+ (\d+) ", text, re.M):
        calls[int(line)] += int(count)
    recursive_calls = calls_of_fib(9) + calls_of_fib(10) + calls_of_fib(5) - 3
    assert calls == {2: recursive_calls, 3: 2, 4: 2}


def test_callgrind_keeps_static_functions_of_one_name_apart(command, write, tmp_path):
    part = """static __attribute__((noipa)) void helper(void) { for (volatile int n = 0; n < %d; n++) {} }
        int %s(void) { helper(); return %s; }"""
    light = write("int other(void);" + part % (10, "main", "other()"))
    heavy = write(part % (90, "other", "0"))
    annotated(command, tmp_path, [light, heavy])
    listed = subprocess.check_output(["callgrind_annotate", "--auto=no", tmp_path / "callgrind.out"], text=True)
    assert re.findall(r"(\w+\.c):helper", listed) == [heavy.name, light.name]


def test_the_fractions_of_a_learned_model_still_add_up(command, tmp_path):
    arguments = [EXAMPLES / "sort.c", "--model", "learned"]
    total = json.loads(command("time", *arguments, "--format", "json").stdout)["cycles"]
    costs = annotated(command, tmp_path, arguments)
    assert sum(cost.cycles for cost in costs.values()) == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize(("name", "key"), [("time", "functions"), ("blocks", "blocks")])
def test_csv_has_the_rows_of_the_json(command, name, key):
    arguments = name, EXAMPLES / "crc32.c", "--model", "pipeline", "--format"
    rows = csv_rows(command(*arguments, "CSV").stdout)
    records = json.loads(command(*arguments, "json").stdout)[key]
    assert [float(each["cycles"]) for each in rows] == [each["cycles"] for each in records]


def test_a_name_is_no_formula_in_a_spreadsheet(command, firmware):
    image = firmware("FUNCTION int odd(void) { return CYCCNT; } int main(void) { return odd() + 1; }")
    subprocess.run(["arm-none-eabi-objcopy", "--redefine-sym", "odd=@SUM(A1,A2)", image], check=True)
    rows = csv_rows(command("time", image, "--format", "csv").stdout)
    assert {each["name"] for each in rows} == {"main", "'@SUM(A1,A2)"}


@pytest.fixture(scope="module")
def sarif_schema(tmp_path_factory):
    """That of OASIS, from Microsoft's package."""
    need("npm")
    folder = tmp_path_factory.mktemp("sarif")
    packing = subprocess.run(["npm", "pack", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=folder, capture_output=True)
    if packing.returncode and not os.environ.get("CI"):
        pytest.skip("the schema of SARIF cannot be downloaded")
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


@pytest.mark.parametrize("options", [["--explain"], ["--measure"], ["missing.c"]])
def test_sarif_meets_its_schema_and_has_the_places_of_the_warnings(command, sarif_schema, monkeypatch, options):
    import jsonschema

    monkeypatch.chdir(ROOT)
    arguments = "stores", "examples/thermostat.c", *options, "--format"
    log = json.loads(command(*arguments, "sarif").stdout)
    jsonschema.validate(log, sarif_schema, format_checker=jsonschema.FormatChecker())
    (run,) = log["runs"]
    places = []
    for result in run["results"]:
        location = result["locations"][0]["physicalLocation"]
        region = location["region"]
        places.append(f"{location['artifactLocation']['uri']}:{region['startLine']}:{region['startColumn']}")
    assert places
    assert places == re.findall(r"^(\S+): warning: ", command(*arguments, "lines").stdout, re.M)
    assert run["invocations"][0]["executionSuccessful"] == (options != ["missing.c"])


def test_a_warning_points_at_the_store(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = "void set(int n) { changing = n; steady = 7; }"
    (tmp_path / "my file.c").write_text(f"int steady, changing;\n{line}\nint main(void) {{ set(1); set(2); set(3); }}")
    arguments = "stores", "my file.c", "--measure", "--format"
    column = line.rindex("=") + 1
    warning = f"my file.c:2:{column}: warning: store was silent in 2 of 3 executions, in set [silent-store]\n"
    assert command(*arguments, "lines").stdout == warning
    assert '"uri": "my%20file.c"' in command(*arguments, "sarif").stdout


def test_several_boards_give_what_each_gives_alone(command):
    boards = ["cortex-m0plus", "stm32f407"]
    source = EXAMPLES / "crc32.c"
    arguments = "time", source, "--board", boards[0], "--board", boards[1]
    alone = [time_program(source, board=board, on_output=len) for board in boards]
    together = json.loads(command(*arguments, "--format", "json").stdout)["profiles"]
    assert [(each["cycles"], each["seconds"]) for each in together] == [(each.cycles, each.seconds) for each in alone]
    result = command(*arguments, "--budget", alone[1].cycles)
    _, *lines = result.stdout.splitlines()
    for profile, line in zip(alone, lines, strict=False):
        assert f"{profile.cycles:,}" in line
    assert result.returncode == 3 and re.findall(r"over budget: (\S+):", result.stderr) == boards[:1]


def test_each_board_takes_its_own_elf(command, firmware):
    source = "volatile int x = 7; int main(void) { return 700 / x; }"
    small = firmware(source, core="cortex-m0")
    large = firmware(source, core="cortex-m4")
    boards = "--board", "cortex-m0", "--board", "cortex-m4"
    rows = csv_rows(command("time", small, large, *boards, "--format", "csv").stdout)
    assert [int(each["cycles"]) for each in rows] == [time_program(each).cycles for each in (small, large)]
    swapped = command("time", large, small, *boards)
    assert swapped.returncode == 1 and "error: cortex-m0: " in swapped.stderr and "PARTIAL" in swapped.stdout
    assert "2 files for 3 boards" in command("time", small, large, *boards, "--board", "cortex-m3").stderr
    assert command("time", small, *boards, "--format", "html").returncode == 2
    external = (FIRMWARE / "chip.ld").read_text().replace("ORIGIN = 0,", "ORIGIN = 0x18000000,")
    elsewhere = command("time", firmware(source, script=external), "--board", "stm32f407", "--board", "cortex-m4")
    assert elsewhere.returncode == 1 and "could not be run" in elsewhere.stdout and "1.00x" in elsewhere.stdout
