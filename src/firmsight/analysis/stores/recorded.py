"""Reports the counts that instrumented programs have recorded."""

from collections.abc import Sequence
from pathlib import Path

from firmsight.analysis.stores.result import StoreEntry, Stores
from firmsight.stores.counts import read_counts

_HOW_COUNTED = "Counted by instrumented programs, over all their runs. Stores that never ran are not listed."
_NO_COUNTS = "No counts are recorded there. Run the instrumented program to its end."


def recorded_stores(paths: Sequence[Path]) -> Stores:
    entries = []
    for count in read_counts(paths).values():
        entry = StoreEntry(
            file=count.location.file,
            line=count.location.line or None,
            function=count.location.function,
            column=count.location.column or None,
            executions=count.executions,
            silent=count.silent,
        )
        entries.append(entry)
    return Stores(
        program=" ".join(map(str, paths)),
        stores=tuple(entries),
        assumptions=(_HOW_COUNTED,),
        warnings=() if entries else (_NO_COUNTS,),
    )
