import tracemalloc
from itertools import pairwise, product

import numpy as np
import pytest

from pipemode.job.segments.runs import Segment, segments_of
from pipemode.job.segments.segmenter import Segmenter, has_segments
from pipemode.job.segments.smoothing import Smoothing, evidence, likeliest
from pipemode.job.targets import TargetSpec

NAMES = ("none", "walk", "jump")
CLASS = TargetSpec("doing", "class", "softmax", NAMES, background="none", class_count=3)
FLAGS = TargetSpec("doing", "flags", "sigmoid", NAMES[1:], shape=(2,), class_count=2)


def smoothed(target, chances, smoothing=None):
    segmenter = Segmenter(target, smoothing)
    for at, row in enumerate(chances):
        segmenter.add(row, at, at + 1)
    return segmenter.finish()


def test_runs_leave_out_the_background_and_unknown_labels():
    labels = np.array([1, 1, 0, 2, np.nan, 2, 2, -1, 1])
    assert [s[:3] for s in segments_of(labels, 0)] == [(0, 2, 1), (3, 4, 2), (5, 7, 2), (8, 9, 1)]
    flags = np.array([[0, 1], [1, 1], [1, np.nan], [0, 1]])
    assert [s[:3] for s in segments_of(flags)] == [(0, 2, 1), (1, 3, 0), (3, 4, 1)]
    assert segments_of(np.zeros(0)) == []


@pytest.mark.parametrize("seed", range(5))
def test_the_path_is_the_best_of_all_for_each_charge(seed):
    chances = np.random.default_rng(seed).dirichlet([0.5] * 3, 6)
    charges = np.array([0, 0.5, 2, 50])
    paths = likeliest(evidence(chances), charges[:, None])
    for charge, path in zip(charges, paths[..., 0].T, strict=True):

        def worth(labels, charge=charge):
            changes = sum(a != b for a, b in pairwise(labels))
            return np.log(chances[range(6), labels]).sum() - charge * changes

        assert tuple(path) == max(product(range(3), repeat=6), key=worth)


def test_a_flicker_is_smoothed_away_and_a_sure_short_event_is_kept():
    none, walk, doubt, jump = [1, 0, 0], [0.1, 0.9, 0], [0.6, 0.4, 0], [0, 0, 1]
    found = smoothed(CLASS, [none, walk, walk, doubt, walk, none, jump, none])
    assert found == [Segment(1, 5, 1, pytest.approx(0.775)), Segment(6, 7, 2, 1)]


def test_each_flag_has_its_own_threshold():
    chances = [[0.3, 0.3]] * 4
    assert smoothed(FLAGS, chances) == []
    found = smoothed(FLAGS, chances, Smoothing(1, (0.2, 0.4)))
    assert found == [Segment(0, 4, 0, pytest.approx(0.3))]


def test_no_segment_crosses_a_frame_without_an_answer():
    found = smoothed(CLASS, [[0, 1, 0], [np.nan] * 3, [0, 1, 0]])
    assert [s[:3] for s in found] == [(0, 1, 1), (2, 3, 1)]


@pytest.mark.parametrize("target", [CLASS, FLAGS])
def test_a_long_sequence_gives_what_one_pass_over_it_would(target):
    random, count = np.random.default_rng(0), target.class_count
    truth = np.eye(count)[random.integers(count, size=30).repeat(230)]
    chances = (0.3 * truth + 0.7 * random.dirichlet([1] * count, len(truth))).astype("f")
    flags = target.kind == "flags"
    path = likeliest(evidence(chances, 0.5 if flags else None), 2)
    whole = segments_of(path) if flags else segments_of(path[:, 0], 0)
    means = [pytest.approx(chances[s.start : s.end, s.label].mean(), 1e-5) for s in whole]
    assert smoothed(target, chances) == [(*s[:3], m) for s, m in zip(whole, means, strict=True)]


def test_memory_does_not_grow_with_the_frames():
    def peak(frames):
        tracemalloc.start()
        smoothed(CLASS, ([0, 1, 0] for _ in range(frames)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(15_000) < 1.2 * peak(5_000)


def test_numbers_and_masks_have_no_segments():
    assert has_segments(CLASS)
    assert has_segments(FLAGS)
    assert not has_segments(TargetSpec("angle", "numbers"))
    assert not has_segments(TargetSpec("mask", "class", "softmax", shape=(8, 8), class_count=3))
    assert not has_segments(TargetSpec("mask", "flags", "sigmoid", shape=(8, 8)))
