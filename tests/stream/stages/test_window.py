import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import pipemode as pm
from tests.support.streams import Listed, clips, numbers


@given(st.lists(st.integers(0, 14), max_size=3), *[st.integers(1, 5)] * 3)
def test_windows_equal_those_of_tf_data(lengths, length, shift, stride):
    expected, start = [], 0
    for frames in lengths:
        dataset = tf.data.Dataset.range(start, start + frames)
        for window in dataset.window(length, shift, stride, drop_remainder=True):
            expected.append([int(number) for number in window])
        start += frames
    stream = pm.Stream(Listed(clips(*lengths))).window(length, shift, stride, sequence="clip")
    assert numbers(stream) == expected


def test_last_fields_and_the_sequence_keep_the_last_frames_value():
    stream = pm.Stream(Listed(clips(4))).window(3, sequence="clip", last=["n"])
    assert [(int(w["n"]), w["clip"]) for w in stream] == [(2, "0"), (3, "0")]
    assert stream.spec == {"n": ((), "int64"), "clip": ((), "str")}


def test_without_a_sequence_no_window_spans_two_clips_or_two_epochs():
    stream = pm.Stream(Listed(clips(3))).window(2)
    assert numbers(stream) == numbers(stream) == [[0, 1], [1, 2]]
    assert numbers(pm.Stream(Listed(clips(2, 1))).window(2)) == [[0, 1]]


def test_each_frame_is_decoded_once():
    source = Listed(clips(30))
    list(pm.Stream(source).window(8).shuffle(10, seed=0).batch(4))
    assert sorted(source.fields["n"].decoded) == list(range(30))


def test_a_skipped_sample_breaks_the_window():
    frames = [(n, "a") for n in (0, 1, 2, "bad", 4, 5)]
    assert numbers(pm.Stream(Listed(frames, max_bad=1)).window(2)) == [[0, 1], [1, 2], [4, 5]]


def test_a_sequence_that_reappears_is_an_error_that_names_the_remedy():
    stream = pm.Stream(Listed([(0, "a"), (1, "b"), (2, "a")])).window(2, sequence="clip")
    with pytest.raises(pm.StreamError, match=r"record 2: sequence 'a' reappears.*pipemode pack"):
        list(stream)


def test_editing_a_window_leaves_its_neighbours_alone():
    seen = []
    for window in pm.Stream(Listed(clips(4))).window(2):
        seen.append(window["n"].tolist())
        window["n"][:] = -1
    assert np.min(seen) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 0}, "length must be a whole number"),
        ({"length": 2, "shift": 1.5}, "shift must be a whole number"),
        ({"length": 2, "sequence": "clips"}, "'clips' is not a field"),
    ],
)
def test_wrong_arguments_are_refused_before_any_reading(arguments, message):
    with pytest.raises(pm.ConfigError, match=message):
        pm.Stream(Listed([])).window(**arguments)
