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

ROWS, FEATURES = 89_000, 76  # the paper's
SUPPORT, PRECISION, MOST_TERMS = 120, 0.95, 5
LOOPED, ANCHORED = 2000, 10


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def plain_loop(features, values, labels, triples):
    for triple in map(list, triples):
        rows = features[:, triple].all(axis=1)
        if rows.sum() >= SUPPORT:
            values[:, triple][rows].sum(axis=1).mean(), labels[rows].mean()


def combined(path):
    """The values are random, since the time does not depend on them."""
    features, labels = np.load(path).values()
    features = np.ascontiguousarray(features)
    values = np.random.default_rng(0).random(features.shape, np.float32)
    triples, quadruples = (timed(combine, features, values, labels, size, SUPPORT) for size in (3, 4))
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
    columns, values = range(features.shape[1]), ["no", "yes"]
    peer = AnchorTabularExplainer(values, list(map(str, columns)), features + 0.0, dict.fromkeys(columns, values))
    rows = np.random.default_rng(0).choice(features[verdicts], ANCHORED, replace=False)
    np.random.seed(0)
    ours = statistics.mean(timed(find_anchor, row, population, PRECISION, MOST_TERMS) for row in rows)
    theirs = statistics.mean(
        timed(peer.explain_instance, row + 0.0, is_flagged, PRECISION, max_anchor_size=MOST_TERMS) for row in rows
    )
    print(f"  an anchor {1000 * ours:.1f} ms, {theirs / ours:,.0f}x as fast as anchor-exp's ({theirs:.1f} s)")
    print(f"  and once, to predict and index the table, {set_up:.1f} s")


def combined_apart(features, labels):
    """In a process of its own, so that the memory is its own."""
    print(f"{features.shape[0]:,} rows of {features.shape[1]} features:", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "table.npz", features, labels)
        subprocess.run([sys.executable, __file__, path], check=True)


def main():
    from firmsight.lab.stores.paper_models import fit_network
    from firmsight.lab.stores.samples import AS_RUN, load_samples

    samples = load_samples(None)
    rows = samples.ways == samples.ways[0]
    labels, papers = samples.labels(AS_RUN)[rows], samples.columns(samples.paper_codes)[rows]
    some = np.random.default_rng(0).choice(len(labels), ROWS, replace=False)
    papers = papers[some][:, np.argsort(-papers.sum(axis=0))[:FEATURES]]  # the commonest, which make the most work
    combined_apart(papers > 0, labels[some])
    network = fit_network(papers, labels[some], 0)
    anchors(papers > 0, lambda rows: network(rows.astype(np.float32)) >= 0.5)
    combined_apart(samples.features[rows] > 0, labels)


if __name__ == "__main__":
    combined(sys.argv[1]) if sys.argv[1:] else main()
