"""Records that hold a whole clip, as public video data sets store them."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.streams import samples
from pipemode.launch.local import serve_job
from pipemode.stream.source import HostShare
from tests.support.data import elements, frame, job, put, report, succeeds
from tests.support.pipes import examples, filed, piped, tfrecords

FIELDS = {"image": pm.Image((8, 8, 1)), "action": pm.Array((2,), "float32"), "id": pm.Text()}
CONFIG = {
    "image": {"type": "image", "shape": [8, 8, 1]},
    "action": {"type": "array", "shape": [2], "dtype": "float32"},
    "id": {"type": "text"},
}
CLIPS = [[0, 1, 2], [10], [11], [20, 21, 22, 23]]
PAIRS = [[0, 1], [1, 2], [20, 21], [21, 22], [22, 23]]


def picture(level):
    return b"damaged" if level == 99 else frame(level)


def sequence_example(clip, actions=None):
    record = tf.train.SequenceExample()
    record.context.feature["id"].bytes_list.value.append(b"clip %d" % clip[0])
    lists = record.feature_lists.feature_list
    for level in clip:
        lists["image"].feature.add().bytes_list.value.append(picture(level))
    for level in actions or clip:
        lists["action"].feature.add().float_list.value.extend([level, 0.5])
    return record.SerializeToString()


def listed(clip, encode=picture):
    record = tf.train.Example()
    features = record.features.feature
    features["id"].bytes_list.value.append(b"clip %d" % clip[0])
    features["image"].bytes_list.value.extend(map(encode, clip))
    features["action"].float_list.value.extend(n for level in clip for n in (level, 0.5))
    return record.SerializeToString()


def raw(clip):
    return listed(clip, lambda level: bytes([level]) * 64)


def numbered(clip):
    record = tf.train.Example()
    features = record.features.feature
    features["id"].bytes_list.value.append(b"clip %d" % clip[0])
    for step, level in enumerate(clip):
        features[f"{step}/image"].bytes_list.value.append(picture(level))
        features[f"{step}/action"].float_list.value.extend([level, 0.5])
    return record.SerializeToString()


def levels(windows):
    return [window["image"][:, 0, 0, 0].tolist() for window in windows]


def clip_job(folder, *shards, write=sequence_example, fields=CONFIG, **channel):
    for number, clips in enumerate(shards):
        put(folder / f"data/{number}.tfrecord", tfrecords(map(write, clips)))
    keys = {"fields": fields, "window": {"length": 2}, "inputs": "image", "target": "action"}
    return job(folder, train={"tfrecords": "data", **channel}, **keys)


@pytest.mark.parametrize("write", [sequence_example, listed, raw, numbered])
def test_each_record_is_a_sequence_of_its_own(tmp_path, write):
    data = tfrecords(map(write, CLIPS))
    with piped(tmp_path, train=[data]):
        windows = list(pm.Channel("train", FIELDS, root=tmp_path).window(2))
    assert levels(windows) == PAIRS
    assert windows[-1]["action"].tolist() == [[22, 0.5], [23, 0.5]]
    assert windows[-1]["id"].tolist() == ["clip 20"] * 2
    filed(tmp_path, train={"part": data})
    assert levels(pm.Channel("train", FIELDS, root=tmp_path).window(2)) == PAIRS


def test_numbered_features_go_in_the_order_of_their_numbers(tmp_path):
    filed(tmp_path, train={"part": tfrecords([numbered(range(12))])})
    assert levels(pm.Channel("train", FIELDS, root=tmp_path).window(12)) == [list(range(12))]


def test_context_alone_and_lists_of_strings_stay_one_sample(tmp_path):
    filed(tmp_path, train={"part": tfrecords([sequence_example([1, 2])])})
    assert list(pm.Channel("train", {"id": pm.Text()}, root=tmp_path)) == [{"id": "clip 1"}]
    filed(tmp_path, train={"part": examples([{"a": ["100", "200", "255"], "b": ["x", "y"]}])})
    [sample] = pm.Channel("train", {"a": pm.Array((3,), "uint8"), "b": pm.Json()}, root=tmp_path)
    assert (sample["a"].tolist(), sample["b"]) == ([100, 200, 255], ["x", "y"])


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (sequence_example([1, 2, 3], [1, 2]), "record 0: the clip's lists differ in length"),
        (sequence_example([1, 99]), "record 0, frame 1, field 'image'"),
        (listed([1, 99]), "record 0, frame 1, field 'image'"),
    ],
    ids=["uneven", "feature list", "list"],
)
def test_a_fault_names_its_frame_and_not_the_order_of_the_fields(tmp_path, record, words):
    filed(tmp_path, train={"part": tfrecords([record])})
    with pytest.raises(pm.SampleError, match=words) as caught:
        list(pm.Channel("train", FIELDS, root=tmp_path))
    assert "order" not in caught.value.remedy


def test_a_stream_resumes_from_the_middle_of_a_clip(tmp_path):
    filed(tmp_path, train={"part": tfrecords(map(listed, [*CLIPS, [30, 31, 99, 33, 34]]))})

    def stream():
        return pm.Channel("train", FIELDS, root=tmp_path, max_bad=1).window(2).shuffle(3, seed=1)

    whole = levels(stream())
    assert sorted(whole) == [*PAIRS, [30, 31], [33, 34]]
    for taken in range(1, len(whole)):
        first, second = stream(), stream()
        head = levels(islice(first, taken))
        second.load_state_dict(first.state_dict())
        assert head + levels(second) == whole


def test_check_counts_the_windows_that_training_gets(tmp_path):
    file = clip_job(tmp_path, [[0, 1, 2]], [[20, 21, 99, 23, 24, 25]], max_bad=1, shuffle=True)
    summary, problems = report("check", file)
    assert (summary["sequences"], summary["windows"], len(elements(file))) == (2, 5, 5)
    assert list(problems) == ["bad-object"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_hosts_get_whole_records(tmp_path, shuffle):
    clips = [[n, n + 1, n + 2] for n in range(0, 90, 10)]
    loaded = load_job(clip_job(tmp_path, clips[:4], clips[4:], shuffle=shuffle))
    shares = []
    for host in (0, 1):
        with serve_job(loaded, tmp_path) as served:
            where = {"root": Path(served.root), "folder": tmp_path, "share": HostShare(host, 2)}
            shares.append(levels(samples(loaded, "train", **where)))
    assert sorted(shares[0] + shares[1]) == [clip[at : at + 2] for clip in clips for at in (0, 1)]
    first, second = ({window[0] // 10 for window in share} for share in shares)
    assert first
    assert second
    assert not first & second


@pytest.mark.parametrize("write", [sequence_example, listed, numbered])
def test_inspect_suggests_fields_that_read_the_clips(tmp_path, write):
    clip_job(tmp_path, [CLIPS[0], CLIPS[3]], write=write)
    text = succeeds("inspect", tmp_path / "data/0.tfrecord")
    assert ("SequenceExample" in text) == (write is sequence_example)
    assert "a sequence of 3 to 4 frames" in text
    fields = YAML(typ="safe", pure=True).load(text.partition("\n\n")[2])["fields"]
    assert fields == CONFIG
    assert levels(elements(clip_job(tmp_path, fields=fields))) == PAIRS


def test_inspect_leaves_out_lists_that_do_not_go_by_frame(tmp_path):
    text = succeeds("inspect", put(tmp_path / "a", tfrecords([sequence_example([1, 2, 3], [1])])))
    assert "left out, as not every record or frame has them: ['action']" in text
    assert "action:" not in text


def test_inspect_finds_the_size_of_raw_pixels_beside_them(tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(4, 6, 1)
    digit = {"image_raw": pixels.tobytes(), "height": 4, "width": 6, "depth": 1, "label": 7}
    text = succeeds("inspect", put(tmp_path / "data/a", examples([digit])))
    fields = YAML(typ="safe", pure=True).load(text.partition("\n\n")[2])["fields"]
    file = job(
        tmp_path, train={"tfrecords": "data"}, fields=fields, window=None, inputs="image_raw"
    )
    assert elements(file)[0]["image_raw"].tolist() == pixels.tolist()


def test_clips_train_from_shuffled_shards_with_notes_beside_them(tmp_path):
    put(tmp_path / "data/dataset_info.json", "{}")
    for n in (0, 1):
        clip = {"image/encoded": [frame(n), frame(n + 1), frame(n + 2)], "clip/label": [0.5]}
        put(tmp_path / f"data/{n}.tfrecord", examples([clip]))
    fields = {"image/encoded": CONFIG["image"], "clip/label": {**CONFIG["action"], "shape": [1]}}
    keys = {"window": {"length": 2}, "inputs": "image/encoded", "target": "clip/label"}
    file = job(tmp_path, train={"tfrecords": "data", "shuffle": True}, fields=fields, **keys)
    succeeds("run", file, "--out", tmp_path / "out")
    assert (tmp_path / "out/model.tar.gz").exists()
