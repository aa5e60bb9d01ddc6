import gzip
import json

import numpy as np
import PIL.Image
import pytest

import pipemode as pm
from pipemode.stream.records import outline
from tests.support.data import clips, frame, jsonl, put, succeeds
from tests.support.pipes import examples, recordio
from tests.support.stored import (
    FIELDS,
    frames_of,
    plain,
    resumed,
    state_after,
    through_a_pipe,
    upload,
)

LENGTHS = {"a": 30, "b": 5, "c": 6, "d": 2, "e": 7}


@pytest.fixture(params=["pack", "older pack"])
def pack(request, tmp_path):
    """Sequence a is cut into segments that overlap."""
    manifest = put(tmp_path / "train.manifest", jsonl(clips(tmp_path, LENGTHS)))
    succeeds("pack", manifest, "--out", out := tmp_path / "pack", "--window", 4, "--shards", 3)
    index = json.loads((out / "index.json").read_text())
    assert index["records"] > index["samples"]
    for shard in index["shards"] if request.param == "older pack" else ():
        del shard["contents"]
    put(out / "index.json", json.dumps(index))
    return out


def numbered(start, count, clip, **more):
    return [
        {"image-ref": frame(n % 256), "label": np.array([n, 0, 0]), "clip": clip, **more}
        for n in range(start, start + count)
    ]


def write_files(folder, kind):
    for n in range(4):
        samples = numbered(n * 10, 5, b"%d" % n) + numbered(n * 10 + 5, 5, b"%d'" % n)
        if kind == "clips":
            labels = np.concatenate([sample["label"] for sample in samples])
            images = [sample["image-ref"] for sample in samples]
            samples = [{"image-ref": images, "label": labels, "clip": b"%d" % n}]
        data = examples(samples)
        if kind == "RecordIO":
            texts = ((s["image-ref"], b"[%d, 0, 0]" % s["label"][0], s["clip"]) for s in samples)
            data = recordio(part for parts in texts for part in parts)
        put(folder / f"part-{n}", gzip.compress(data) if kind == "gzip" else data)
    return folder


@pytest.fixture(params=["TFRecord", "gzip", "clips", "RecordIO"])
def files(request, tmp_path):
    return write_files(tmp_path / "data", request.param)


def windows(location, **options):
    return pm.Records(location, FIELDS, **options).window(4, sequence="clip")


def batches(location):
    return windows(location, shuffle=True).shuffle(4, seed=1).batch(3)


def test_the_samples_are_those_of_the_channel(files, s3, bucket):
    expected = through_a_pipe(files, FIELDS)
    put(files / "_SUCCESS", "")
    put(files / "README.md", "about")
    upload(files.parent, s3, bucket)
    assert len(expected) == 40
    for location in (files, files / "part", f"s3://{bucket}/data", f"s3://{bucket}/data/part-"):
        assert plain(pm.Records(location, FIELDS)) == expected
    assert plain(pm.Records(f"s3://{bucket}/data/part-0", FIELDS)) == expected[:10]


def test_csv_files_give_the_rows_of_their_channel(tmp_path):
    put(tmp_path / "a.csv", "y,x\n1,2\n")
    put(tmp_path / "b.csv", "y,x\n3,4\n")
    fields = {"x": pm.Array((), "int64"), "y": pm.Array((), "int64")}
    assert plain(pm.Records(tmp_path, fields)) == through_a_pipe(tmp_path, fields)


def test_a_pack_gives_the_samples_of_its_channel(pack, s3, bucket):
    upload(pack, s3, bucket)
    expected = through_a_pipe(pack / "shards", FIELDS)
    assert (
        plain(pm.Records(pack, FIELDS)) == plain(pm.Records(f"s3://{bucket}", FIELDS)) == expected
    )


@pytest.mark.parametrize("sequence", ["clip", None])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_pack_has_each_window_once_and_shares_whole_sequences(pack, sequence, shuffle):
    expected = frames_of(
        pm.Manifest(pack.parent / "train.manifest", FIELDS).window(4, 1, 1, "clip")
    )
    stream = pm.Records(pack / "shards", FIELDS, shuffle=shuffle).window(4, sequence=sequence)
    assert sorted(frames_of(stream)) == expected
    first, second = (sorted(frames_of(stream.shard(index, 2))) for index in range(2))
    assert second == [[30, 31, 32, 33], [31, 32, 33, 34]]
    assert sorted(first + second) == expected


def test_a_cut_pack_refuses_other_windows(pack):
    frames = pm.Records(pack, FIELDS)
    for stream in (frames.window(3), frames.filter(lambda _: True).window(4)):
        with pytest.raises(pm.ConfigError, match="cut for windows of length 4"):
            list(stream)


@pytest.mark.parametrize("pack", ["pack"], indirect=True)
def test_a_pack_is_fetched_once_by_all_shares_together(pack, reads):
    for index in range(3):
        list(windows(pack).shard(index, 3))
    assert sum(size for _, size in reads) == sum(f.stat().st_size for f in pack.glob("shards/*"))


def test_a_pack_of_stacks_takes_any_window(tmp_path):
    for n in range(4):
        first, *rest = (PIL.Image.new("L", (8, 8), n * 10 + at) for at in range(3))
        first.save(tmp_path / f"{n}.tif", save_all=True, append_images=rest)
    manifest = put(tmp_path / "m", jsonl({"s-ref": f"{n}.tif"} for n in range(4)))
    succeeds("pack", manifest, "--out", tmp_path / "pack", "--shards", 2)
    fields = {"s-ref": pm.Image((8, 8, 1), sequence=True)}
    for stacks in (pm.Records(tmp_path / "pack", fields), pm.Manifest(manifest, fields)):
        shares = [[w["s-ref"][0, 0, 0, 0] for w in stacks.window(3).shard(n, 2)] for n in (0, 1)]
        assert sorted(shares[0] + shares[1]) == [0, 10, 20, 30]
        assert len(shares[0]) == 2


def test_shuffled_files_stay_in_their_shares(files):
    stream = windows(files, shuffle=True)
    shares = [frames_of(stream.shard(index, 3)) for index in range(3)]
    assert all(shares)
    assert sorted(window for share in shares for window in share) == frames_of(windows(files))
    assert len({str(frames_of(stream)) for _ in range(4)}) > 1


def test_no_window_joins_two_shuffled_files(files):
    fields = FIELDS | {"clip": pm.Bytes()}  # As text, the clips would stop the windows.
    found = frames_of(pm.Records(files, fields, shuffle=True).window(10))
    assert sorted(found) == [list(range(start, start + 10)) for start in (0, 10, 20, 30)]


def check_every_position(build):
    whole = plain(build())
    for count in range(1, len(whole) - 1):
        state = state_after(build(), count)
        assert plain(resumed(build(), state)) == whole[count:]
        later = state_after(resumed(build(), state), 1)
        assert later["mark"] == state_after(build(), count + 1)["mark"]
        assert plain(resumed(build(), later)) == whole[count + 1 :]


def test_files_resume_from_every_position(files):
    check_every_position(lambda: batches(files))
    check_every_position(lambda: pm.Records(files, FIELDS, shuffle=True).shard(1, 2).batch(3))


def test_a_pack_resumes_from_every_position(pack):
    check_every_position(lambda: batches(pack))


def test_a_resume_goes_on_past_the_end_of_a_full_outline(tmp_path, monkeypatch):
    monkeypatch.setattr(outline, "MAX_CHARACTERS", 30)
    files = write_files(tmp_path, "TFRecord")
    check_every_position(lambda: batches(files))


def test_a_resume_seeks_within_one_large_file(tmp_path, reads):
    samples = [s for n in range(40) for s in numbered(n * 5, 5, b"%d" % n, more=bytes(50_000))]
    path = put(tmp_path / "large", examples(samples))
    whole, state = plain(batches(path)), state_after(batches(path), 24)
    reads.clear()
    assert plain(resumed(batches(path), state)) == whole[24:]
    assert 0 < sum(size for _, size in reads) < path.stat().st_size / 3


def test_a_changed_file_restarts_the_epoch(tmp_path, caplog):
    state = state_after(windows(files := write_files(tmp_path, "TFRecord")), 9)
    put(files / "part-0", examples(numbered(100, 5, b"0") + numbered(5, 5, b"0'")))
    assert frames_of(resumed(windows(files), state)) == frames_of(windows(files))
    assert "restarting the epoch" in caplog.text


def test_a_damaged_record_is_named_or_skipped(tmp_path):
    data = bytearray((path := write_files(tmp_path, "TFRecord") / "part-1").read_bytes())
    data[20] ^= 1
    put(path, bytes(data))
    with pytest.raises(pm.SampleError, match=r"epoch 0, file 'part-1', record 0: .* corrupt"):
        list(windows(tmp_path))
    assert len(list(windows(tmp_path, max_bad=1))) == 15
    check_every_position(lambda: windows(tmp_path, max_bad=1))
    put(path, bytes(data[:-5]))
    with pytest.raises(pm.StreamError, match=r"epoch 0, file 'part-1', record 9: .* is cut"):
        list(windows(tmp_path, max_bad=1))


def test_what_is_not_there_is_refused(pack):
    with pytest.raises(pm.ConfigError, match="no file or folder"):
        pm.Records(pack.parent / "absent", FIELDS)
    with pytest.raises(pm.ConfigError, match="is a manifest"):
        pm.Records(pack.parent / "train.manifest", FIELDS)
    with pytest.raises(pm.ConfigError, match="no feature 'lable'"):
        pm.Records(pack, {"lable": pm.Text()})
    max(pack.glob("shards/*")).write_bytes(b"")
    with pytest.raises(pm.ConfigError, match="not the size"):
        list(windows(pack))


def test_a_null_in_json_lines_reaches_a_field_that_allows_it(tmp_path):
    path = put(tmp_path / "rows.jsonl", jsonl([{"x": None, "c": None}, {"x": 1, "c": "b"}]))
    fields = {"x": pm.Array((), "float32", missing=True), "c": pm.Class(["a", "b"], missing=True)}
    first, second = pm.Records(path, fields)
    assert (np.isnan(first["x"]), first["c"], second["x"], second["c"]) == (True, -1, 1, 1)
    with pytest.raises(pm.SampleError, match=r"'x' is null; .* missing=True"):
        list(pm.Records(path, fields | {"x": pm.Array((), "float32")}))
