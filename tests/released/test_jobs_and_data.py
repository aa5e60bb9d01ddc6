"""What users wrote or stored with the release means what it meant."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from pipemode.cli.app import app
from pipemode.job.file.load import load_job
from pipemode.job.file.overrides import override
from pipemode.job.saved import bundle
from tests.released import recipes
from tests.released.recipes import JOBS, MADE, labels, stored

EVERYTHING = JOBS / "everything"


def assert_holds(found, meant, path="job"):
    """Later releases may add keys. The type counts too, since 1 == 1.0 == True."""
    if isinstance(meant, dict):
        for key, value in meant.items():
            assert key in found, f"{path}.{key}"
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(meant, list):
        assert len(found) == len(meant), path
        for index, value in enumerate(meant):
            assert_holds(found[index], value, f"{path}.{index}")
    else:
        assert (type(found), found) == (type(meant), meant), path


def assert_means(job, meant):
    found = job.model_dump(mode="json", by_alias=True)
    assert_holds(found, meant)
    assert list(found["fields"]) == list(meant["fields"])  # The order of a manifest's attributes.
    assert found["model_args"] == meant["model_args"]


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32", "\r")],
)
def test_a_job_file(tmp_path, encoding, line_end):
    path = shutil.copytree(EVERYTHING, tmp_path / "job") / "job.yaml"
    path.write_text(path.read_text("utf-8"), encoding, newline=line_end)
    assert_means(load_job(path), stored("everything.json"))


def test_packed_hyperparameters():
    keys, files = bundle.unpack(stored("everything-hyperparameters.json"))
    meant = stored("everything.json")
    del meant["sagemaker"]  # That section stays with the launcher.
    assert_means(override(keys, {}), meant)
    assert files == {"steps.py": (EVERYTHING / "steps.py").read_bytes()}


def test_a_pack_holds_every_frame(tmp_path):
    with recipes.pack_channel(tmp_path) as channel:
        frames = sorted(channel, key=lambda frame: frame["label"][0])
    expected = [recipes.frame(number) for number in range(recipes.CLIPS * recipes.FRAMES)]
    np.testing.assert_equal([dict(frame) for frame in frames], expected)


def test_a_pack_passes_the_check_of_its_job():
    run = CliRunner().invoke(app, ["check", str(JOBS / "windows" / "job.yaml")])
    assert run.exit_code == 0, run.output


@pytest.mark.parametrize("name", recipes.STREAMS)
def test_a_stream_state_leads_to_the_same_elements(tmp_path, name):
    saved = stored(f"{name}-stream.json")
    with recipes.STREAMS[name](tmp_path) as stream:
        stream.load_state_dict(saved["state"])
        assert labels(stream) == saved["rest"]
        assert labels(stream) == saved["next_epoch"]


def test_a_receipt_leads_the_next_job_to_the_same_checkpoints(tmp_path):
    shutil.copy(MADE / "sagemaker.json", tmp_path)
    words = ["run", JOBS / "rows" / "job.yaml", "--on", "sagemaker", "--dry-run", "--out", tmp_path]
    run = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    request = json.loads(run.stdout)
    assert request["CheckpointConfig"]["S3Uri"] == stored("sagemaker.json")["checkpoints"]
