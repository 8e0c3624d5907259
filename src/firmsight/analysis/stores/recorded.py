"""Reports the counts that instrumented programs have recorded."""

from collections.abc import Sequence
from pathlib import Path

from firmsight.analysis.stores.result import StoreEntry, Stores
from firmsight.stores.counts import read_counts


def recorded_stores(paths: Sequence[Path]) -> Stores:
    entries = [
        StoreEntry(
            count.location.file,
            count.location.line or None,
            count.location.function,
            count.location.column or None,
            executions=count.executions,
            silent=count.silent,
        )
        for count in read_counts(paths).values()
    ]
    note = "Counted by instrumented programs, over all their runs. Stores that never ran are not listed."
    warnings = () if entries else ("No counts are recorded there. Run the instrumented program to its end.",)
    return Stores(" ".join(map(str, paths)), tuple(entries), (note,), warnings)
