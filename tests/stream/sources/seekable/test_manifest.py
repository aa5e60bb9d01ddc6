import os

import boto3
import pytest

import pipemode as pm
from tests.support.data import clips, frame, jsonl, put
from tests.support.stored import (
    FIELDS,
    frames_of,
    plain,
    resumed,
    state_after,
    through_a_pipe,
    upload,
)


@pytest.fixture
def rows(tmp_path):
    return clips(tmp_path, {f"clip é+{n}%41": 5 + n % 3 for n in range(8)})


@pytest.fixture
def local(tmp_path, rows):
    return put(tmp_path / "train.manifest", jsonl(rows))


@pytest.fixture(params=["local", "s3"])
def manifest(request, tmp_path, rows, local, s3, bucket):
    if request.param == "local":
        return local
    put(local, jsonl(row | {"image-ref": f"s3://{bucket}/{row['image-ref']}"} for row in rows))
    upload(tmp_path, s3, bucket)
    return f"s3://{bucket}/train.manifest"


def windows(manifest, **options):
    return pm.Manifest(manifest, FIELDS, **options).window(3, sequence="clip")


def batches(manifest, **options):
    return windows(manifest, shuffle=True, **options).shuffle(4, seed=1).batch(2)


def test_the_samples_are_those_of_the_channel(manifest, rows):
    found = plain(pm.Manifest(manifest, FIELDS))
    assert len(found) == len(rows)
    assert found == through_a_pipe(manifest, FIELDS, attributes=list(FIELDS))


def test_inline_values_arrive_as_the_channel_sends_them(tmp_path):
    lines = [{"t": value, "j": {"a": [value]}, "x": None} for value in ("é", 1, [1, "a"], True)]
    path = put(tmp_path / "m", jsonl(lines))
    fields = {"t": pm.Bytes(), "j": pm.Json(), "x": pm.Class(["a", "b"], missing=True)}
    assert plain(pm.Manifest(path, fields)) == through_a_pipe(path, fields, attributes=list(fields))


def test_shuffling_moves_whole_sequences_afresh_each_epoch(local):
    stream = windows(local, shuffle=True, seed=3)
    first, second, stored = frames_of(stream), frames_of(stream), frames_of(windows(local))
    assert sorted(first) == sorted(second) == stored
    assert stored != first != second
    assert first == frames_of(windows(local, shuffle=True, seed=3))
    assert first != frames_of(windows(local, shuffle=True, seed=4))


def test_shuffling_will_not_scatter_frames(local, rows):
    with pytest.raises(pm.ConfigError, match="would scatter"):
        list(pm.Manifest(local, FIELDS, shuffle=True).window(3))
    with pytest.raises(pm.StreamError, match=f"line {len(rows) + 1}: sequence .* reappears"):
        list(windows(put(local, jsonl([*rows, rows[0]])), shuffle=True))


def test_a_share_fetches_only_its_own_sequences(manifest, rows, reads):
    stream, shares = windows(manifest, shuffle=True), []
    for index in range(3):
        shares += frames_of(stream.shard(index, 3))
    assert len(reads) == len(rows)
    assert sorted(shares) == frames_of(windows(manifest))


def test_it_resumes_from_every_position_and_again_from_there(local):
    stream = batches(local)
    whole, following = plain(stream), plain(stream)
    for count in range(1, len(whole) - 1):
        stream = resumed(batches(local), state_after(batches(local), count))
        assert (plain(stream), plain(stream)) == (whole[count:], following)
        later = state_after(resumed(batches(local), state_after(batches(local), count)), 1)
        assert later["mark"] == state_after(batches(local), count + 1)["mark"]
        assert plain(resumed(batches(local), later)) == whole[count + 1 :]


def test_a_resume_fetches_only_the_frames_that_are_still_to_come(manifest, rows, reads):
    whole = plain(stream := batches(manifest))
    state = state_after(stream := batches(manifest), len(whole) - 2)
    reads.clear()
    rest = plain(resumed(stream, state))
    assert rest == whole[-2:]
    needed = {label[0] for batch in rest for window in batch["label"] for label in window}
    assert len(needed) <= len(reads) <= len(needed) + 2 < len(rows) / 2


def test_changed_data_restarts_the_epoch(manifest, rows, tmp_path, s3, bucket, caplog):
    state = state_after(windows(manifest), 20)
    assert len(frame(2)) == len(frame(3))
    put(tmp_path / rows[2]["image-ref"], frame(3))
    s3.put_object(Bucket=bucket, Key=rows[2]["image-ref"], Body=frame(3))
    assert plain(resumed(windows(manifest), state)) == plain(windows(manifest))
    assert "restarting the epoch" in caplog.text


def test_data_that_was_only_touched_still_resumes(local, rows, tmp_path):
    state = state_after(windows(local), 20)
    os.utime(tmp_path / rows[2]["image-ref"], (1, 1))
    assert plain(resumed(windows(local), state)) == plain(windows(local))[20:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image-ref": "gone.png"}, "line 3, field 'image-ref': .*gone.png' does not exist"),
        ({"image-ref": 7}, "line 3, field 'image-ref': expected s3://"),
        ({"image-ref": "train.manifest"}, "line 3, field 'image-ref': "),
        ({"label": ...}, "line 3: attribute 'label' is missing"),
    ],
)
def test_a_bad_line_is_named_or_skipped(local, rows, change, message):
    rows[2] = {name: value for name, value in (rows[2] | change).items() if value is not ...}
    put(local, jsonl(rows))
    with pytest.raises(pm.SampleError, match=f"train.manifest, epoch 0, {message}"):
        list(windows(local))
    found = frames_of(windows(local, max_bad=1))
    assert found[0] == [5, 6, 7]
    state = state_after(windows(local, max_bad=1), 2)
    assert frames_of(resumed(windows(local, max_bad=1), state)) == found[2:]


def test_what_cannot_be_read_is_refused(local, rows, tmp_path):
    with pytest.raises(pm.ConfigError, match="absent' does not exist"):
        pm.Manifest(tmp_path / "absent", FIELDS)
    with pytest.raises(pm.StreamError, match=r"line 1, field 'image-ref': .* max_record_bytes"):
        list(pm.Manifest(local, FIELDS, max_record_bytes=10))
    with pytest.raises(pm.ConfigError, match=r"train.manifest, line 2: "):
        list(pm.Manifest(put(local, jsonl(rows[:1]) + "{oops\n"), FIELDS))


def test_the_callers_session_is_the_one_used(s3, bucket):
    s3.put_object(Bucket=bucket, Key="m", Body=b'{"t": "a"}\n')
    calls, session = [], boto3.Session()
    session.events.register("before-call.s3", lambda model, **_: calls.append(model.name))
    assert plain(pm.Manifest(f"s3://{bucket}/m", {"t": pm.Text()}, session=session)) == [{"t": "a"}]
    assert "GetObject" in calls
