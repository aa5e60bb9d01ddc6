"""sagemaker-tensorflow and pipemode read the emulator's pipes, and must get the same records."""

import gzip
import json
import random
import re
import subprocess
from contextlib import redirect_stdout
from io import StringIO

import pytest

import pipemode as pm
from local_pipe_emulator import channel, request, serve
from pipemode.framing import recordio
from tests.conformance import read_channels
from tests.support.needs import ENVS, require
from tests.support.pipes import tfrecords

pytestmark = [pytest.mark.outside, pytest.mark.xdist_group("peer")]

PEER = ENVS / "peer/bin/python"
OBJECTS = [random.Random(size).randbytes(size) for size in (1, 2, 3, 4, 5, 70_000, 1_500_000)]
OBJECTS.append(recordio.MAGIC * 3)
LINES = [b"\xef\xbb\xbfa,b\r", b"", "né".encode(), b"nul\0\0", b"no line end"]
ARGUMENTS = {
    "augmented": {},
    "wrapped": {},
    "shuffled": {},
    "parts": {},
    "tfrecord": {"record_format": "TFRecord"},
    "gzip": {"record_format": "TFRecord"},
    "corrupt": {"record_format": "TFRecord", "max_corrupted_records_to_skip": 1},
    "lines": {"record_format": "TextLine", "benchmark": True, "benchmark_records_interval": 3},
}
LABELLED = [part for n, data in enumerate(OBJECTS) for part in (data, b"%d" % n)]
EXPECTED = {"augmented": LABELLED, "corrupt": OBJECTS[1:], "lines": LINES}


def folder(path, contents):
    path.mkdir()
    for number, content in enumerate(contents):
        (path / str(number)).write_bytes(content)
    return path


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    base = tmp_path_factory.mktemp("objects")
    objects = folder(base / "objects", OBJECTS)
    manifest = base / "train.manifest"
    lines = ({"source-ref": str(objects / str(n)), "label": n} for n in range(len(OBJECTS)))
    manifest.write_text("".join(json.dumps(line) + "\n" for line in lines))
    shards = [tfrecords(OBJECTS[:3]), tfrecords(OBJECTS[3:])]
    damaged = bytearray(tfrecords(OBJECTS))
    damaged[12] ^= 1
    return request(
        channel("augmented", manifest, attributes=["source-ref", "label"]),
        channel("wrapped", objects, recordio=True),
        channel("shuffled", objects, recordio=True, shuffle=1),
        channel("parts", folder(base / "parts", [recordio.encode(o, 999) for o in OBJECTS])),
        channel("tfrecord", folder(base / "tfrecord", shards)),
        channel("gzip", folder(base / "gzip", map(gzip.compress, shards)), gzip=True),
        channel("corrupt", folder(base / "corrupt", [damaged])),
        channel("lines", folder(base / "lines", [b"\n".join(LINES)])),
    )


@pytest.fixture(scope="module")
def theirs(job, tmp_path_factory):
    require(PEER.exists(), "sagemaker-tensorflow is not installed; run `make peer-env`")
    out = tmp_path_factory.mktemp("peer") / "records.json"
    with serve(job) as served:
        command = [PEER, read_channels.__file__, served.root, json.dumps(ARGUMENTS), out]
        printed = subprocess.check_output(command, text=True, timeout=300)
    return json.loads(out.read_text()), printed


@pytest.fixture(scope="module")
def ours(job):
    with serve(job) as served, redirect_stdout(StringIO()) as printed:
        found = read_channels.read(pm.PipeModeDataset, served.root, ARGUMENTS)
    return found, printed.getvalue()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_both_readers_get_the_records_that_were_stored(theirs, ours, name):
    same = ours[0][name] == theirs[0][name]  # Not in the assert: a diff of megabytes takes ages.
    assert same
    first, second = ([bytes.fromhex(record) for record in epoch] for epoch in theirs[0][name])
    if name == "shuffled":
        assert first != second
        assert sorted(first) == sorted(second) == sorted(OBJECTS)
    else:
        assert first == second == EXPECTED.get(name, OBJECTS)


def test_a_channel_gives_the_records_of_the_peer(job, theirs):
    with serve(job) as served:
        fields = {"source-ref": pm.Bytes(), "label": pm.Bytes()}
        samples = list(pm.Channel("augmented", fields, root=served.root))
    records = [bytes.fromhex(record) for record in theirs[0]["augmented"][0]]
    assert [value for sample in samples for value in sample.values()] == records


def test_both_print_the_same_metric_lines(theirs, ours):
    def lines(printed):
        found = re.findall(r"PipeModeDatasetOp::Dataset::Iterator (.*)", printed)
        return [re.sub(r"(_ns|_ms|GB/s): .*", r"\1", line) for line in found]

    # The peer counts the end of a stream as a record, here the sixth.
    phantom = ["records: 6", "records read_time_ns", "records read_bytes: 0"]
    epoch = lines(ours[1])[:6]
    assert lines(ours[1]) == epoch * 2
    assert lines(theirs[1]) == [*epoch[:3], *phantom, *epoch[3:]] * 2
