"""The checks before a launch read S3 through the launch's session, not the environment's."""

import re
import subprocess
import sys

import boto3
import pytest

import local_pipe_emulator as emulator
from pipemode import ConfigError
from pipemode.job.file.load import load_job
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.submit import Upload
from pipemode.launch.request import Placement
from tests.support.launching import ROLE, copy_to_s3, write_job


@pytest.fixture
def other_aws(aws_endpoint, tmp_path, monkeypatch):
    """A session on a second moto, which has a process, and so buckets, of its own."""
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(filter(None, (re.search(r"http://[\d.:]+", x) for x in server.stderr)))[0]
            config = tmp_path / "aws-config"
            config.write_text(
                f"[default]\nendpoint_url = {aws_endpoint}\n"
                f"[profile other]\nendpoint_url = {url}\n"
                "aws_access_key_id = other\naws_secret_access_key = other\n"
            )
            monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
            monkeypatch.delenv("AWS_ENDPOINT_URL")
            session = boto3.Session(profile_name="other")
            session.client("s3").create_bucket(Bucket="theirs")
            yield session
        finally:
            server.terminate()


@pytest.fixture
def emulated(tmp_path):
    """A session for which the bucket is a local folder."""
    (bucket := tmp_path / "bucket").mkdir()
    runner = emulator.ProcessRunner(["true"])
    with emulator.session(runner, buckets={"theirs": bucket}, folder=tmp_path / "aws") as session:
        yield session


@pytest.mark.parametrize(("fixture", "role"), [("other_aws", ROLE), ("emulated", Placement.role)])
def test_data_that_only_the_session_has_is_checked(request, tmp_path, fixture, role):
    session = request.getfixturevalue(fixture)
    s3 = session.client("s3")
    write_job(tmp_path)
    channel = {"manifest": copy_to_s3(tmp_path, s3, "theirs")}

    def launch(**options):
        path = write_job(tmp_path, channels={"train": channel | options}, sagemaker={"role": role})
        with Upload(load_job(path), tmp_path, Account(session=session), print).request() as sent:
            return sent["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"]

    assert launch() == "s3://theirs/train.manifest"
    with pytest.raises(ConfigError, match="would scatter the frames of sequence 'clip-0'"):
        launch(shuffle=True)
    for frame in (tmp_path / "data").glob("*.png"):
        s3.put_object(Bucket="theirs", Key=frame.name, Body=b"not an image")
    with pytest.raises(ConfigError, match="image-ref"):
        launch()


def test_a_dry_run_reads_s3_in_the_region_that_is_given(
    pipemode, tmp_path, s3, bucket, monkeypatch
):
    write_job(tmp_path)
    channel = {"manifest": copy_to_s3(tmp_path, s3, bucket), "shuffle": True}
    job, regions, connect = (
        write_job(tmp_path, channels={"train": channel}),
        [],
        boto3.Session.client,
    )

    def client(session, *arguments, **options):
        regions.append(session.region_name)
        return connect(session, *arguments, **options)

    monkeypatch.setattr(boto3.Session, "client", client)
    with pytest.raises(ConfigError, match="would scatter"):
        pipemode("run", job, "--on", "sagemaker", "--dry-run", "--region", "eu-north-1")
    assert regions == ["eu-north-1"]
