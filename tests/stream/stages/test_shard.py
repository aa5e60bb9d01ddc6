import pytest

import pipemode as pm
from pipemode.stream.source import HostShare
from pipemode.stream.stages.shard import Sharding
from pipemode.stream.stream import extended
from tests.support.streams import Listed, clips, numbers


def share(frames, host, sequence, shuffled=False):
    stream = pm.Stream(Listed(frames))
    stream = stream.window(1, sequence=sequence, last="n") if sequence else stream
    return stream.shard(host, 2, any_order=shuffled)


def test_sequences_are_dealt_in_turn_and_others_are_not_decoded():
    source = Listed(clips(2, 3, 1))
    assert numbers(pm.Stream(source).window(1, sequence="clip", last="n").shard(0, 2)) == [0, 1, 5]
    assert source.fields["n"].decoded == [0, 1, 5]
    assert numbers(share(clips(2, 3, 1), 1, "clip")) == [2, 3, 4]


@pytest.mark.parametrize("sequence", ["clip", None])
def test_hosts_that_see_different_orders_still_cover_everything_once(sequence):
    frames = clips(*[2] * 100)
    first = numbers(share(frames, 0, sequence, shuffled=True))
    second = numbers(share(frames[::-1], 1, sequence, shuffled=True))
    assert sorted(first + second) == list(range(200))
    assert 60 < len(first) < 140


def test_interleaved_sequences_are_not_hidden_by_dealing():
    with pytest.raises(pm.StreamError, match="reappears"):
        list(share([(0, "a"), (1, "b"), (2, "a")], 0, "clip"))


def test_one_long_sequence_is_dealt_as_runs_of_windows():
    hosts = [
        extended(pm.Stream(Listed(clips(7))).window(2), Sharding(HostShare(n, 2), run=2))
        for n in (0, 1)
    ]
    assert [numbers(host) for host in hosts] == [[[0, 1], [1, 2], [4, 5], [5, 6]], [[2, 3], [3, 4]]]


def test_a_share_that_is_asked_for_before_the_window_is_of_whole_sequences_too():
    stream = pm.Stream(Listed(clips(2, 3, 2))).shard(1, 2).window(2, sequence="clip")
    assert numbers(stream) == [[2, 3], [3, 4]]


def test_sequences_that_a_map_names_stay_whole():
    named = pm.Stream(Listed(clips(9))).map(lambda s: s | {"three": s["n"] // 3})
    windows = named.window(2, sequence="three")
    assert numbers(windows.shard(0, 2)) == [[0, 1], [1, 2], [6, 7], [7, 8]]
    assert numbers(windows.shard(1, 2)) == [[3, 4], [4, 5]]


def test_a_share_of_a_share_is_part_of_it():
    assert numbers(pm.Stream(Listed(clips(12))).shard(1, 2).shard(2, 3)) == [5, 11]


def test_shuffled_files_stay_in_their_shares_from_epoch_to_epoch(tmp_path):
    for number in range(9):
        (tmp_path / str(number)).write_text(str(number))
    files = pm.Files(tmp_path, {"n": pm.Array((), "int64")}, shuffle=True)
    shares = [sorted(numbers(files.shard(index, 3))) for index in range(3)]
    assert shares == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_one_share_refuses_the_state_of_another():
    next(iter(first := share(clips(4), 0, None)))
    with pytest.raises(pm.ConfigError, match=r"middle of shard\(0, 2\)"):
        share(clips(4), 1, None).load_state_dict(first.state_dict())


@pytest.mark.parametrize("wrong", [(2, 2), (-1, 2), (0, 0), (0.5, 2)])
def test_a_share_that_cannot_exist_is_refused(wrong):
    with pytest.raises(pm.ConfigError, match="shard"):
        pm.Stream(Listed([])).shard(*wrong)
