"""Average precision against scikit-learn's, and intervals against a plain bootstrap."""

import numpy as np
import pytest
from sklearn import metrics

from pipemode.inference.evaluation import ranking
from pipemode.inference.evaluation.ranking import Ranking
from pipemode.inference.evaluation.scores import ClassScores, NumberScores


def frames(count, classes=4, seed=0):
    """The last class is never true."""
    draw = np.random.default_rng(seed)
    truth = draw.integers(classes - 1, size=count)
    odds = np.exp(draw.normal(size=(count, classes)) + np.eye(classes)[truth])
    return truth, np.float32(odds / odds.sum(1, keepdims=True))


def added(measure, truth, chances, groups=None):
    for at, pair in enumerate(zip(truth, chances, strict=True)):
        measure.add(*(np.asarray([each]) for each in pair), 0 if groups is None else groups[at])
    return measure


def mean_ap(truth, chances, classes=(1, 2)):
    return np.mean([metrics.average_precision_score(truth == c, chances[:, c]) for c in classes])


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_map_leaves_out_the_background_and_absent_classes_and_shares_ties(decimals):
    truth, chances = frames(300)
    chances = chances.round(decimals)
    found = added(Ranking("abcd", 0), truth, chances)
    assert found.metrics()["map"] == pytest.approx(mean_ap(truth, chances), abs=1e-12)
    assert found.parts()["a"]["ap"] == pytest.approx(mean_ap(truth, chances, [0]))
    assert np.isnan(found.parts()["d"]["ap"])


def test_a_flag_is_ranked_where_it_is_known():
    draw = np.random.default_rng(1)
    truth, chances = draw.choice([0, 1, np.nan], (200, 3)), draw.random((200, 3))
    known = [(t[t >= 0], c[t >= 0]) for t, c in zip(truth.T, chances.T, strict=True)]
    expected = np.mean([metrics.average_precision_score(*pair) for pair in known])
    assert added(Ranking("abc", None), truth, chances).metrics()["map"] == pytest.approx(expected)


def test_long_data_is_rounded_to_fit_and_keeps_its_score(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_ENTRIES", 8000)
    truth, chances = frames(20_000)
    found = added(Ranking("abcd", 0), truth, chances)
    assert found.metrics()["map"] == pytest.approx(mean_ap(truth, chances), abs=0.003)
    assert len(found._entries) <= 8000


def test_weights_are_recordings_left_out_or_repeated():
    (truth, chances), groups = frames(600), np.arange(600) // 100
    weights = np.zeros((2, 100))
    weights[:, :6] = [3, 0, 1, 0, 2, 0], [0, 1, 1, 1, 1, 2]
    scores = added(ClassScores("abcd"), truth, chances, groups).weighted(weights)
    scores |= added(Ranking("abcd", 0), truth, chances, groups).weighted(weights)
    for at, row in enumerate(weights):
        drawn = np.repeat(np.arange(600), row[groups].astype(int))
        pair = truth[drawn], chances[drawn].argmax(1)
        assert scores["map"][at] == pytest.approx(mean_ap(truth[drawn], chances[drawn]))
        assert scores["f1"][at] == pytest.approx(metrics.f1_score(*pair, average="macro"))


@pytest.mark.parametrize("make", [ClassScores, lambda names: Ranking(names, 0)])
def test_frames_of_several_recordings_may_be_added_together(make):
    (truth, chances), groups = frames(600), np.arange(600) // 100
    truth[::7] = -1
    (together := make("abcd")).add(truth, chances, groups)
    apart = added(make("abcd"), truth, chances, groups)
    weights = np.random.default_rng(0).integers(3, size=(2, 100))
    for name, scores in together.weighted(weights).items():
        assert scores == pytest.approx(apart.weighted(weights)[name])


def test_an_interval_is_as_wide_as_its_recordings_differ_however_long_they_are():
    errors = np.random.default_rng(2).uniform(1, 2, 40)
    groups = np.repeat(np.arange(40), 30)
    scores = added(NumberScores(), np.zeros(1200), errors[groups], groups)
    reach = 1.96 * errors.std() / 40**0.5
    expected = errors.mean() - reach, errors.mean() + reach
    assert scores.intervals(range(40))["mae"] == pytest.approx(expected, abs=reach / 8)
    assert scores.intervals([0]) == {}


def test_rare_classes_that_a_draw_lacks_do_not_lift_the_interval():
    """Each recording has a class of its own that is never found."""
    truth, groups = np.tile([0, 1], 30) * np.repeat(np.arange(1, 31), 2), np.arange(60) // 2
    scores = added(ClassScores(range(31)), truth, np.eye(31)[0 * truth], groups)
    low, high = scores.intervals(range(30))["balanced_accuracy"]
    assert low < scores.metrics()["balanced_accuracy"] < high
