"""The network behind `learned`: what it is told, and that it learns."""

import random
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from conftest import DATA, need

from firmsight import FirmsightError
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.catalogue import load_board
from firmsight.lab.timing.settings import PRESETS
from firmsight.timing.learned.branch_history import FEATURES, BranchHistory, with_surprises
from firmsight.timing.learned.network import MEAN
from firmsight.timing.learned.transformer_tokens import rich_tokens
from firmsight.timing.learned.windows import WindowMemo, window_hashes
from firmsight.timing.selection import sequence_timer

need("torch", "gensim", "pyarrow", "onnx", "safetensors")

import torch

from firmsight.lab.timing import executions, training
from firmsight.lab.timing.checkpoint import CHECKPOINT_FILE
from firmsight.lab.timing.dataset import load_dataset
from firmsight.lab.timing.excerpts import LEAD_IN, choose_stretches
from firmsight.lab.timing.transformer.course import RichCourse, cost_loss
from firmsight.lab.timing.transformer.network import TransformerLayer

M7 = load_board("cortex-m7")
TINY = replace(PRESETS["learned"], embedding=16, instruction_width=16, block_width=16, sequence_width=16, batch=8)


@pytest.fixture(scope="module")
def dataset():
    return load_dataset(DATA / "dataset-v2.parquet")


def tokens(*blocks):
    *before, last = lay_out(blocks)
    return rich_tokens(before[-1] if before else None, last)


def test_tokens_tell_of_dependences_and_not_of_register_numbers():
    plain = tokens("ldr r2, [r0]; adds r4, r4, #1; adds r3, r1, r2")
    assert {"<source 1 from 2 back>", "<source 1: load>"} <= set(plain[2])
    assert plain == tokens("ldr r5, [r1]; adds r2, r2, #1; adds r4, r0, r5")
    assert plain != tokens("ldr r5, [r0]; adds r4, r4, #1; adds r3, r1, r2")


@pytest.mark.parametrize(
    ("between", "offset", "is_same_word"), [("nop", 4, True), ("nop", 8, False), ("adds r0, r0, #4", 4, False)]
)
def test_tokens_see_a_load_of_what_the_block_before_stored(between, offset, is_same_word):
    (load,) = tokens(f"str r1, [r0, #4]; {between}", f"ldr r2, [r0, #{offset}]")
    assert ("<stored 2 back>" in load) == is_same_word


def random_run(blocks):
    """Half of its branches fall through, and many of the others keep their target."""
    table, rng = lay_out([f"movw r0, #{number}; bne .L1" for number in range(blocks)]), random.Random(blocks)
    path = [0]
    while len(path) < 1500:
        path.append(rng.choice([path[-1] + 1, path[-1] + 1, path[-1] * 7, rng.randrange(blocks)]) % blocks)
    return table, np.array(path, np.int32)


@pytest.mark.parametrize("blocks", [3, 40, 300])
def test_arrivals_are_what_a_search_of_the_path_finds(blocks):
    (table, path), follower = random_run(blocks), BranchHistory()
    features = FEATURES[np.concatenate([follower.along(table, part) for part in np.split(path, [1, 700])])]
    for at in range(1, len(path)):
        earlier = np.flatnonzero(path[: at - 1] == path[at - 1])[::-1][:4]
        is_same = (path[earlier + 1] == path[at]).tolist()
        assert np.flatnonzero(features[at, :4]).tolist() == [age for age, same in enumerate(is_same) if same]
        assert np.flatnonzero(features[at, 4:8]).tolist() == [age for age, same in enumerate(is_same) if not same]
    for column, size in enumerate((32, 64, 128)):
        assert features[1:, [8 + column, 12 + column]].tolist() == list(held_and_surprised(path.tolist(), size))


def held_and_surprised(path, size):
    entries = {}  # the oldest first
    for branch, to in pairwise(path):
        is_taken = to != branch + 1
        if branch in entries:
            counter, target = entries[branch]
            yield [True, to != (target if counter >= 2 else branch + 1)]
            entries[branch] = (min(counter + 1, 3), to) if is_taken else (max(counter - 1, 0), target)
        else:
            yield [False, False]
            if is_taken:
                entries = dict([*entries.items(), (branch, (2, to))][-size:])


def test_arrivals_that_were_stored_without_counters_get_them():
    table, path = random_run(40)
    arrivals = BranchHistory().along(table, path)
    older = np.array([np.argmax((FEATURES[:, :12] == FEATURES[each, :12]).all(axis=1)) for each in arrivals], np.int16)
    assert FEATURES[arrivals, 12:].any() and not FEATURES[older, 12:].any()
    assert (FEATURES[with_surprises(older, table, path)] == FEATURES[arrivals]).all()


def test_a_passage_knows_nothing_of_the_one_before():
    table, path = lay_out(["bne .L1", "nop; b .L2"]), np.array([0, 0, 1, 0, 0] * 2, np.int32)
    arrivals = BranchHistory().within(table, path, np.arange(10) % 5 == 0)
    assert arrivals[:5].tolist() == arrivals[5:].tolist() and len(set(arrivals)) > 2


def test_each_distinct_window_is_worked_out_once():
    path, memo, asked = np.random.default_rng(0).integers(0, 6, 200_000), WindowMemo(), []
    codes = (path[:-3] + 6 * path[1:-2] + 36 * path[2:-1] + 216 * path[3:]).astype(np.float32)
    values = memo.values(window_hashes(path, 3), lambda places: asked.extend(places) or codes[places])
    assert (values == codes).all() and len(asked) == 6**4


def test_stretches_find_what_is_rare_in_a_long_loop():
    path = np.tile(np.arange(3, dtype=np.int32), 100_000)
    path[[50_000, 250_000]] = 7, 8
    stretches = choose_stretches(path, 0, 8)
    assert {7, 8} <= {block for each in stretches for block in path[each][LEAD_IN:]} and len(stretches) < 8


def test_a_transformer_layer_is_plain_attention_with_a_band_and_relative_positions():
    torch.manual_seed(0)
    layer, steps = TransformerLayer(8, span=2), torch.randn(6, 1, 8)
    query, key, value = (each(layer.norm(steps)).reshape(6, 4, 2) for each in (layer.query, layer.key, layer.value))
    for at in range(2, 6):
        near = slice(at - 2, at + 1)
        scores = torch.einsum("hd,jhd->jh", query[at] + layer.content_bias, key[near])
        scores += torch.einsum("hd,jhd->jh", query[at] + layer.position_bias, layer.positions.squeeze())
        mixed = steps[at] + layer.joined(
            torch.einsum("jh,jhd->hd", (scores / 2**0.5).softmax(0), value[near]).flatten()
        )
        assert torch.allclose(layer(steps)[at - 2], mixed + layer.dense(mixed), atol=1e-5)


@pytest.mark.parametrize("transformer", [True, False])
def test_it_learns_and_its_files_give_what_pytorch_does(dataset, tmp_path, transformer):
    settings, errors = replace(TINY, transformer=transformer, epochs=12, learning_rate=0.01), []
    same = [replace(each, split=split) for each in dataset.split("train") for split in ("train", "validation", "test")]
    data = replace(dataset, programs=same)
    training.fit(data, tmp_path, settings, None, "test", lambda _, error: errors.append(error))
    assert errors[-1] < 0.75 * errors[0]
    course = RichCourse(data, settings, tmp_path)
    outputs, cycles, *_ = course._predict(course._training, np.array([0]), None)
    (first,) = executions.executions_of(data.programs[:1])
    first = replace(first, ends=LEAD_IN + np.arange(len(cycles)))
    stored = executions.outputs_in_run(sequence_timer(tmp_path, M7), first)
    assert stored == pytest.approx(outputs[:, 0].clamp(min=0).detach().numpy(), abs=1e-3)


def test_costs_are_right_if_one_total_of_each_block_follows_its_instructions():
    blocks, totals = [[9, 1, 0], [5, 3]], torch.tensor([[1.0, 0.0], [2.0, 0.0], [2.0, 1.0], [0.0, 4.0], [1.0, 7.0]])
    assert cost_loss(totals, blocks) == 0
    assert cost_loss(totals[:, :1], blocks) == 2 / 4


def test_training_goes_on_from_a_model_without_counters(dataset, tmp_path):
    training.fit(dataset, tmp_path, replace(TINY, epochs=1, learning_rate=0), DATA / "model-v2", "test", print)
    (run,) = executions.executions_of(dataset.split("test"))
    before, after = (executions.outputs_in_run(sequence_timer(each, M7), run) for each in (DATA / "model-v2", tmp_path))
    assert after == pytest.approx(before, abs=1e-3)


def test_a_checkpoint_without_counters_resumes(dataset, tmp_path):
    shutil.copy(DATA / "checkpoint-for-model-v2.safetensors", tmp_path / CHECKPOINT_FILE)
    widths = dict.fromkeys(("embedding", "instruction_width", "block_width", "sequence_width", "dense_width"), 4)
    epochs = []
    training.fit(dataset, tmp_path, replace(TINY, epochs=2, **widths), None, "test", lambda at, _: epochs.append(at))
    assert epochs == [2]


def test_a_run_is_priced_alike_however_it_is_cut_into_chunks(dataset):
    network, (run,) = sequence_timer("learned", M7), executions.executions_of(dataset.split("test"))
    whole = replace(run, arrivals=BranchHistory().along(run.table, run.path), ends=np.arange(len(run.path)))
    timer, cuts = network.path_timer(), sorted(random.Random(0).sample(range(len(run.path)), 20))
    in_chunks = np.concatenate([timer.price(run.table, part) for part in np.split(run.path, cuts)])
    assert in_chunks == pytest.approx(executions.outputs_in_run(network, whole)[:, MEAN], abs=1e-3)


def test_a_test_leaves_out_the_sequences_that_training_saw(dataset):
    trained = dataset.split("train")
    assert list(executions.executions_of(trained)) and not list(
        executions.executions_of(trained, executions.sequences_in(trained))
    )


def test_an_old_dataset_and_another_kind_of_network_are_refused(dataset, tmp_path):
    with pytest.raises(FirmsightError, match="needs stretches"):
        training.train(load_dataset(DATA / "dataset-v1.parquet"), M7, tmp_path, TINY, None, "test", print)
    with pytest.raises(FirmsightError, match="another kind of network"):
        training.train(dataset, M7, tmp_path, TINY, "catreen", "test", print)
