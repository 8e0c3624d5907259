"""stores --explain and blocks --explain."""

import csv
import json

import pytest
from conftest import DATA, EXAMPLES, cli, function

from firmsight import estimate_blocks, measure_stores, predict_stores
from firmsight.stores import rules as advice
from firmsight.stores.features.catalogue import CODES
from firmsight.stores.rules import code_of, in_words

THERMOSTAT = EXAMPLES / "thermostat.c"
TWICE = "#include <string.h>\nstruct s { int a, b, c[9]; };\nvoid f(struct s *p, int n) {\n memset(p, 0, sizeof *p);\n"
TWICE += " p->a = 0;\n p->b = n + 1; }"


def test_a_flagged_store_meets_its_rule_and_its_attributions_sum_to_its_probability():
    report = json.loads(cli("stores", DATA / "probes" / "stores.c", "--explain", "--format", "json").stdout)
    flagged = [each for each in report["stores"] if each["likely_silent"]]
    assert flagged and all(each["rule"] == [] for each in report["stores"] if each not in flagged)
    for each in flagged:
        assert 1 <= len(each["rule"]) <= 5
        for term in [*each["rule"], *each["attributions"]]:
            is_present = term.removeprefix("not ") in each["features"]
            assert is_present != term.startswith("not ")
        total = report["base_probability"] + sum(each["attributions"].values())
        assert total == pytest.approx(each["probability"], abs=0.002)


def test_a_zero_stored_after_a_memset_is_explained_by_the_memset(write):
    source = write(TWICE)
    paragraphs = cli("stores", source, "--explain").stdout.split("\n\n")
    (paragraph,) = [each for each in paragraphs if ":5, in f" in each]
    assert "the value that was written there before" in paragraph and "one of the two can go" in paragraph
    rows = list(csv.DictReader(cli("stores", source, "--explain", "--format", "csv").stdout.splitlines()))
    assert [bool(row["rule"] and row["advice"]) for row in rows if row["kind"] == "store"] == [True, False]


def test_explaining_changes_no_prediction_and_repeats_itself():
    plain = measure_stores(THERMOSTAT).stores
    explained = measure_stores(THERMOSTAT, explain=True).stores
    assert [(each.probability, each.silent) for each in plain] == [(e.probability, e.silent) for e in explained]
    again = predict_stores(THERMOSTAT, explain=True).stores
    assert [each.attributions for each in again] == [each.attributions for each in explained]


def test_a_model_with_no_rules_still_explains_by_its_features(write):
    source = write("int g; void f(void) { g = 0; }")
    (store,) = predict_stores(source, model=DATA / "store-model-v1", explain=True).stores
    assert store.rule == ()
    strongest = list(store.attributions)[:2]
    assert set(strongest) == {"Ozr", "Msc"}


def test_every_feature_has_words_and_advice_names_only_features():
    assert in_words("Ozr") == "stores zero" and in_words("not Ozr") == "does not store zero"
    assert len({in_words(prefix + code) for code in CODES for prefix in ("", "not ")}) > 1.95 * len(CODES)
    for rules, _ in advice._ADVICE:
        for rule in rules:
            assert set(map(code_of, rule.split(", "))) <= set(CODES)


@pytest.mark.parametrize("model", ["catreen", "pipeline"])
def test_the_shares_of_a_block_sum_to_its_cycles(model):
    for block in estimate_blocks(EXAMPLES / "fir.c", function="fir_q15", model=model, explain=True).blocks:
        assert len(block.attributions) == block.instructions
        total = block.context_cycles + sum(each.cycles for each in block.attributions)
        assert total == pytest.approx(block.cycles, abs=0.02)


@pytest.mark.parametrize("model", ["catreen", "pipeline"])
def test_a_divide_takes_the_greatest_share(write, model):
    source = write(function("f", "adds r2, #1; eor r3, r3, #3; sdiv r0, r0, r1; adds r4, #1; bx lr"), ".s")
    report = json.loads(cli("blocks", source, "--explain", "--model", model, "--format", "json").stdout)
    assert max(report["blocks"][0]["attributions"], key=lambda each: each["cycles"])["text"] == "sdiv r0, r0, r1"


def test_a_block_is_not_blamed_for_the_misprediction_before_it(write):
    source = write(function("f", "1: adds r1, #1; subs r0, #1; bne 1b; adds r2, #1; bx lr"), ".s")
    _, after = estimate_blocks(source, model="pipeline", explain=True).blocks
    assert after.context_cycles > max(each.cycles for each in after.attributions)


def test_too_much_code_to_explain_is_refused(write):
    result = cli("blocks", write(function("f", ".rept 20001; nop; .endr; bx lr"), ".s"), "--explain")
    assert result.returncode == 1 and "Choose with --function" in result.stderr
