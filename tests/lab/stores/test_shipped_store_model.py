"""The shipped table and model of stores are as promised, and the model was trained on today's features.

After training a new one, run this file with Python to record the probe's features afresh.
"""

import hashlib
import json

from conftest import DATA, need

from firmsight import predict_stores
from firmsight.stores.prediction import SHIPPED, StoreModel

RECORD = DATA / "probes" / "features.json"


def weights_digest():
    return hashlib.sha256(StoreModel().network).hexdigest()


def probe_features():
    features = {}
    for level in ("-O0", "-Os"):
        stores = predict_stores(RECORD.with_name("stores.c"), cflags=[level]).stores
        for number, store in enumerate(stores):
            features[f"{level} {number}"] = " ".join(store.features)
    return features


def used_by_the_model(features):
    """As pairs of a store and a code."""
    used = set(StoreModel().card.features)
    pairs = set()
    for store, codes in features.items():
        pairs.update((store, code) for code in codes.split() if code in used)
    return pairs


def test_the_features_have_not_moved_since_it_was_trained():
    recorded = json.loads(RECORD.read_text())
    assert recorded["weights"] == weights_digest(), "the model is new: run this file to record its features"
    then = used_by_the_model(recorded["features"])
    now = used_by_the_model(probe_features())
    assert len(then ^ now) / len(then) <= 0.01, "the features have changed: make the table and train the model again"


def test_it_is_small_and_its_card_is_complete():
    card = StoreModel().card
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 2_000_000
    assert card.errors["held_out_by"] == "package"
    assert card.data["packages"] == 57
    assert card.command.startswith("firmsight lab train stores")
    assert "seed" in card.settings


def test_the_table_is_as_large_as_promised_and_made_by_todays_recipes():
    need("pandas", "pyarrow")
    from firmsight.lab.stores.recipes import load_recipes
    from firmsight.lab.stores.table import SHIPPED, fold_of, load_table

    table = load_table(SHIPPED)
    assert SHIPPED.stat().st_size <= 5_000_000
    assert table.codes == StoreModel().card.features
    pinned = {recipe.name: recipe.sha256 for recipe in load_recipes()}
    assert {name: source["sha256"] for name, source in table.sources.items()} == pinned
    for level in ("O0", "Os"):
        rows = table.frame[(table.frame.target == "host") & (table.frame.level == level)]
        assert len(rows) >= 89_000
        assert rows.package.nunique() >= 30
        assert sum(source[f"host -{level}"]["programs"] for source in table.sources.values()) >= 222
    assert not table.frame.file.str.startswith("/").any()
    assert [fold_of(name) for name in ("zlib", "lwip", "bzip2", "lz4", "cjson")] == [0, 0, 1, 2, 1]  # fixed for good


if __name__ == "__main__":
    RECORD.write_text(json.dumps({"weights": weights_digest(), "features": probe_features()}, indent=0) + "\n")
