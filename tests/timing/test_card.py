"""A model's card: its format says which kind of network it is."""

import json
from dataclasses import replace

import pytest

from firmsight.timing.learned.card import CARD_FILE, NetworkKind, read_card, shipped_folder, write_card

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("model", "is_correction", "kind", "stored_format"),
    [
        ("catreen", False, NetworkKind.CATREEN, "firmsight.model/1"),
        ("catreen", True, NetworkKind.CATREEN, "firmsight.correction/1"),
        ("learned", False, NetworkKind.TRANSFORMER, "firmsight.model/3"),
    ],
)
def test_a_card_stores_its_kind_as_its_format(tmp_path, model, is_correction, kind, stored_format):
    card = replace(read_card(shipped_folder(model, "cortex-m7")), is_correction=is_correction)
    assert card.kind is kind
    write_card(tmp_path, card)
    stored = json.loads((tmp_path / CARD_FILE).read_text())
    assert stored["format"] == stored_format
    assert "kind" not in stored
    assert read_card(tmp_path) == card
