"""Scores of segments, against the paper's definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipemode.job.segments.runs import Segment, segments_of
from pipemode.job.segments.scores import OVERLAPS, edit_score, f1, outside, overlaps
from tests.support import segment_scores as plain


def labels(lowest):
    runs = st.lists(st.tuples(st.integers(lowest, 2), st.integers(1, 9)), min_size=1, max_size=12)
    return runs.map(lambda each: np.resize(np.repeat(*zip(*each, strict=True)), 40))


@given(labels(-1), labels(0), st.sampled_from([None, 0]))
def test_they_are_the_papers_where_the_truth_is_known(true, answers, background):
    truth = segments_of(true, background)
    unknown = [run._replace(label=-1) for run in segments_of(np.where(true < 0, 0, -1))]
    predicted = outside(segments_of(answers, background), unknown)
    pair = [plain.events(np.where(true < 0, None, each), background) for each in (true, answers)]
    for least in OVERLAPS.values():
        found = (overlaps(truth, predicted) >= least).sum()
        assert f1(found, len(truth), len(predicted)) == pytest.approx(plain.f1_at(least, [pair]))
    assert edit_score(truth, predicted) == pytest.approx(plain.edit(*pair))


def test_an_event_in_pieces_is_found_once_and_one_piece_finds_one_event():
    whole, pieces = [Segment(0, 10, 1)], [Segment(0, 3, 1), Segment(4, 10, 1)]
    assert overlaps(whole, pieces).tolist() == [0.6]
    assert overlaps(pieces, whole).tolist() == [0, 0.6]
    assert edit_score(whole, pieces) == 0.5


def test_an_unknown_flag_hides_no_other():
    both = [Segment(0, 9, 0), Segment(0, 9, 1)]
    assert outside(both, [Segment(2, 9, 1)]) == [Segment(0, 2, 1), Segment(0, 9, 0)]
