import io
import tarfile

import pytest

from pipemode.errors import ConfigError
from pipemode.storage.locations import locate
from pipemode.storage.model_folder import model_folder


def archive(path, *members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as tar:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, "..", 4 * (kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"data"))
    return path


FILES = [("1", tarfile.DIRTYPE), ("1/saved_model.pb", b"0"), ("./model.keras", b"0")]


@pytest.mark.parametrize("named", ["run", "run/", "run/model.tar.gz"])
def test_a_run_or_its_archive_is_unpacked_for_as_long_as_the_block(named, tmp_path):
    archive(tmp_path / "run/model.tar.gz", *FILES)
    with model_folder(locate(f"{tmp_path}/{named}"), "model.keras".__eq__) as folder:
        assert [path.read_bytes() for path in folder.iterdir()] == [b"data"]
    assert not folder.exists()


def test_an_unpacked_folder_is_used_where_it_is(tmp_path):
    (tmp_path / "model.keras").touch()
    with model_folder(locate(tmp_path)) as folder:
        assert folder == tmp_path
    assert (tmp_path / "model.keras").exists()


@pytest.mark.parametrize(
    "member",
    [
        ("../../out", tarfile.REGTYPE),
        ("{tmp}/out", tarfile.REGTYPE),
        ("up", tarfile.SYMTYPE),
        ("up", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_nothing_is_written_outside_the_folder(member, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = archive(tmp_path / "model.tar.gz", (member[0].format(tmp=tmp_path), member[1]))
    with pytest.raises(ConfigError, match="lies outside"), model_folder(locate(path)):
        pass
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_no_whole_model_is_refused(tmp_path, monkeypatch):
    def refusal(path):
        with pytest.raises(ConfigError) as raised, model_folder(locate(path)):
            pass
        return str(raised.value)

    assert "there is no model.tar.gz in" in refusal(tmp_path)
    assert "is missing" in refusal(tmp_path / "absent")
    whole = archive(tmp_path / "whole.tar.gz", *FILES)
    (tmp_path / "cut.tar.gz").write_bytes(whole.read_bytes()[:60])
    assert "cut.tar.gz: cannot unpack it" in refusal(tmp_path / "cut.tar.gz")
    monkeypatch.setenv("PIPEMODE_MAX_MODEL_BYTES", "7")
    assert "PIPEMODE_MAX_MODEL_BYTES" in refusal(whole)
