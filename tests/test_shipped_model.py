"""The shipped CATREEN models are small, accurate, and were trained on today's labels.

After training a new one, run this file with Python, and its core's name, to record the probes' labels afresh.
"""

import hashlib
import json
import sys

import numpy as np
import pytest
from conftest import DATA, EXAMPLES, need, printed

from firmsight import predict_cycles
from firmsight.boards.catalogue import load_board
from firmsight.timing.learned.card import SHIPPED, read_card
from firmsight.toolchain.build import load_program

PROBES = DATA / "probes"
RECORDS = {"cortex-m7": PROBES / "labels.json", "cortex-m4": PROBES / "labels-cortex-m4.json"}
SOURCES = {"cortex-m7": "probe?.s", "cortex-m4": "m4-probe?.s"}


def weights_digest(core):
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SHIPPED[core].glob("*.onnx")))).hexdigest()


def probe_labels(core):
    """The steady-state cycles that each basic block of each probe takes, in all."""
    from firmsight.lab.labelling import steady_state

    board, labels = load_board(core), {}
    for probe in sorted(PROBES.glob(SOURCES[core])):
        state = steady_state(load_program(probe, board, "zig", (), runs=True).firmware, board, context=0)
        labels[probe.name] = np.bincount(state.windows[:, -1], state.cycles).astype(int).tolist()
    return labels


@pytest.mark.parametrize("core", SHIPPED)
def test_the_labels_have_not_moved_since_it_was_trained(core):
    need("pyarrow")
    recorded, today = json.loads(RECORDS[core].read_text()), probe_labels(core)
    assert recorded["weights"] == weights_digest(core), "the model is new: run this file to record its labels"
    assert recorded["labels"].keys() == today.keys() != set()
    for name, labels in recorded["labels"].items():
        moved = np.abs(np.subtract(today[name], labels)).sum() / sum(labels)
        assert moved <= 0.01, f"the pipeline model has changed by {moved:.1%} on {name}: train the model again"


@pytest.mark.parametrize("core", SHIPPED)
def test_it_is_small_and_its_card_is_complete(core):
    card = read_card(SHIPPED[core])
    assert sum(path.stat().st_size for path in SHIPPED[core].iterdir()) <= 2_000_000
    assert (card.board, card.errors["reference"]) == (core, "simulated")
    assert card.data["programs"] >= 1000 and "seed" in card.settings
    assert card.command.startswith("firmsight lab train")


@pytest.mark.parametrize("name", ["fir.c", "sort.c", "crc32.c"])
@pytest.mark.parametrize("core", SHIPPED)
def test_a_whole_run_is_near_the_pipeline_models(name, core):
    (reference, output), (learned, same_output) = (
        printed(EXAMPLES / name, model=each, board=core) for each in ("pipeline", "catreen")
    )
    assert learned.cycles == pytest.approx(reference.cycles, rel=0.2)
    assert (same_output, learned.instructions) == (output, reference.instructions)  # the clock stays the pipeline's
    assert sum(each.self_cycles for each in learned.functions) == pytest.approx(learned.cycles, rel=1e-3)


def test_a_block_that_breaks_a_habit_pays_for_the_misprediction():
    test, usual, rare = "ldrb r2, [r0], #1; cmp r2, #0; beq .L2", "adds r3, r3, r2; b .L1", "adds r4, r4, #1; b .L1"
    surprise, habit = (predict_cycles([test, each] * 6 + [test, rare])[-1] for each in (usual, rare))
    assert surprise - habit == pytest.approx(8, abs=2)  # measured on silicon by jnk0le


def test_another_board_draws_a_warning():
    profile, _ = printed(EXAMPLES / "sort.c", model="catreen", board="stm32h743")
    assert "trained for cortex-m7" in profile.warnings[0]


if __name__ == "__main__":
    for each in sys.argv[1:]:
        RECORDS[each].write_text(json.dumps({"weights": weights_digest(each), "labels": probe_labels(each)}) + "\n")
