"""Files and S3 objects behave alike, and S3 is reached with the caller's session."""

import copy
import io
import pickle

import boto3
import pytest

from pipemode.errors import ConfigError
from pipemode.job.file.load import load_job
from pipemode.prepare.check import check_settings, quick_check
from pipemode.storage.aws import AwsError, Clients
from pipemode.storage.limit import Limit, OverLimit
from pipemode.storage.locations import Denied, Missing, locate
from pipemode.storage.text import UNDECODED, open_text
from tests.support.data import frame, job, jsonl


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    remote = request.param == "s3"
    return locate(f"s3://{request.getfixturevalue('bucket')}/top" if remote else tmp_path)


def write(location, data=b"x"):
    with location.created() as file:
        file.write(data)


def test_names_are_literal_and_listed_in_either_order(folder):
    names = ["a #1?+%20é", "f2", "F10", "d/f1"]
    for name in names:
        write(folder / name, name.encode())
    assert list(folder.walk()) == names
    assert list(folder.walk_keys()) == sorted(names)
    assert [(folder / name).read().decode() for name in names] == names
    (folder / "f2").remove()
    with pytest.raises(Missing, match="does not exist"):
        (folder / "f2").read()


def test_a_failed_write_leaves_the_old_file(folder):
    write(folder / "a", b"old")
    with pytest.raises(RuntimeError), (folder / "a").created() as file:
        file.write(b"new")
        raise RuntimeError
    assert (folder / "a").read() == b"old"
    assert list(folder.walk()) == ["a"]


def test_the_checks_use_only_the_callers_session(tmp_path, bucket, monkeypatch):
    session, keys = boto3.Session(), set()
    top = locate(f"s3://{bucket}")
    write(top / "a.png", frame())
    rows = [{"image-ref": f"{top}/a.png", "label": [0, 1, 2], "clip": "a"}] * 4
    write(top / "m", jsonl(rows).encode())
    loaded = load_job(job(tmp_path, train={"manifest": f"{top}/m"}))
    session.events.register("provide-client-params.s3", lambda params, **_: keys.add(params["Key"]))
    monkeypatch.delattr(boto3, "Session")
    here = locate(tmp_path, Clients(session))
    check_settings(loaded, here, 1)
    quick_check(loaded, here)
    assert keys == {"m", "a.png"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_utf8_and_what_a_byte_order_mark_names_are_read(encoding):
    assert open_text(io.BufferedReader(io.BytesIO("café".encode(encoding)))).read() == "café"


def test_a_byte_that_is_not_valid_is_marked():
    assert UNDECODED.search(open_text(io.BufferedReader(io.BytesIO(b"caf\xe9"))).read())


def test_a_limit_names_the_variable_that_raises_it(monkeypatch):
    assert "PIPEMODE_MAX_X" in Limit("X", 5).exceeded("it is over", "bytes").remedy
    monkeypatch.setenv("PIPEMODE_MAX_X", "7")
    assert Limit("X", 5).value == 7
    monkeypatch.setenv("PIPEMODE_MAX_X", "many")
    with pytest.raises(ConfigError, match="whole number"):
        Limit("X", 5)


@pytest.mark.parametrize(
    "error", [AwsError("no", "log in", "403", "said"), Denied("no", "ask"), OverLimit("no", "more")]
)
def test_errors_keep_their_parts_when_copied(error):
    placed = error.at("here")
    for other in (copy.copy(placed), pickle.loads(pickle.dumps(placed))):
        assert type(other) is type(error)
        assert vars(other) == vars(error) | {"place": "here"}
