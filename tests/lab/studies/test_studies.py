"""lab explain and lab reproduce."""

import io
import re

import numpy as np
import pytest
from conftest import DATA, cli, need

need("lightgbm", "pandas", "sklearn", "torch", "matplotlib", "shap")

import pandas as pd
import shap
from store_samples import planted

from firmsight import FirmsightError, predict_stores
from firmsight.cli.lab_studies import evaluate_savings, explain_stores, explain_timing, reproduce_silent_stores
from firmsight.lab.stores import paper_models
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.studies.beeswarm import beeswarms
from firmsight.lab.studies.page import Page


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Of a table where a store is always silent if it has Ozr, Msc and Smn."""
    folder = tmp_path_factory.mktemp("study")
    frame = planted(2000)
    frame["Smn"] = np.random.default_rng(1).integers(2, size=len(frame))
    frame.assign(silent=8 * frame.Ozr * frame.Msc * frame.Smn).to_csv(folder / "own.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper_models, "_LEARNING_RATE", 0.01)
        reproduce_silent_stores(folder, folder / "own.csv", support=50)
    return folder


@pytest.mark.parametrize("model", ["network", "network-high-recall", "random-forest", "boosted-trees"])
def test_shap_and_anchors_recover_the_planted_rule_from_each_model(study, model):
    top = pd.read_csv(study / f"triples-{model}.csv").iloc[0]
    assert set(top["features"].split()) == {"Ozr", "Msc", "Smn"}
    # The three account for all that lifts a prediction from the base rate of an eighth to one.
    assert (top["combined SHAP"], top["silent ratio"]) == pytest.approx((7 / 8, 1), abs=0.06)
    (anchor,) = pd.read_csv(study / f"anchors-{model}.csv").to_dict("records")
    assert set(anchor["rule"].split(", ")) == {"Ozr", "Msc", "Smn"}
    assert anchor["precision against the model"] == pytest.approx(1, abs=0.04)
    assert anchor["against the labels"] == pytest.approx(1, abs=0.04)
    assert anchor["coverage"] == pytest.approx(1 / 8, abs=0.04)


def test_the_trained_model_explains_by_the_planted_rule(study, write):
    source = write("int g; int main(void) { g = 0; }")
    (store,) = predict_stores(source, model=study / "model", explain=True).stores
    assert set(store.rule) == {"Ozr", "Msc", "Smn"}


def test_the_findings_follow_the_data(study):
    verdicts = pd.read_csv(study / "findings.csv").set_index("finding").here
    assert verdicts["Static initialisers are the most silent"] == "holds"
    assert verdicts["Induction makes them noisy"] == "cannot tell"
    assert verdicts["Pitfall 2: anchors can be too long to use"] == "does not hold"


def test_the_page_needs_no_other_file(study):
    sources = re.findall(r'(?:src|href)="(.{10})', (study / "index.html").read_text())
    figures = list(study.glob("*.png"))
    assert figures
    assert sources == ["data:image"] * len(figures)


def test_a_users_text_stays_text_on_a_page_and_in_its_tables(tmp_path):
    page = Page("<i>")
    page.section("<i>", "<i>")
    page.table("t", pd.DataFrame({"<i>": ["=1+1", "<i>"]}))
    assert "<i>" not in page.write(tmp_path).read_text()
    assert "\n=" not in (tmp_path / "t.csv").read_text()


def test_a_beeswarm_is_the_same_each_time():
    values = np.random.default_rng(0).normal(size=(200, 2))
    explanations = {"model": shap.Explanation(values, data=values, feature_names=["a", "b"])}
    pictures = set()
    for _ in range(2):
        picture = io.BytesIO()
        beeswarms(explanations, "cycles").savefig(picture, format="png")
        pictures.add(picture.getvalue())
    assert len(pictures) == 1


def test_anchors_are_seeded_and_their_figures_come_from_other_rows():
    chance = np.random.default_rng(0)
    features = chance.random((800, 40)) < 0.5
    noise = chance.random(800) < 0.5
    codes = [str(number) for number in range(40)]
    rows = features[noise][:40]
    first = AnchorSearch(codes, features, noise, noise, seed=3).anchors(rows, 0.95)
    again = AnchorSearch(codes, features, noise, noise, seed=3).anchors(rows, 0.95)
    assert first == again
    assert np.mean([each.stated.precision for each in first if each]) < 0.7


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (planted().drop(columns="silent"), "no column 'silent'"),
        (planted().assign(Msc=2), "'2' for 'Msc', which must be 0 or 1"),
        (planted().assign(silent=0), "0 are always silent"),
        (planted(), "no column '.*', which is a feature of that model"),
    ],
)
def test_a_table_that_cannot_be_studied_gets_its_cause_named(tmp_path, frame, message):
    frame.to_csv(tmp_path / "own.csv", index=False)
    with pytest.raises(FirmsightError, match=message):
        explain_stores(tmp_path / "study", tmp_path / "own.csv")


def test_an_output_that_is_a_file_is_refused_and_kept(write):
    output = write("kept")
    result = cli("lab", "explain", "timing", "-o", output)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert output.read_text() == "kept"


def test_the_timing_study_finds_planted_stalls_and_true_causes(tmp_path):
    explain_timing(tmp_path, quick=True)
    found = pd.read_csv(tmp_path / "planted.csv", index_col=0).loc["all"]
    assert found["found: pipeline"] >= 0.9
    assert found["found: catreen"] >= 0.75
    assert found["a guess"] < 0.2
    agreeing = pd.read_csv(tmp_path / "agreement.csv", index_col=0).loc["all"]
    assert min(agreeing.catreen, agreeing.pipeline) > 0.5


def test_a_timing_dataset_too_small_to_study_is_refused(tmp_path):
    with pytest.raises(FirmsightError, match="too few test programs"):
        explain_timing(tmp_path, DATA / "dataset-v1.parquet")


def test_the_energies_of_the_policies_are_what_a_planted_rule_gives(tmp_path):
    """A quarter of the stores are always silent, and three in eight are silent three times in four."""
    planted(8000).to_csv(tmp_path / "own.csv", index=False)
    evaluate_savings(tmp_path, tmp_path / "own.csv")
    energy = pd.read_csv(tmp_path / "energy-1.csv", index_col=[0, 1]).loc["mean"]["cost 4"]
    best = 1 - (1 - 1 / 4) / 4 - (3 / 4 - 1 / 4) * 3 / 8
    expected = {"none": 1, "all": best + 3 / 8 / 4, "rules": 1 - (1 - 1 / 4) / 4, "predicted": best, "oracle": best}
    assert dict(energy) == pytest.approx(expected, abs=0.015)
