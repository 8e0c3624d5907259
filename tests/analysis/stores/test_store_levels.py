"""The optimisation level at which stores are judged."""

import json

import pytest
from conftest import GCC, need

from firmsight import measure_stores, predict_stores

pytestmark = pytest.mark.quick

# Any optimiser drops the first store.
TWICE = "int x;\nint main(void) { x = 1; x = 2; return 0; }\n"


@pytest.fixture
def project(tmp_path):
    """Files of these names, and a database that lists those with flags."""

    def make(**flags):
        entries = []
        for name, given in flags.items():
            (tmp_path / f"{name}.c").write_text(TWICE)
            if given is not None:
                entries.append({"directory": ".", "file": f"{name}.c", "command": f"{GCC} {given} -c {name}.c"})
        (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
        return tmp_path

    return make


@pytest.mark.parametrize("judge", [predict_stores, measure_stores])
@pytest.mark.parametrize(
    ("built", "given", "level", "stores"),
    [("-O0 -Os", [], "-Os", 1), ("-O", [], "-O1", 1), ("", [], "-O0", 2), ("-O2", ["-O0"], "-O0", 2)],
)
def test_the_level_is_the_builds_unless_a_flag_gives_another(project, judge, built, given, level, stores):
    result = judge(project(a=built) / "a.c", cflags=given)
    assert (result.optimisation, len(result.stores)) == ((level,), stores)
    assert not any("Give your build's" in each for each in result.assumptions)


def test_a_file_that_the_database_lacks_takes_the_level_of_most_others(project):
    folder = project(a="-O3", b="-Os", c="-Os", new=None)
    result = predict_stores(folder / "new.c")
    assert (result.optimisation, len(result.stores)) == (("-Os",), 1)
    assert predict_stores(folder).optimisation == ("-O3", "-Os")


def test_gcc_measures_at_the_level_that_was_judged(project):
    need(GCC)
    result = measure_stores(project(a="-Os", new=None) / "new.c", cc=GCC)
    assert (result.optimisation, result.regions[0].executions) == (("-Os",), 1)


@pytest.mark.parametrize("options", [[], ["--measure"]])
def test_text_and_json_name_the_level_and_say_when_none_was_given(write, command, options):
    source = write(TWICE)
    text = command("stores", source, *options).stdout
    assert "judged at -O0\n" in text and "Give your build's" in text
    report = json.loads(command("stores", source, *options, "--format", "json", "--", "-O2").stdout)
    assert report["optimisation"] == ["-O2"]
