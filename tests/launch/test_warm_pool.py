"""`sagemaker.keep_alive_seconds`."""

import pytest

from pipemode.errors import ConfigError
from pipemode.job.file.load import load_job
from pipemode.launch.request import build_request
from tests.support.launching import write_job


@pytest.mark.parametrize("seconds", [0, 600])
def test_a_pool_is_asked_for_only_if_the_job_says_so(tmp_path, seconds):
    job = load_job(write_job(tmp_path, sagemaker={"keep_alive_seconds": seconds}))
    resources = build_request(job, tmp_path)["ResourceConfig"]
    assert resources.get("KeepAlivePeriodInSeconds") == (seconds or None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keep_alive_seconds": 60, "spot": True}, "spot job"),
        ({"keep_alive_seconds": 3601}, "3600"),
    ],
)
def test_what_the_service_would_refuse(tmp_path, settings, cause):
    with pytest.raises(ConfigError, match=f"keep_alive_seconds.*{cause}"):
        load_job(write_job(tmp_path, sagemaker=settings))
