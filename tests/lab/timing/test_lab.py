"""From generated programs to a model, and back."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from statistics import mean, median

import numpy as np
import pytest
from conftest import DATA, EXAMPLES, GCC, cli, need, printed

from firmsight import FirmsightError, predict_cycles
from firmsight.boards.catalogue import load_board
from firmsight.firmware.assembly import parse
from firmsight.firmware.isa import Flow, Kind
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.timing.settings import PRESETS, Settings
from firmsight.timing.learned.card import STAGES, read_card, shipped_folder
from firmsight.timing.learned.history import history
from firmsight.timing.learned.tokens import Vocabulary
from firmsight.timing.selection import sequence_timer

need("torch", "gensim", "pyarrow", "onnx", "safetensors")

import torch

from firmsight.lab.timing import evaluation, labelling, training
from firmsight.lab.timing.catreen import samples
from firmsight.lab.timing.catreen.losses import sequence_loss
from firmsight.lab.timing.catreen.network import last_steps, load_network
from firmsight.lab.timing.dataset import Recipe, load_dataset

M7 = load_board("cortex-m7")
# The settings of the frozen checkpoint.
TINY = Settings(
    embedding=8,
    instruction_width=12,
    block_width=12,
    sequence_width=8,
    dense_width=8,
    epochs=3,
    learning_rate=6e-3,
    weight_decay=0,
    mape_share=0.25,
)


@pytest.fixture(scope="module")
def dataset():
    return load_dataset(DATA / "dataset-v1.parquet")


def train(dataset, folder, settings=TINY, start_from=None, report=lambda *_: None):
    return training.train(dataset, M7, folder, settings, start_from, "test", report)


def test_a_dataset_covers_both_compilers_and_holds_true_basic_blocks(tmp_path):
    need(GCC)
    assert (
        cli("lab", "dataset", "timing", "--programs", 13, "--context", 6, "-o", tmp_path / "d.parquet").returncode == 0
    )
    made = load_dataset(tmp_path / "d.parquet")
    assert len({(each.compiler, each.optimisation) for each in made.programs}) == 10
    assert [len(made.split(name)) for name in ("train", "validation", "test")] == [11, 1, 1]
    assert {len(sequence) for each in made.programs for sequence in each.sequences} == {5, 6, 7}
    assert all(parse(text).flow is Flow.NEXT for each in made.programs for block in each.blocks for text in block[:-1])
    alone = labelling.label_program(Recipe("cortex-m7", 13, 0, 6, DEFAULT_MIX), M7, (GCC, "zig"), 7)
    assert (alone.sequences, alone.median_cycles) == (made.programs[7].sequences, made.programs[7].median_cycles)


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7"])
@pytest.mark.seeds(2, 50)
def test_random_assembly_runs_to_its_end_on_each_core(core, seed):
    program = labelling.label_assembly(Recipe(core, 0, 0, 6, {}), load_board(core), "zig", seed)
    assert program.split == "train" and sum(map(len, program.blocks)) > 100
    assert all(parse(text).kind is not Kind.UNKNOWN for block in program.blocks for text in block)


def test_labels_are_the_median_and_mean_of_each_distinct_sequence():
    rng = np.random.default_rng(0)
    windows, cycles = rng.integers(0, 3, (500, 3), np.int32), rng.integers(0, 30, 500).astype(np.float32)
    expected = defaultdict(list)
    for window, spent in zip(windows.tolist(), cycles.tolist(), strict=True):
        expected[tuple(window)].append(spent)
    sequences, *labels = labelling.distinct_sequences(windows, cycles)
    assert dict(zip(map(tuple, sequences.tolist()), zip(*labels, strict=True), strict=True)) == {
        window: (median(spent), pytest.approx(mean(spent)), len(spent)) for window, spent in expected.items()
    }


@pytest.mark.parametrize("length", [1, 2, 21])
def test_history_tells_what_followed_the_block_before(length):
    steps = np.random.default_rng(length).integers(0, 4, (length, 50))
    for path, answers in zip(steps.T, np.sign(history(steps, 3)).swapaxes(0, 1), strict=True):
        for at, block in enumerate(path):
            followers = [path[then + 1] for then in reversed(range(at - 1)) if path[then] == path[at - 1]]
            assert answers[at].tolist() == ([1 if each == block else -1 for each in followers] + [0] * 3)[:3]


@pytest.mark.parametrize(("symmetric", "expected"), [(True, (2 / 3 + 1 / 2) / 2), (False, (1 + 1 / 2) / 2)])
def test_the_loss_is_smape_or_mape_with_a_floor_of_one_cycle(symmetric, expected):
    ones = torch.ones(2)
    labels = samples.Labels(ones, torch.tensor([4.0, 0.0]), ones, ones, frequency=0 * ones, instruction_cycles=[])
    assert sequence_loss(torch.tensor([[8.0, 1.0], [0.5, 1.0]]), labels, symmetric).item() == pytest.approx(expected)


def test_a_network_can_fit_a_few_programs(dataset, tmp_path):
    few = dataset.split("train")[:4]
    programs = [replace(each, split=split) for each in few for split in ("train", "validation")] + dataset.split("test")
    errors = []
    settings = replace(TINY, instruction_width=24, block_width=32, dense_width=32, epochs=150, learning_rate=0.02)
    with pytest.raises(FirmsightError, match="no validation sequences"):  # none that training has not seen
        train(replace(dataset, programs=programs), tmp_path, settings, report=lambda _, error: errors.append(error))
    assert errors[-1] < errors[0] / 2


def test_interrupted_training_resumes_to_the_same_model(dataset, tmp_path):
    def interrupt(epoch, _error):
        if epoch == 2:
            raise KeyboardInterrupt

    whole, epochs = train(dataset, tmp_path / "whole"), []
    with pytest.raises(KeyboardInterrupt):
        train(dataset, tmp_path / "resumed", report=interrupt)
    resumed = train(dataset, tmp_path / "resumed", report=lambda epoch, _: epochs.append(epoch))
    assert epochs == [3]
    assert resumed.errors["test"]["mape"] == pytest.approx(whole.errors["test"]["mape"], rel=1e-5)
    with pytest.raises(FirmsightError, match="other data or settings"):
        train(dataset, tmp_path / "resumed", replace(TINY, seed=1))
    with pytest.raises(FirmsightError, match="other data or settings"):
        train(dataset, tmp_path / "resumed", start_from=str(tmp_path / "whole"))


@torch.no_grad()  # or it may work in half precision
def test_onnx_runtime_gives_what_pytorch_does(dataset):
    folder, program = shipped_folder("catreen", "cortex-m7"), dataset.programs[0]
    card = read_card(folder)
    network = load_network(folder, Settings())
    batch, _ = samples.batch_of(
        *samples.plain_batches(samples.encode([program], Vocabulary(card.vocabulary)), 999, None)
    )
    runtime = sequence_timer("catreen", M7)
    vectors = runtime.encode([[parse(text) for text in block] for block in program.blocks])
    predicted = runtime.cycles_per_instruction(program.sequences, vectors)
    assert predicted == pytest.approx(last_steps(network(batch)[0], batch.sequences).numpy(), rel=1e-3)


def test_fine_tuning_starts_from_the_shipped_model(dataset, tmp_path):
    card = train(dataset, tmp_path, replace(TINY, epochs=1, learning_rate=0), start_from="catreen")
    assert card.errors["test"]["mape"] == pytest.approx(evaluation.block_errors(dataset, M7, "catreen", "test").mape)


def test_the_papers_preset_has_the_papers_sizes(dataset, tmp_path):
    result = cli("lab", "train", DATA / "dataset-v1.parquet", "--preset", "paper", "--epochs", 1, "-o", tmp_path)
    settings = read_card(tmp_path).settings
    assert result.returncode == 0
    assert [settings[name] for name in ("embedding", "block_width", "learning_rate")] == [512, 256, 1e-4]
    assert PRESETS["paper"].epochs == 20


def test_pairs_that_training_saw_are_left_out_of_the_error(dataset):
    leaked = replace(dataset, programs=[*dataset.programs, replace(dataset.split("train")[0], split="test")])
    alone, with_leak = (evaluation.block_errors(each, M7, "pipeline", "test") for each in (dataset, leaked))
    assert (with_leak.pairs, with_leak.mape) == (alone.pairs, alone.mape)


def test_evaluate_compares_whole_runs():
    report = json.loads(cli("lab", "evaluate", EXAMPLES / "fir.c", "--format", "json").stdout)
    expected = [printed(EXAMPLES / "fir.c", model=model)[0].cycles for model in ("pipeline", "catreen")]
    assert [report["runs"][0]["pipeline"], report["runs"][0]["predicted"]] == expected
    assert report["reference"] == "simulated"


def test_a_checkpoint_of_the_first_format_resumes(dataset, tmp_path):
    shutil.copytree(DATA / "model-v1", tmp_path, dirs_exist_ok=True)
    epochs = []
    train(dataset, tmp_path, report=lambda epoch, _: epochs.append(epoch))
    assert epochs == [3]


@pytest.mark.parametrize("name", ["model.json", *(f"{stage}.onnx" for stage in STAGES)])
def test_a_damaged_model_is_refused(tmp_path, name):
    shutil.copytree(DATA / "model-v1", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(FirmsightError, match=f"{name} is damaged"):
        predict_cycles(["nop"], model=tmp_path)


def test_parts_of_different_models_are_refused(tmp_path):
    shutil.copytree(DATA / "model-v1", tmp_path, dirs_exist_ok=True)
    shutil.copy(shipped_folder("catreen", "cortex-m7") / "block.onnx", tmp_path)
    with pytest.raises(FirmsightError, match="parts of different models"):
        predict_cycles(["nop"], model=tmp_path)


def test_a_damaged_dataset_is_refused(write):
    with pytest.raises(FirmsightError, match="damaged, or no dataset"):
        load_dataset(write("a,b\n1,2\n", ".parquet"))
