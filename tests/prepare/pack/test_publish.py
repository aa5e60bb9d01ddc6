"""`pack --overwrite`, failed or killed at each step, loses neither the old pack nor the new."""

import os
import threading
from itertools import count
from pathlib import Path

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from pipemode.errors import ConfigError
from pipemode.job.file.load import load_job
from pipemode.listings.pack import read_index
from pipemode.listings.text import TextFile
from pipemode.listings.window_shape import WindowShape
from pipemode.prepare.check import check_settings
from pipemode.prepare.pack.shards import PackSchema, ShardOptions, write_pack
from pipemode.storage.locations import locate
from tests.support.data import clips, job, jsonl, pipemode, put


@pytest.fixture(params=["local", "s3"])
def out(request, tmp_path):
    remote = request.param == "s3"
    return locate(f"s3://{request.getfixturevalue('bucket')}/pack" if remote else tmp_path / "pack")


def pack(tmp_path, out, frames):
    source = TextFile(locate(put(tmp_path / "m", jsonl(clips(tmp_path, {"a": frames, "b": 6})))))
    packing = PackSchema.of_manifest(source, (), None, WindowShape(4))
    write_pack(source, out, packing, ShardOptions(1, 2, 2**20, False), overwrite=True)


def listed(out):
    """The bytes of the shards that the index lists."""
    return [(out / "shards" / shard.name).read() for shard in read_index(out).shards]


def break_writes(patch, out, step, how):
    """Fail write number `step`. A killed process makes no later write either."""
    steps, lock, failed = count(), threading.Lock(), []

    def breaking(real, error, counts=lambda *_: True):
        def call(*arguments, **options):
            if counts(*arguments):
                with lock:
                    now = next(steps)
                if now == step or (how == "killed" and now > step):
                    failed.append(now)
                    if how == "answer lost":
                        real(*arguments, **options)
                    raise error
            return real(*arguments, **options)

        return call

    def writes(client, operation, arguments):
        return operation.startswith(("Put", "Copy", "Delete"))

    if out.remote:
        error = ClientError({"Error": {"Code": "InternalError"}}, "write")
        patch.setattr(
            BaseClient, "_make_api_call", breaking(BaseClient._make_api_call, error, writes)
        )
    else:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, breaking(getattr(Path, name), OSError("disk failure")))
        patch.setattr(os, "fsync", breaking(os.fsync, OSError("disk failure")))
    return failed


@pytest.mark.parametrize("how", ["refused", "answer lost", "killed"])
def test_a_failure_at_any_write_leaves_a_whole_pack(tmp_path, out, monkeypatch, how):
    file = job(tmp_path, train={"packed": out.text})
    pack(tmp_path, out, 9)
    new, states = listed(out), []
    for step in count():
        pack(tmp_path, out, 5)  # This also recovers from the last failure.
        old = listed(out)
        assert len(list(out.walk())) == 3
        with monkeypatch.context() as patch:
            failed = break_writes(patch, out, step, how)
            try:
                pack(tmp_path, out, 9)
            except (ConfigError, OSError):
                assert failed
            else:
                assert listed(out) == new
        assert listed(out) in (old, new)
        clean = len(list((out / "shards").walk())) == 2
        assert (pipemode("check", file).code == 0) == clean
        if not clean:
            with pytest.raises(ConfigError, match="not in the index"):
                check_settings(load_job(file), locate(tmp_path, out.aws), 1)
        states.append(("old" if listed(out) == old else "new", clean))
        if not failed:
            break
    assert states[-1] == ("new", True)
    assert ("old", True) in states
    if how == "refused":  # Only a failure to write the index leaves the old pack to be tidied.
        assert states.count(("old", False)) == (1 if out.remote else 2)
