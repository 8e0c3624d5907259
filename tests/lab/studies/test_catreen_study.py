"""`lab reproduce catreen`, from end to end on a folder of programs."""

import shutil

import pytest
from conftest import EXAMPLES, GCC, cli, need, printed

from firmsight import FirmsightError
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.catalogue import load_board

need("torch", "gensim", "pyarrow", "onnx", "safetensors", "sklearn", "pandas")

import pandas as pd

from firmsight.lab.studies.catreen import plan
from firmsight.lab.studies.catreen.baselines import Mca
from firmsight.lab.timing.real_programs import PACKAGES, real_programs


def test_the_quick_study_writes_every_table_and_counts_instructions_right(tmp_path):
    need(GCC)
    programs = tmp_path / "<b>programs"
    programs.mkdir()
    for name in ("sort.c", "crc32.c", "fir.c"):
        shutil.copy(EXAMPLES / name, programs / f"<i>{name}")
    result = cli("lab", "reproduce", "catreen", "--quick", "--real", programs, "-o", tmp_path / "study")
    assert result.returncode == 0, result.stderr
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "study").glob("*.csv")}
    assert len(tables["table-1-context"]) == 6
    assert len(tables["table-2-grid"]) == 12
    assert len(tables["figure-3-mix"]) == 3
    assert len(tables["ablation"]) == 8
    assert {"MLP", "Ithemal, tuned", "Ithemal, untuned", "CATREEN"} < set(tables["table-3-blocks"]["model"])
    (run,) = tables["table-4-runs"].to_dict("records")
    profile, _ = printed(EXAMPLES / run["program"].rpartition(">")[2])
    assert run["cycles"] == profile.cycles
    assert run["instruction count"] == pytest.approx(100 * abs(profile.instructions / profile.cycles - 1), abs=0.1)
    assert "<i>" not in (tmp_path / "study" / "index.html").read_text()


def test_table_three_has_the_papers_sizes():
    best = {
        plan.CATREEN: plan.Hyperparameters("sMAPE", "adam", "1e-4"),
        plan.ITHEMAL: plan.Hyperparameters("MAPE", "sgd", "1e-3"),
    }
    trials = plan.table_three(plan.FULL, best)
    assert plan.FULL.sequences == (10_000, 2000, 1000)
    assert len(trials) == 9
    catreen = trials[plan.CATREEN, 2].settings
    assert catreen.embedding == 512
    assert catreen.sequence_width == 256
    assert catreen.epochs == 20
    assert catreen.learning_rate == 1e-4
    ithemal = trials[plan.TUNED, 0].settings
    assert ithemal.optimiser == "sgd"
    assert ithemal.sequence_width == 0


def test_no_package_is_in_two_splits():
    names = [name for split in PACKAGES.values() for name in split]
    assert len(names) == len(set(names))


def test_a_folder_of_too_few_programs_is_refused(tmp_path):
    with pytest.raises(FirmsightError, match="at least 3 programs"):
        real_programs(str(tmp_path), load_board(None), tmp_path, None)


@pytest.mark.skipif(not shutil.which("llvm-mca"), reason="llvm-mca is not installed")
def test_llvm_mca_is_given_blocks_that_it_can_assemble():
    blocks = lay_out([["mul r0, r0, r0"] * 10, "cmp r0, #0; it eq; moveq r1, #1; bl #0x100"])
    chain, conditional = Mca().cycles(blocks)
    assert chain == pytest.approx(20, abs=1)  # a multiply has a latency of 2
    assert conditional < 5
