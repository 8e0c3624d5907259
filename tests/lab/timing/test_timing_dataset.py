"""From programs to a dataset of labelled blocks."""

from collections import defaultdict
from statistics import mean, median

import numpy as np
import pytest
from conftest import DATA, GCC, cli, need

from firmsight import FirmsightError
from firmsight.boards.catalogue import load_board
from firmsight.firmware.instructions.assembly import parse
from firmsight.firmware.instructions.isa import Flow, Kind
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.timing.excerpts import LEAD_IN, choose_excerpts
from firmsight.lab.timing.settings import DatasetOptions

need("pyarrow")

from firmsight.lab.timing import labelling
from firmsight.lab.timing.dataset import Recipe, load_dataset
from firmsight.lab.timing.executions import executions_of, sequences_in


def test_a_dataset_covers_both_compilers_and_holds_true_basic_blocks(tmp_path):
    need(GCC)
    done = cli("lab", "dataset", "timing", "--programs", 13, "--context", 6, "-o", tmp_path / "d.parquet")
    assert done.returncode == 0
    made = load_dataset(tmp_path / "d.parquet")
    assert len({(each.compiler, each.optimisation) for each in made.programs}) == 10
    assert [len(made.split(name)) for name in ("train", "validation", "test")] == [11, 1, 1]
    assert {len(sequence) for each in made.programs for sequence in each.sequences} == {5, 6, 7}
    for program in made.programs:
        for block in program.blocks:
            assert all(parse(text).flow is Flow.NEXT for text in block[:-1])

    recipe = Recipe("cortex-m7", programs=13, seed=0, context=6, mix=DEFAULT_MIX)
    alone = labelling.label_program(recipe, load_board("cortex-m7"), (GCC, "zig"), 7)
    assert alone.sequences == made.programs[7].sequences
    assert alone.median_cycles == made.programs[7].median_cycles


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7"])
@pytest.mark.seeds(2, 50)
def test_random_assembly_runs_to_its_end_on_each_core(core, seed):
    recipe = Recipe(core, programs=0, seed=0, context=6, mix={})
    program = labelling.label_assembly(recipe, load_board(core), "zig", seed)
    instructions = [parse(text) for block in program.blocks for text in block]
    assert program.split == "train"
    assert len(instructions) > 100
    assert all(each.kind is not Kind.UNKNOWN for each in instructions)


def test_labels_are_the_median_and_mean_of_each_distinct_sequence():
    rng = np.random.default_rng(0)
    windows = rng.integers(0, 3, (500, 3), np.int32)
    cycles = rng.integers(0, 30, 500).astype(np.float32)
    expected = defaultdict(list)
    for window, spent in zip(windows.tolist(), cycles.tolist(), strict=True):
        expected[tuple(window)].append(spent)

    sequences, medians, means, counts = labelling.distinct_sequences(windows, cycles)
    sequences = [tuple(row) for row in sequences.tolist()]
    assert sorted(sequences) == sorted(expected)
    assert medians == [median(expected[each]) for each in sequences]
    assert means == pytest.approx([mean(expected[each]) for each in sequences])
    assert counts == [len(expected[each]) for each in sequences]


def test_excerpts_find_what_is_rare_in_a_long_loop():
    path = np.tile(np.arange(3, dtype=np.int32), 100_000)
    path[50_000] = 7
    path[250_000] = 8
    excerpts = choose_excerpts(path, first=0, most=8)
    scored = {block for each in excerpts for block in path[each][LEAD_IN:]}
    assert {7, 8} <= scored
    assert len(excerpts) < 8


def test_a_test_leaves_out_the_sequences_that_training_saw():
    trained = load_dataset(DATA / "dataset-v2.parquet").split("train")
    assert list(executions_of(trained))
    assert not list(executions_of(trained, seen=sequences_in(trained)))


def test_the_dataset_that_training_makes_is_named_for_its_options():
    plain = DatasetOptions("cortex-m3", programs=13, assembly=0, seed=0, mix=(), real=None)
    full = DatasetOptions("boards/chip.toml", programs=650, assembly=9, seed=1, mix=("like-real",), real="our/code")
    assert plain.file_name() == "cortex-m3-13-0.parquet"
    assert full.file_name() == "chip-650-1-like-real-code-9.parquet"


def test_a_damaged_dataset_is_refused(write):
    with pytest.raises(FirmsightError, match="damaged, or no dataset"):
        load_dataset(write("a,b\n1,2\n", ".parquet"))
