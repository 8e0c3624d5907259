"""Combined SHAP against a plain loop, and Anchors against anchor-exp. Needs Linux, anchor-exp and lime."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np

from firmsight.explain.anchors import Population, find_anchor
from firmsight.explain.combinations import combine

# The size of the paper's table.
ROWS = 89_000
FEATURES = 76

SUPPORT = 120
PRECISION = 0.95
MOST_TERMS = 5
LOOPED = 2000
ANCHORED = 10


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def plain_loop(features, values, labels, triples):
    for triple in map(list, triples):
        rows = features[:, triple].all(axis=1)
        if rows.sum() >= SUPPORT:
            values[:, triple][rows].sum(axis=1).mean()
            labels[rows].mean()


def combined(path):
    """The values are random, since the time does not depend on them."""
    features, labels = np.load(path).values()
    features = np.ascontiguousarray(features)
    values = np.random.default_rng(0).random(features.shape, np.float32)
    triples = timed(combine, features, values, labels, size=3, support=SUPPORT)
    quadruples = timed(combine, features, values, labels, size=4, support=SUPPORT)
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    every = np.array(list(combinations(range(features.shape[1]), 3)))
    some = np.random.default_rng(0).choice(every, LOOPED, replace=False)
    print(f"  triples {triples:.2f} s, and quadruples {quadruples:.1f} s, in {megabytes:,.0f} MB")
    for peer, layout in (("a plain loop", np.ascontiguousarray), ("that loop, on columns", np.asfortranarray)):
        loop = timed(plain_loop, layout(features), layout(values), labels, some) * len(every) / LOOPED
        print(f"  triples {loop / triples:,.0f}x as fast as {peer} ({loop:,.0f} s, scaled up from {LOOPED:,})")


def anchors(features, is_flagged):
    from anchor.anchor_tabular import AnchorTabularExplainer

    start = time.perf_counter()
    verdicts = is_flagged(features)
    population = Population(features, verdicts)
    set_up = time.perf_counter() - start
    columns = range(features.shape[1])
    values = ["no", "yes"]
    names = [str(column) for column in columns]
    peer = AnchorTabularExplainer(values, names, features.astype(float), dict.fromkeys(columns, values))
    rows = np.random.default_rng(0).choice(features[verdicts], ANCHORED, replace=False)
    np.random.seed(0)
    ours = statistics.mean(timed(find_anchor, row, population, PRECISION, MOST_TERMS) for row in rows)
    theirs = statistics.mean(
        timed(peer.explain_instance, row.astype(float), is_flagged, PRECISION, max_anchor_size=MOST_TERMS)
        for row in rows
    )
    print(f"  an anchor {1000 * ours:.1f} ms, {theirs / ours:,.0f}x as fast as anchor-exp's ({theirs:.1f} s)")
    print(f"  and once, to predict and index the table, {set_up:.1f} s")


def combined_apart(features, labels):
    """In a process of its own, so that the memory is its own."""
    print(f"{features.shape[0]:,} rows of {features.shape[1]} features:", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.npz"
        np.savez(path, features, labels)
        subprocess.run([sys.executable, __file__, path], check=True)


def main():
    from firmsight.lab.stores.paper_models import fit_network
    from firmsight.lab.stores.samples import AS_RUN, load_samples

    samples = load_samples(None)
    rows = samples.in_main_configuration
    labels = samples.labels(AS_RUN)[rows]
    papers = samples.columns(samples.paper_codes)[rows]
    some = np.random.default_rng(0).choice(len(labels), ROWS, replace=False)
    commonest = np.argsort(-papers.sum(axis=0))[:FEATURES]  # they make the most work
    papers = papers[some][:, commonest]
    combined_apart(papers > 0, labels[some])
    network = fit_network(papers, labels[some], 0)
    anchors(papers > 0, lambda rows: network(rows.astype(np.float32)) >= 0.5)
    combined_apart(samples.features[rows] > 0, labels)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        combined(sys.argv[1])
    else:
        main()
