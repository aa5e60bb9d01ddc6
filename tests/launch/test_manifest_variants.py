"""One manifest gives one result, or one error, however and wherever it is read."""

import gzip
import json
from functools import partial

import pytest

import local_pipe_emulator as emulator
import pipemode as pm
from pipemode.job import streams
from pipemode.job.file.load import load_job
from pipemode.launch import fingerprints
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.submit import Upload
from pipemode.launch.lines import job_manifests
from pipemode.launch.local import LocalLaunch
from pipemode.listings.manifest import ManifestReader
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.storage.locations import locate
from tests.support.data import put, rows_of
from tests.support.launching import ROLE, write_job

FIELDS = {"note-ref": pm.Text(), "label": pm.Array((), "int64")}
KEYS = {
    "fields": {
        "note-ref": {"type": "text"},
        "label": {"type": "array", "shape": [], "dtype": "int64"},
    },
    "inputs": "note-ref",
    "window": None,
}
NOTES = ["é 1.txt", "b.txt"]
EXPECTED = [("é 1.txt", 0), ("b.txt", 1)]
MODES = ["Pipe", "File", "FastFile"]


def text(rows, end="\n", write=lambda row: json.dumps(row, ensure_ascii=False)):
    return "".join(write(row) + end for row in rows)


SAVED = {
    "clean": lambda rows: text(rows).encode(),
    "Windows": lambda rows: text(rows, "\r\n").encode("utf-8-sig"),
    "blank lines": lambda rows: text(rows, "\n\n").encode(),
    "UTF-16": lambda rows: text(rows, "\r\n").encode("utf-16"),
    "Python": lambda rows: text(rows, ",\n", repr).encode(),
    "array": lambda rows: json.dumps(rows, indent=2).encode(),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
}


@pytest.fixture
def readers(tmp_path, bucket):
    """Every way to read a manifest, by name. Each gives the samples' values."""

    def through_a_job(manifest, mode, on):
        settings = {"role": ROLE, "s3_prefix": f"s3://{bucket}/out"}
        channels = {"train": {"manifest": manifest, "mode": mode}}
        job = load_job(write_job(tmp_path, channels=channels, sagemaker=settings, **KEYS))
        here = on == "local"
        launch = LocalLaunch(job, tmp_path) if here else Upload(job, tmp_path, Account(), print)
        with (
            launch.request(checked=False) as request,
            emulator.serve(request, store=None if here else emulator.S3Store()) as served,
        ):
            return values(streams.samples(job, "train", root=served.root, folder=tmp_path))

    def directly(manifest):
        return values(pm.Manifest(locate(tmp_path).resolve(manifest).text, FIELDS))

    ways = {
        (mode, on): partial(through_a_job, mode=mode, on=on)
        for mode in MODES
        for on in ("local", "sagemaker")
    }
    return ways | {"Manifest": directly}


def values(samples):
    return [(sample["note-ref"], int(sample["label"])) for sample in samples]


def rows_for(folder, written=str):
    for name in NOTES:
        put(folder / "notes" / name, name.encode())
    return [{"note-ref": written(name), "label": n} for n, name in enumerate(NOTES)]


def assert_all_agree(readers, manifest):
    assert {way: read(manifest) for way, read in readers.items()} == dict.fromkeys(
        readers, EXPECTED
    )


@pytest.mark.parametrize("saved", SAVED)
def test_it_does_not_matter_how_the_file_is_saved(tmp_path, readers, saved):
    put(tmp_path / "notes/m", SAVED[saved](rows_for(tmp_path)))
    assert_all_agree(readers, "notes/m")


@pytest.mark.parametrize(("saved", "scheme"), [("Windows", "s3"), ("clean", "s3a")])
def test_nor_for_a_manifest_in_s3(tmp_path, readers, s3, bucket, saved, scheme):
    for name in NOTES:
        s3.put_object(Bucket=bucket, Key=f"notes/{name}", Body=name.encode())
    rows = rows_for(tmp_path, lambda name: f"{scheme}://{bucket}/notes/{name}")
    s3.put_object(Bucket=bucket, Key="m", Body=SAVED[saved](rows))
    assert_all_agree(readers, f"s3://{bucket}/m")


@pytest.mark.parametrize(
    "written", [lambda path: f"../notes/{path.name}", lambda path: path.as_uri()], ids=["up", "URI"]
)
def test_nor_how_a_reference_is_written(tmp_path, readers, written):
    rows = rows_for(tmp_path, lambda name: written(tmp_path / "notes" / name))
    put(tmp_path / "lists/m", SAVED["clean"](rows))
    assert_all_agree(readers, "lists/m")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"note-ref": "b.txt", "label": ', "expected a JSON value"),
        (b'{"note-ref": "b.txt", "label": 1, "label": 2}', "given twice"),
        (b'{"note-ref": "\xe9 1.txt", "label": 1}', "not UTF-8"),
        (b'{"note-ref": "b.txt"}', "'label'"),
        (b'{"note-ref": 7, "label": 1}', "expected s3://bucket/key or a path"),
        (b'{"note-ref": "b%2Etxt", "label": 1}', "b%2Etxt"),
    ],
)
def test_a_faulty_line_is_named_by_all(tmp_path, readers, line, cause):
    put(tmp_path / "notes/m", SAVED["clean"](rows_for(tmp_path)) + line + b"\n")
    for read in readers.values():
        with pytest.raises(pm.PipeModeError, match=f"notes/m, (epoch 0, )?line 3.*{cause}"):
            read("notes/m")


@pytest.mark.parametrize(("value", "cause"), [(b"1e999", "too large"), (rb'"\ud83d"', "surrogate")])
def test_a_value_that_no_record_can_hold_is_refused_before_the_job_starts(tmp_path, value, cause):
    line = b'{"note-ref": "b.txt", "label": %s}\n' % value
    put(tmp_path / "notes/m", SAVED["clean"](rows_for(tmp_path)) + line)
    job = load_job(write_job(tmp_path, channels={"train": {"manifest": "notes/m"}}, **KEYS))
    with (
        pytest.raises(pm.PipeModeError, match=f"notes/m, line 3.*{cause}.*correct it"),
        LocalLaunch(job, tmp_path).request(checked=False),
    ):
        pass


def test_an_empty_manifest_stops_a_job_in_every_mode(tmp_path, readers):
    put(tmp_path / "m", b"")
    assert readers.pop("Manifest")("m") == []
    for read in readers.values():
        with pytest.raises(pm.ConfigError, match="there are no lines"):
            read("m")


def test_the_checks_before_submitting_let_a_copy_through(tmp_path, aws_job):
    path, manifest = aws_job(), tmp_path / "data/train.manifest"
    manifest.write_bytes(SAVED["UTF-16"](rows_of(manifest)) + "\r\n".encode("utf-16-le"))
    with (
        Upload(load_job(path), tmp_path, Account(), print).request() as request,
        emulator.serve(request, store=emulator.S3Store()) as served,
    ):
        assert (served.root / "input/data/train_0").read_bytes().count(b"\x89PNG") == 12


def test_a_strict_manifest_goes_into_a_pipe_as_it_is(tmp_path):
    put(tmp_path / "notes/m", text(rows_for(tmp_path), "\r\n").encode())
    job = load_job(write_job(tmp_path, channels={"train": {"manifest": "notes/m"}}, **KEYS))
    with LocalLaunch(job, tmp_path).request(checked=False) as request:
        source = request["InputDataConfig"][0]["DataSource"]["S3DataSource"]
    assert source["S3Uri"] == f"file://{tmp_path}/notes/m"


def test_a_launch_goes_through_a_long_manifest_once(tmp_path, monkeypatch):
    rows, parsed, batches = rows_for(tmp_path) * 10_000, [], ManifestReader.batches
    put(tmp_path / "notes/m", text(rows).encode())

    def counted(reader):
        for batch in batches(reader):
            parsed.extend(batch.lines)
            yield batch

    monkeypatch.setattr(ManifestReader, "batches", counted)
    job = load_job(write_job(tmp_path, channels={"train": {"manifest": "notes/m"}}, **KEYS))
    with LocalLaunch(job, tmp_path).request():
        assert parsed.count(len(rows)) == 1


def test_saving_a_manifest_another_way_is_no_change_of_data(tmp_path):
    job = load_job(write_job(tmp_path, channels={"train": {"manifest": "notes/m"}}, **KEYS))
    found = []
    for save in SAVED.values():
        put(tmp_path / "notes/m", save(rows_for(tmp_path)))
        manifests = job_manifests(job, here := locate(tmp_path))
        found.append(fingerprints.of_channels(job, here, FileDigests(), manifests))
    assert found == [found[0]] * len(SAVED)
