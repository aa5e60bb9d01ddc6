import numpy as np
import pytest
import tensorflow as tf

from pipemode.errors import ConfigError, SampleError
from pipemode.framing import example, tfrecord
from pipemode.framing.records import RecordReader


def test_we_read_what_tensorflow_writes(tmp_path):
    features = {
        "one": tf.train.Feature(bytes_list={"value": [b"\0x\0"]}),
        "two": tf.train.Feature(bytes_list={"value": [b"a", b"b"]}),
        "ints": tf.train.Feature(int64_list={"value": [-(2**63), 7]}),
        "floats": tf.train.Feature(float_list={"value": [0.5]}),
    }
    with tf.io.TFRecordWriter(str(tmp_path / "file"), "GZIP") as writer:
        writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    [record] = [r for group in RecordReader([(tmp_path / "file").read_bytes()]) for r in group]
    expected = {"one": b"\0x\0", "two": [b"a", b"b"], "ints": [-(2**63), 7], "floats": [0.5]}
    np.testing.assert_equal(example.parse(record), expected)
    assert list(example.parse(record, ["ints", "absent"])) == ["ints"]


def test_tensorflow_reads_what_we_write(tmp_path):
    record = example.build({"text": "é", "ints": [[1, 2], [3, 4]], "float": 0.25})
    (tmp_path / "file").write_bytes(tfrecord.encode(record))
    [stored] = tf.data.TFRecordDataset(str(tmp_path / "file"))
    features = tf.train.Example.FromString(stored.numpy()).features.feature
    assert features["text"].bytes_list.value == ["é".encode()]
    assert features["ints"].int64_list.value == [1, 2, 3, 4]
    assert features["float"].float_list.value == [0.25]


def test_what_is_no_example_is_named():
    with pytest.raises(SampleError, match=r"expected a tf\.train\.Example, found PNG"):
        example.parse(b"\x89PNG\r\n\x1a\n" + bytes(20))


def test_an_integer_that_an_example_cannot_hold_is_refused():
    with pytest.raises(ConfigError, match="'big'"):
        example.build({"big": np.array([2**63], np.uint64)})
