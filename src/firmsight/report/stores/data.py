"""Every store, as JSON and as CSV."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from firmsight.analysis.stores.result import StoreEntry, Stores
from firmsight.report.formatting import as_csv, as_json
from firmsight.stores.features.catalogue import CODES
from firmsight.stores.verify.profile import REPORT_FORMAT

_ALWAYS_THERE = ("file", "line", "function")
_NO_COLUMN = ("features", "attributions")


def stores_json(result: Stores) -> str:
    return as_json(REPORT_FORMAT, _applicable_fields(result))


def stores_csv(result: Stores) -> str:
    """A row for each store, and a column for each feature. With counts, `lab train stores` can learn from it."""
    names = _applicable_columns(result.stores)
    codes = CODES if result.model else ()
    rows = (_row(entry, names, codes) for entry in result.stores)
    return as_csv([*names, *codes], rows)


def _applicable_fields(record: object) -> dict[str, Any]:
    """A field that does not apply is left out, here and in each record that this one lists."""
    applicable = {}
    for name, value in vars(record).items():
        if value is None and name not in _ALWAYS_THERE:
            continue
        lists_records = isinstance(value, tuple) and value and not isinstance(value[0], str)
        if lists_records:
            value = [_applicable_fields(each) for each in value]
        applicable[name] = value
    return applicable


def _applicable_columns(stores: Sequence[StoreEntry]) -> list[str]:
    names = []
    for field in fields(StoreEntry):
        if field.name in _NO_COLUMN:
            continue
        if field.name in _ALWAYS_THERE or any(getattr(store, field.name) is not None for store in stores):
            names.append(field.name)
    return names


def _row(entry: StoreEntry, names: Sequence[str], codes: Sequence[str]) -> list[object]:
    features = set(entry.features)
    row = [_cell(getattr(entry, name)) for name in names]
    row += [int(code in features) for code in codes]
    return row


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return " and ".join(value)
    if isinstance(value, bool):
        return int(value)
    return value
