import codecs
import gzip
import sys

import pytest

from local_pipe_emulator import (
    EmulatorError,
    InvalidRequest,
    LocalStore,
    ProcessRunner,
    WholeKeys,
    channel,
    request,
    run_job,
    serve,
)
from tests.emulator.support import read, records, write_lines

LINES = b'{"x-ref": "data/a", "label": 1}\n{"x-ref": "data/b", "label": 2}\n'
SENT = [b"first", b"1", b"second", b"2"]


def sent(source, attributes=("x-ref", "label"), store=None, **options):
    entry = channel("train", source, attributes=attributes, **options)
    with serve(request(entry), store=store) as served:
        return read(served)


@pytest.fixture
def manifest(tmp_path, data):
    return tmp_path / "train.manifest"


def test_attributes_come_in_the_order_of_their_names(manifest):
    manifest.write_bytes(LINES)
    assert records(sent(manifest)) == SENT
    assert records(sent(manifest, ["label", "x-ref"])) == [b"1", b"first", b"2", b"second"]
    assert records(sent(manifest, ["label"])) == [b"1", b"2"]


def test_without_wrapping_attributes_run_together(manifest):
    manifest.write_bytes(LINES)
    assert sent(manifest, recordio=False) == b"first1second2"


def test_strings_are_unquoted_and_other_values_are_json(manifest):
    values = ["3", "[0, 2]", "é\u2028", "", 3, 0.5, [0, 2], {"a": "é"}, True, None]
    write_lines(manifest, [{"x-ref-metadata": value} for value in values])
    assert [record.decode() for record in records(sent(manifest, ["x-ref-metadata"]))] == [
        *["3", "[0, 2]", "é\u2028", ""],
        *["3", "0.5", "[0,2]", '{"a":"é"}', "true", "null"],
    ]


def test_local_references_may_be_relative_absolute_or_uris(manifest, data):
    references = ["data/a", f"../{data.parent.name}/data/a", str(data / "a"), (data / "a").as_uri()]
    write_lines(manifest, [{"x-ref": reference} for reference in references])
    assert records(sent(manifest, ["x-ref"])) == [b"first"] * 4


def test_shuffling_keeps_a_line_together(manifest):
    write_lines(manifest, [{"a": n, "b": n} for n in range(30)])
    found = [int(record) for record in records(sent(manifest, ["a", "b"], shuffle=1))]
    assert found[::2] == found[1::2] != sorted(found[::2]) == list(range(30))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (LINES.replace(b"\n", b"\r\n"), ""),
        (LINES.rstrip(), ""),
        (LINES + b"\n\n", ""),
        (codecs.BOM_UTF8 + LINES, "byte order mark"),
        (LINES.replace(b"\n", b"\n\n"), "line 2 is blank"),
    ],
)
def test_a_manifest_as_people_save_it_sends_the_same(manifest, caplog, content, warning):
    manifest.write_bytes(content)
    assert records(sent(manifest)) == SENT
    assert warning in caplog.text
    assert bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + b'{"x-ref": "data/a"}', "line 3: attribute 'label' is missing"),
        (b'{"x-ref": "data/a", "Label": 1}', "did you mean 'Label'"),
        (b'{"x-ref": 7, "label": 1}', "line 1: 'x-ref' ends in -ref"),
        (b'{"x-ref": "https://example.com/a", "label": 1}', "neither an s3:// URI nor"),
        (LINES + b'{"x-ref": "data/c", "label": 1}', "line 3 of .*data/c does not exist"),
        (b'{"x-ref": "data", "label": 1}', "data is not a file"),
        (b'{"x-ref": "a\\u0000", "label": 1}', "is not a file name"),
        (b'{"x-ref": "data/a", "label": NaN}', "NaN is not JSON"),
        (b'{\n"x-ref": "data/a"}', "line 1: not JSON .* one whole JSON object a line"),
        (b"[1]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"label": "\xe9"}', "not UTF-8"),
        (LINES.decode().encode("utf-16"), "UTF-16"),
        (gzip.compress(LINES), "is gzipped"),
    ],
    ids=range(14),
)
def test_a_bad_manifest_is_explained(manifest, content, message):
    manifest.write_bytes(content)
    with pytest.raises(EmulatorError, match=f"^channel 'train'.*{message}"):
        sent(manifest)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES, "'data/a' is not an s3:// URI"),
        (b'{"x-ref": "file:///a", "label": 1}', "is not an s3:// URI"),
        (b'{"x-ref": "s3://bucket/../a", "label": 1}', "leads out of"),
        (b'{"x-ref": "s3://other/a", "label": 1}', "line 1 .* under no mount"),
        (codecs.BOM_UTF8 + LINES, "byte order mark"),
    ],
)
def test_a_manifest_in_s3_gets_no_leniency(manifest, content, message):
    manifest.write_bytes(content)
    with pytest.raises(EmulatorError, match=message):
        sent("s3://bucket/train.manifest", store=LocalStore({"bucket": manifest.parent}))


def test_a_missing_manifest_is_refused(manifest):
    with pytest.raises(InvalidRequest, match=r"train\.manifest does not exist"):
        sent(manifest)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES, "one JSON array"),
        (b'["a", "b"]', "does not start with a prefix"),
        (b'[{"prefix": "data/"}, "a", 3]', "entry 2: expected a key, found 3"),
    ],
)
def test_a_bad_manifest_file_is_explained(manifest, content, message):
    manifest.write_bytes(content)
    with pytest.raises(EmulatorError, match=message):
        sent(manifest, attributes=(), manifest=True)


def test_the_lazy_emulator_names_a_bad_line_when_it_comes_to_it(tmp_path):
    (tmp_path / "frame").write_bytes(b"pixels")
    (manifest := tmp_path / "m.manifest").write_text('{"a-ref": "frame"}\n' * 40 + "{\n")
    job = request(channel("train", manifest, attributes=["a-ref"]))
    code = "import os; open(os.environ['SAGEMAKER_BASE_DIR'] + '/input/data/train_0', 'rb').read()"
    runner = ProcessRunner([sys.executable, "-c", code])
    result = run_job(job, runner, out=tmp_path / "out", lazy=True)
    assert (result.status, result.fifos_opened) == ("Failed", {"train": 1})
    assert result.failure_reason.startswith(f"channel 'train', {manifest}, line 41: not JSON")


@pytest.mark.parametrize(("faults", "path"), [([], "a"), ([WholeKeys()], "data/a")])
def test_file_mode_plays_both_places_of_a_listed_object(tmp_path, faults, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_bytes(b"first")
    (tmp_path / "list").write_text('[{"prefix": "s3://bucket/data/"}, "a"]')
    job = request(channel("train", "s3://bucket/list", manifest=True, mode="File"))
    with serve(job, store=LocalStore({"s3://bucket": tmp_path}), faults=faults) as served:
        assert (served.root / "input/data/train" / path).read_bytes() == b"first"
