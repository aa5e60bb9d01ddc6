import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipemode as pm
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.stream import plan_of
from tests.support.streams import Listed, clips

SIZES = st.integers(1, 4)
SHAPES = st.builds(WindowShape, SIZES, SIZES, SIZES, st.integers(-12, 6), st.booleans())


def labelled(*lengths):
    stream = pm.Stream(Listed(clips(*lengths)))
    return stream.map(lambda frame: frame | {"label": frame["n"]}, {"label": pm.Array((), "int64")})


def windowed(stream, shape):
    sizes = shape.length, shape.shift, shape.stride
    return stream.window(*sizes, "clip", ["label"], offset=shape.offset, pad=shape.pad)


def pairs(windows):
    return [(window["n"].tolist(), int(window["label"])) for window in windows]


@pytest.mark.parametrize(
    ("offset", "pad", "expected"),
    [
        (1, False, [([0, 1, 2], 3)]),
        (-1, False, [([0, 1, 2], 1), ([1, 2, 3], 2)]),
        (0, True, [([0, 0, 0], 0), ([0, 0, 1], 1), ([0, 1, 2], 2), ([1, 2, 3], 3)]),
        (-1, True, [([0, 0, 1], 0), ([0, 1, 2], 1), ([1, 2, 3], 2), ([2, 3, 3], 3)]),
        (2, True, [([0, 0, 0], 0), ([0, 0, 0], 1), ([0, 0, 0], 2), ([0, 0, 1], 3)]),
    ],
)
def test_the_label_is_offset_and_edge_frames_are_repeated(offset, pad, expected):
    assert pairs(windowed(labelled(4), WindowShape(3, offset=offset, pad=pad))) == expected


@given(st.lists(st.integers(1, 14), max_size=3), SHAPES)
def test_windows_and_their_counts_follow_the_definition(lengths, shape):
    expected, start = [], 0
    for size in lengths:
        back = [shape.offset + shape.stride * step for step in reversed(range(shape.length))]
        wanted = [([label - b for b in back], label) for label in range(size)]
        whole = [(at, label) for at, label in wanted if at[0] >= 0 and at[-1] < size]
        made = (wanted if shape.pad else whole)[:: shape.shift]
        assert shape.count(size) == len(made)
        assert shape.count_padded(size) == sum(window not in whole for window in made)
        expected += [([start + min(max(n, 0), size - 1) for n in at], start + n) for at, n in made]
        start += size
    stream = windowed(labelled(*lengths), shape)
    assert pairs(stream) == expected
    assert plan_of(stream).epochs.meter.windows_padded == sum(map(shape.count_padded, lengths))


def test_a_repeated_frame_is_shared():
    windows = windowed(labelled(3), WindowShape(3, offset=-1, pad=True))
    (batch,) = windows.batch(8, share_frames=True)
    assert batch["n"].tolist() == batch["label"].tolist() == [0, 1, 2]
    assert batch["window_index"].tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 2]]


@pytest.mark.parametrize("shape", [WindowShape(3, offset=2), WindowShape(3, 1, 2, -3, True)])
def test_resuming_from_any_position_and_sharding_lose_nothing(shape):
    def build():
        return windowed(labelled(7, 1, 6), shape).shuffle(4, run=2)

    whole = pairs(build())
    for taken in range(len(whole)):
        first, second = build(), build()
        elements = iter(first)
        head = pairs(next(elements) for _ in range(taken))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        elements.close()
        assert head + pairs(second) == whole
    shares = [pair for index in range(2) for pair in pairs(build().shard(index, 2))]
    assert sorted(shares) == sorted(whole)


@pytest.mark.parametrize("changed", [WindowShape(3, offset=1), WindowShape(3, pad=True)])
def test_a_position_holds_only_under_the_same_offset_and_padding(changed):
    plain, other = (windowed(labelled(5), shape) for shape in (WindowShape(3), changed))
    for saving, loading in [(plain, other), (other, plain)]:
        with pytest.raises(pm.ConfigError, match="window's offset_and_pad was"):
            loading.load_state_dict(saving.state_dict())


def test_an_offset_is_a_whole_number():
    with pytest.raises(pm.ConfigError, match="offset must be a whole number"):
        labelled(3).window(2, offset=0.5)
