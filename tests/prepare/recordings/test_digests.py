"""Digests of files, here and in S3."""

import pytest

from pipemode.prepare.recordings import digests
from pipemode.prepare.recordings.digests import FileDigests, identity
from pipemode.storage.locations import LocalLocation, locate


def test_only_a_file_that_was_written_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    for name in "ab":
        (tmp_path / name).write_text(name)
    files, record, read = [locate(tmp_path / name) for name in "abc"], tmp_path / "record", []
    (a, b, absent), _ = (first := FileDigests()).contents(files)
    first.save(record)
    (tmp_path / "b").write_text("a")
    chunks = LocalLocation.chunks
    monkeypatch.setattr(LocalLocation, "chunks", lambda f, n: read.append(f) or chunks(f, n))
    assert FileDigests(record).contents(files) == ([a, a, None], True)
    assert (read, a != b, absent) == (files[1:2], True, None)


@pytest.mark.parametrize("size", [100, 9 << 20])
def test_a_file_its_object_and_its_bytes_have_one_identity(tmp_path, s3, bucket, size):
    (tmp_path / "a").write_bytes(data := b"\1".ljust(size, b"\2"))
    s3.upload_file(str(tmp_path / "a"), bucket, "b")
    files = [locate(tmp_path / "a"), locate(f"s3://{bucket}/b")]
    assert FileDigests().identities(files) == [identity(data)] * 2
    (here, there), portable = FileDigests().contents(files)
    assert portable == (here == there) == (size == 100)
