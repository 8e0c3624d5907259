import re

import pytest
from conftest import cli, run_native

from firmsight import FirmsightError
from firmsight.lab.generator.mix import DEFAULT_MIX, parse_mix
from firmsight.lab.generator.program import generate

pytestmark = pytest.mark.quick

SANITIZERS = [
    "-fsanitize=undefined,address,float-cast-overflow,float-divide-by-zero,bounds-strict",
    "-fno-sanitize-recover=all",
]


def random_parts(*settings):
    """The generated functions of many programs, without the fixed code around them."""
    programs = (generate(seed, parse_mix(settings)) for seed in range(40))
    return "".join(text[text.index("function0(") : text.index("void work(")] for text in programs)


@pytest.mark.seeds(12, 300)
def test_a_program_is_clean_under_ubsan_and_asan(write, seed):
    mix = DEFAULT_MIX if seed % 3 else dict.fromkeys(DEFAULT_MIX, 1.0)  # the rare parts too
    result = run_native(write(generate(seed, mix)), *SANITIZERS, "-Werror=uninitialized")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_sanitizers_would_notice(write):
    source = write("volatile int x = 2147483647; int main(void) { return x + 1 > 0 ? x + 2 : 0; }")
    result = run_native(source, *SANITIZERS)
    assert "runtime error" in result.stderr


def test_the_seed_alone_decides_the_program(tmp_path):
    assert cli("lab", "generate", "--seed", 5, "--count", 2, "-o", tmp_path).returncode == 0
    program = generate(6, DEFAULT_MIX)
    assert (tmp_path / "seed-6.c").read_text() == program
    assert (tmp_path / "seed-5.c").read_text() != program


def test_the_whole_grammar_is_used():
    text = random_parts()
    types = ["_Bool", "float", "double"]
    types += [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    symbols = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "&&", "||", "?", "<=", "==")
    operators = [f" {symbol} " for symbol in symbols]
    statements = ["for (", "while (", "do {", "if (", "else", "switch (", "= function", "rotate32(", "~", "!"]
    assert [each for each in types + operators + statements if each not in text] == []
    for access in (r"\w\[\d+\]", r"\w\[i\]", r"\w\[\d+ \* i \+ ", r"\) & 255\]"):
        assert re.search(access, text)


@pytest.mark.parametrize(
    ("setting", "pattern"),
    [
        ("loop", r"for \(|while \("),
        ("if", r"if \("),
        ("call", r"[=()]\s?function\d\(state"),
        ("double", "double"),
        ("random", r"\) [&%] \d+\]"),
    ],
)
def test_a_weight_sets_a_proportion(setting, pattern):
    def share(weight):
        text = random_parts(f"{setting}={weight}")
        return len(re.findall(pattern, text)) / text.count(";")

    assert 0 == share(0) < share(1) < share(10) / 2


@pytest.mark.parametrize("setting", ["lop=1", "loop", "loop=-1", "loop=nan", "assign=0,store=0"])
def test_a_bad_mix_is_refused(setting):
    with pytest.raises(FirmsightError):
        parse_mix([setting])
