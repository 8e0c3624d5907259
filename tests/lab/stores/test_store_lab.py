"""Making the table of stores, reading a user's own, and training and scoring models on it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, GCC, cli, need

need("lightgbm", "pandas", "sklearn", "torch", "matplotlib")

from store_samples import corpus, planted  # noqa: F401

import firmsight.stores
from firmsight import FirmsightError, predict_stores
from firmsight.cli.lab_stores import evaluate
from firmsight.lab.jobs import Workers
from firmsight.lab.stores import paper_models, scores
from firmsight.lab.stores.boosted_trees import BoostedTrees, Forest
from firmsight.lab.stores.dataset import Configuration, label_packages, source_digest, table_of
from firmsight.lab.stores.paper_models import uncorrelated_columns
from firmsight.lab.stores.recipes import load_recipes
from firmsight.lab.stores.samples import samples_of
from firmsight.lab.stores.table import load_table
from firmsight.lab.stores.training import train
from firmsight.stores.prediction import StoreModel

HOST_O0 = Configuration("host", "O0")


def test_a_dataset_has_both_labels_counts_shared_code_once_and_resumes(corpus):  # noqa: F811
    need("gcc", GCC)
    options = ["--recipes", corpus / "recipes", "--work", corpus / "work", "--level", "O0", "--jobs", 1]
    first = cli("lab", "dataset", "stores", *options, "-o", corpus / "table.parquet")
    assert first.returncode == 0
    assert first.stderr.count("bad arguments' exited with code 1") == 2
    frame = load_table(corpus / "table.parquet").frame
    columns = ["package", "file", "line", "executions", "silent", "junk_silent", "Ozr"]
    assert frame[frame.target == "host"][columns].values.tolist() == [
        ["first", "lib.c", 3, 2, 2, 0, True],
        ["first", "lib.c", 6, 6, 4, 4, False],
        ["first", "one.c", 2, 1, 0, 0, False],
        ["second", "one.c", 2, 1, 0, 0, False],
    ]
    emulated = frame[(frame.target == "cortex-m") & (frame.file == "lib.c")]
    assert emulated[["executions", "silent", "junk_silent"]].values.tolist() == [[2, 2, 0], [4, 4, 4]]

    runs = (corpus / "work" / "log").read_text()
    results = label_packages(load_recipes([], corpus / "recipes"), [HOST_O0], corpus / "work", Workers(1))
    builds = [build for package in results for build in package]
    assert len(table_of(builds).frame) == 4
    assert (corpus / "work" / "log").read_text() == runs


def test_an_edit_to_any_module_of_the_store_analysis_outdates_saved_features(tmp_path):
    package = shutil.copytree(Path(firmsight.stores.__file__).parent, tmp_path / "stores")
    sources = [*package.rglob("*.py"), *package.rglob("*.toml")]
    digests = {source_digest(package)}
    for source in sources:
        source.write_bytes(source.read_bytes() + b"# an edit\n")
        digests.add(source_digest(package))
    assert len(sources) > 10
    assert len(digests) == 1 + len(sources)


def test_an_archive_with_another_checksum_is_not_unpacked(corpus):  # noqa: F811
    (corpus / "work" / "archives" / "first.tar").write_bytes(b"changed")
    recipes = load_recipes(["first"], corpus / "recipes")
    (error,) = label_packages(recipes, [HOST_O0], corpus / "work", Workers(1))
    assert "pinned checksum" in str(error)
    assert not (corpus / "work" / "first").exists()


def test_a_model_trained_on_a_users_table_finds_the_planted_rule(tmp_path, write):
    planted().to_csv(tmp_path / "own.csv", index=False)
    assert cli("lab", "train", "stores", tmp_path / "own.csv", "-o", tmp_path / "model").returncode == 0
    source = write("int g;\nvoid f(int *p) { g = 0; *p = 0; *p |= 4; }")
    static, other, bits = predict_stores(source, model=tmp_path / "model").stores
    assert (static.likely_silent, other.likely_silent, bits.likely_silent) == (True, False, False)
    assert [each.silent_share for each in (static, other, bits)] == pytest.approx([1, 0, 0.75], abs=0.05)


def test_every_model_is_scored_and_plotted(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(paper_models, "_LEARNING_RATE", 0.01)  # at the paper's, this takes a minute
    planted().to_parquet(tmp_path / "own.parquet")
    evaluate(tmp_path / "own.parquet", validation=True, plot=tmp_path / "curves.svg", output_format="json")
    report = json.loads(capsys.readouterr().out)
    rule, *models = report["studies"][1]["scores"]
    assert (rule["precision"], rule["recall"]) == pytest.approx((0.5, 1), abs=0.07)
    assert len(models) == 4
    assert all(each["pr_auc"] > 0.95 for each in models)
    assert report["conflicts"][0]["share"] == 0
    assert all(each["model"] in (tmp_path / "curves.svg").read_text() for each in models)


def test_the_shipped_model_can_be_fine_tuned_on_what_measure_writes(tmp_path):
    measured = cli("stores", DATA / "known_stores.c", "--measure", "--format", "csv")
    header, *rows = measured.stdout.splitlines()
    (tmp_path / "own.csv").write_text("\n".join([header, *rows * 20]))
    samples = samples_of(load_table(tmp_path / "own.csv"))
    train(samples, tmp_path / "model", "as-run", seed=0, start_from=StoreModel(), command="", report=print)
    stores = predict_stores(DATA / "known_stores.c", model=tmp_path / "model").stores
    assert [each.line for each in stores if each.likely_silent and each.line < 28] == [17, 27]


def test_onnx_gives_what_lightgbm_does():
    import lightgbm

    chance = np.random.default_rng(1)
    features = chance.integers(2, size=(2000, 12)).astype(np.float32)
    shares = np.minimum(1, features[:, :4].mean(axis=1) + chance.random(2000) / 2)
    booster = lightgbm.train({"objective": "cross_entropy", "verbose": -1}, lightgbm.Dataset(features, shares), 20)
    forest = Forest()
    forest.add(booster)
    content = BoostedTrees(12, always=forest, otherwise=forest).as_onnx()
    model = BoostedTrees.from_onnx(content, 12)
    assert model.sums(features)[:, 0] == pytest.approx(booster.predict(features, raw_score=True), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_scores_equal_brute_force(seed):
    chance = np.random.default_rng(seed)
    features = chance.integers(2, size=(60, 5)).astype(np.float32)
    labels = chance.random(60) < 0.4
    values = chance.integers(8, size=60) / 8

    threshold = max(each for each in values if labels[values >= each].sum() >= 0.4 * labels.sum() - 1e-9)
    precision = labels[values >= threshold].mean()
    assert scores.score("", labels, values).precision_at_recall_40 == pytest.approx(precision, abs=1e-4)

    conflicts = []
    for row, label in zip(features, labels, strict=True):
        looks_the_same = (features == row).all(axis=1)
        conflicts.append((labels[looks_the_same] != label).any())
    assert scores.conflicting_share(features, labels) == pytest.approx(np.mean(conflicts))


def test_pearson_reduction_drops_constants_copies_and_opposites():
    first, second = np.random.default_rng(0).integers(2, size=(2, 200))
    features = np.column_stack([np.zeros(200), first, first, second, 1 - second]).astype(np.float32)
    assert uncorrelated_columns(features) == [1, 3]


CLEAN = "function,executions,silent,Ozr,Msc\nf,4,4,1,0\ng,10,3,0,1\nnever,0,0,1,1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffStores, of today\n\n" + CLEAN.replace("executions,silent,Ozr", "Executions , SILENT,ozr") + ",,,,\n",
        CLEAN.replace("4,1,0", "4.0,TRUE,false"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(write, text):
    frame = load_table(write(text, ".csv")).frame
    assert frame[["function", "executions", "silent", "Ozr", "Msc"]].values.tolist() == [
        ["f", 4, 4, True, False],
        ["g", 10, 3, False, True],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("silent", "quiet"), "no column 'silent'"),
        (CLEAN.replace("3,0,1", "3,2,1"), "row 3 .* '2' for 'Ozr', which must be 0 or 1"),
        (CLEAN.replace("10,3", "1.000,3"), "row 3 .* '1.000' for 'executions'"),
        (CLEAN.replace("4,4", "4,5"), "row 2 .* more 'silent' than 'executions'"),
        (CLEAN.replace("Ozr,Msc", "a,b"), "no column of a feature"),
        (CLEAN, "1 are always silent. It needs at least"),
    ],
)
def test_a_bad_table_gets_its_cause_named(write, text, message):
    with pytest.raises(FirmsightError, match=message):
        samples_of(load_table(write(text, ".csv"))).require_both_classes("as-run")
