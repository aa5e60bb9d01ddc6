"""A job file, a pack and stream states of fbf3781 mean what they meant."""

import numpy as np
import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from tests.released.fbf3781 import recipes
from tests.released.fbf3781.recipes import JOBS, MADE, stored, sums
from tests.released.test_jobs_and_data import assert_means


def test_a_job_file():
    assert_means(load_job(JOBS / "everything.yaml"), stored("everything.json"))


def test_a_pack_holds_every_frame():
    frames = sorted(pm.Records(MADE / "pack", recipes.FIELDS), key=lambda frame: frame["label"][0])
    assert len(frames) == recipes.CLIPS * recipes.FRAMES
    for number, frame in enumerate(frames):
        meant = {"image-ref": recipes.pixels(number), **recipes.labels(number)}
        np.testing.assert_equal(dict(frame), {name: meant[name] for name in recipes.FIELDS})


@pytest.mark.parametrize("name", recipes.STREAMS)
def test_a_stream_state_leads_to_the_same_elements(name):
    saved, stream = stored(f"streams/{name}.json"), recipes.STREAMS[name]()
    stream.load_state_dict(saved["state"])
    assert sums(stream) == saved["rest"]
    assert sums(stream) == saved["next_epoch"]
