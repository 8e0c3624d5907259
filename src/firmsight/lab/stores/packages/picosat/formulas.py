"""Write pigeonhole and random 3-SAT formulas in DIMACS form to the current folder."""

import random
from itertools import combinations
from pathlib import Path


def _write(name: str, clauses: list[list[int]]) -> None:
    variables = max(abs(literal) for clause in clauses for literal in clause)
    lines = [" ".join(map(str, [*clause, 0])) for clause in clauses]
    Path(name).write_text("\n".join([f"p cnf {variables} {len(clauses)}", *lines, ""]))


def _pigeons(holes: int) -> list[list[int]]:
    rows = [[p * holes + h + 1 for h in range(holes)] for p in range(holes + 1)]
    return rows + [[-a[h], -b[h]] for a, b in combinations(rows, 2) for h in range(holes)]


def _random(variables: int, clauses: int) -> list[list[int]]:
    rng = random.Random(1)
    return [[v * rng.choice((-1, 1)) for v in rng.sample(range(1, variables + 1), 3)] for _ in range(clauses)]


if __name__ == "__main__":
    _write("pigeons4.cnf", _pigeons(4))
    _write("pigeons7.cnf", _pigeons(7))
    _write("random.cnf", _random(170, 725))
    _write("loose.cnf", _random(12, 30))
