"""What the runs of one package, built in one way, counted."""

from dataclasses import dataclass, field

Counts = dict[tuple[str, int], tuple[int, int]]  # executions and silent ones, by a module's digest and a store's number


@dataclass
class Tally:
    """As plain as JSON, since it is saved for a later start to resume from."""

    runs: dict[str, int] = field(default_factory=dict)  # that passed, by program
    failures: list[str] = field(default_factory=list)
    # By module and store: executions and silent ones, then the same with junk.
    counts: dict[str, dict[str, list[int]]] = field(default_factory=dict)

    def add(self, program: str, as_it_is: Counts, with_junk: Counts) -> None:
        self.runs[program] = self.runs.get(program, 0) + 1
        for start, counts in ((0, as_it_is), (2, with_junk)):
            for (module, number), (executions, silent) in counts.items():
                sums = self.counts.setdefault(module, {}).setdefault(str(number), [0] * 4)
                sums[start] += executions
                sums[start + 1] += silent
