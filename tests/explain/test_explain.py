"""Combined SHAP, Shapley values and Anchors, against brute force and planted rules."""

from itertools import combinations, permutations

import numpy as np
import pytest

from firmsight.explain.anchors import Population, Term, fewest_to_cover, find_anchor, meets
from firmsight.explain.combinations import combine
from firmsight.explain.shapley import shapley_values

pytestmark = pytest.mark.quick

SEEDS = pytest.mark.parametrize("seed", range(8))


def table(seed, rows=300, columns=9):
    random = np.random.default_rng(seed)
    return random.random((rows, columns)) < random.uniform(0.1, 0.9, columns), random


@SEEDS
@pytest.mark.parametrize("size", [2, 3, 4])
def test_combined_shap_equals_brute_force(seed, size):
    features, random = table(seed)
    values = random.normal(size=features.shape)
    labels = random.random(300) < 0.3
    support = random.integers(1, 30)
    expected = {}
    for columns in combinations(range(9), size):
        rows = [row for row in range(300) if all(features[row, column] for column in columns)]
        if len(rows) >= support:
            total = sum(values[row, column] for row in rows for column in columns)
            expected[columns] = pytest.approx((len(rows), total / len(rows), labels[rows].mean()), abs=1e-4)
    found = combine(features, values, labels, size, support)
    assert len(found.columns) == len(expected) > 0
    figures = zip(found.support, found.combined, found.ratio, strict=True)
    assert dict(zip(map(tuple, found.columns), figures, strict=True)) == expected


def test_with_too_little_support_there_is_no_combination_and_no_correlation():
    features, _ = table(0)
    found = combine(features, features.astype(float), features[:, 0], 3, 301)
    assert found.columns.shape == (0, 3)
    assert np.isnan(found.correlation)


@SEEDS
def test_the_quadruples_that_extend_some_triples_equal_brute_force(seed):
    features, _ = table(seed)
    values = features.astype(float)
    labels = features[:, 0]
    triples = combine(features, values, labels, size=3, support=1)
    quadruples = combine(features, values, labels, size=4, support=1)
    some = triples.where(np.arange(0, len(triples.columns), 7))
    expected = [any(set(triple) < set(each) for triple in some.columns) for each in quadruples.columns]
    assert quadruples.extend(some).tolist() == expected


@SEEDS
def test_shapley_values_sum_to_the_prediction_and_approach_the_exact_ones(seed):
    random = np.random.default_rng(seed)
    outputs = random.random(32)
    row, start = random.random((2, 5)) < 0.5

    def predict(rows):
        return outputs[rows @ (1 << np.arange(5))]

    exact = np.zeros(5)
    for order in permutations(range(5)):
        for place, column in enumerate(order):
            before = np.where(np.isin(range(5), order[:place]), row, start)
            after = before.copy()
            after[column] = row[column]
            exact[column] += (predict(after) - predict(before)) / 120
    assert shapley_values(predict, row, np.tile(start, (2000, 1)), seed) == pytest.approx(exact, abs=0.04)
    few = random.random((3, 5)) < 0.5
    assert shapley_values(predict, row, few, seed).sum() == pytest.approx(predict(row) - predict(few).mean())


@SEEDS
def test_both_methods_recover_a_planted_rule(seed):
    random = np.random.default_rng(seed)
    features = random.random((1500, 10)) < 0.5
    planted = sorted(random.choice(10, 3, replace=False))

    def predict(rows):
        return rows[:, planted].all(axis=1).astype(float)

    labels = predict(features) > 0
    values = np.array([shapley_values(predict, row, features[:8]) for row in features])
    assert combine(features, values, labels, 3, 50).top(1).columns.tolist() == [planted]
    population = Population(features, labels ^ (random.random(1500) < 0.005))
    assert find_anchor(features[labels][0], population, 0.95, 5) == tuple(Term(column, True) for column in planted)


@SEEDS
def test_an_anchor_fits_its_row_reaches_the_precision_and_needs_each_term(seed):
    features, random = table(seed, rows=4000)
    scores = features @ random.normal(size=9)
    verdicts = scores > np.quantile(scores, 0.7)
    population = Population(features, verdicts)
    anchors = [(row, find_anchor(row, population, 0.95, 5)) for row in features[verdicts][:20]]
    found = [(row, rule) for row, rule in anchors if rule]
    assert found
    for row, rule in found:
        met = verdicts[meets(features, rule)]
        assert meets(row[None], rule)
        assert len(rule) <= 5
        assert met.mean() >= 0.95
        assert population.tally(rule) == (len(met), met.sum())
        for shorter in combinations(rule, len(rule) - 1):
            assert verdicts[meets(features, shorter)].mean() < 0.95


def test_an_anchor_rests_only_on_rows_that_occur():
    """The first feature comes only with the second, so it is enough alone, though the verdict needs both."""
    features, _ = table(0, rows=2000)
    features[:, 1] |= features[:, 0]
    verdicts = features[:, 0] & features[:, 1]
    assert find_anchor(features[verdicts][0], Population(features, verdicts), 0.95, 5) == (Term(0, True),)


def test_where_no_rule_reaches_the_precision_there_is_no_anchor():
    rows, _ = table(0)
    features = np.repeat(rows, 2, axis=0)
    verdicts = np.arange(600) % 2 == 0
    assert find_anchor(features[0], Population(features, verdicts), 0.95, 5) is None


def test_a_list_of_rules_leaves_out_those_that_add_nothing():
    features = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1]], bool)
    first = (Term(0, True),)
    second = (Term(1, True),)
    third = (Term(2, True),)
    assert fewest_to_cover([second, third, first], features, 1) == [first, third]
