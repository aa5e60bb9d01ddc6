"""`pipemode run --on sagemaker` up to the job's start, against moto."""

import json

import boto3
import pytest
from botocore.stub import Stubber

import local_pipe_emulator as emulator
from pipemode import ConfigError, PipeModeError
from pipemode.job.file.load import load_job
from pipemode.launch.local import serve_job
from pipemode.storage.locations import split_uri
from tests.support.launching import KEYS, write_job


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def submit(pipemode, account, out):
    """Submit a job without waiting, and return the request that SageMaker got."""
    sent = []
    account.client("sagemaker").meta.events.register(
        "provide-client-params.*.CreateTrainingJob", lambda params, **_: sent.append(params)
    )

    def submit(job, *options):
        run = pipemode("run", job, "--on", "sagemaker", "--out", out, "--detach", *options)
        submit.output = run.output
        return sent[-1] if run.exit_code == 0 else None

    submit.sent = sent
    return submit


def keys_in(s3, bucket):
    return [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket).get("Contents", ())]


def source(request, index=0):
    return request["InputDataConfig"][index]["DataSource"]["S3DataSource"]["S3Uri"]


def test_the_pipe_on_aws_carries_the_bytes_that_it_carries_here(submit, aws_job, tmp_path):
    (tmp_path / "words.txt").write_text("an asset")
    job = aws_job(assets=["words.txt"])
    with serve_job(load_job(job), tmp_path) as served:
        here = (served.root / "input/data/train_0").read_bytes()

    request = submit(job)

    assert "file://" not in json.dumps(request)
    with emulator.serve(request, store=emulator.S3Store()) as served:
        assert (served.root / "input/data/train_0").read_bytes() == here
        assert (served.root / "input/data/assets/words.txt").read_text() == "an asset"
    assert here.count(b"\x89PNG") == 12


def test_only_what_changed_is_uploaded_again(submit, aws_job, tmp_path):
    first = submit(aws_job())
    assert "uploading 13 files" in submit.output
    assert source(submit(aws_job())) == source(first)
    assert "uploading" not in submit.output

    frames = sorted((tmp_path / "data").glob("*.png"))
    frames[0].write_bytes(frames[1].read_bytes())
    assert source(submit(aws_job())) != source(first)
    assert "uploading 2 files" in submit.output


def test_a_deleted_file_does_not_linger_in_the_channel(submit, aws_job, tmp_path, s3):
    folder = tmp_path / "notes"
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text(name)
    keys = {"fields": {"note": {"type": "text"}}, "inputs": "note", "target": "note"}
    job = aws_job(channels={"train": {"files": "notes"}}, window=None, **keys)
    submit(job)
    (folder / "a").unlink()
    bucket, prefix = split_uri(source(submit(job)))
    assert [key for key in keys_in(s3, bucket) if key.startswith(prefix)] == [f"{prefix}b"]


def test_uploads_are_encrypted_with_the_jobs_key(submit, aws_job, s3, bucket):
    submit(aws_job({"kms_key": "alias/mine"}))
    heads = [s3.head_object(Bucket=bucket, Key=key) for key in keys_in(s3, bucket)]
    assert [head["SSEKMSKeyId"] for head in heads] == ["alias/mine"] * 13


def test_a_manifest_in_s3_cannot_have_a_local_file_uploaded(submit, aws_job, tmp_path, s3, bucket):
    job = aws_job(channels={"train": {"manifest": f"s3://{bucket}/m"}})
    local = str(next((tmp_path / "data").glob("*.png")))
    line = json.dumps({"image-ref": local, "label": [1, 2, 3], "clip": "a"}) + "\n"
    s3.put_object(Bucket=bucket, Key="m", Body=line * 6)
    with pytest.raises(PipeModeError, match="local file"):
        submit(job)
    assert (keys_in(s3, bucket), submit.sent) == (["m"], [])


def test_bad_data_or_settings_stop_the_job_before_any_upload(submit, aws_job, tmp_path, s3, bucket):
    with pytest.raises(ConfigError, match="would scatter"):
        submit(aws_job(channels={"train": KEYS["channels"]["train"] | {"shuffle": True}}))
    for frame in (tmp_path / "data").glob("*.png"):
        frame.write_bytes(b"not an image")
    with pytest.raises(PipeModeError, match="image-ref"):
        submit(aws_job())
    assert (keys_in(s3, bucket), submit.sent) == ([], [])


def test_a_dry_run_prints_the_request_and_sends_nothing(pipemode, submit, aws_job, s3, bucket):
    printed = json.loads(pipemode("run", aws_job(), "--on", "sagemaker", "--dry-run").stdout)
    assert (keys_in(s3, bucket), submit.sent) == ([], [])
    sent = submit(aws_job())
    renamed = json.dumps(printed).replace(printed["TrainingJobName"], sent["TrainingJobName"])
    assert json.loads(renamed) == sent


@pytest.mark.parametrize(
    ("settings", "hours"),
    [
        ({}, "24 instance-hours of ml.g5.xlarge"),
        ({"instance_count": 2, "max_run_seconds": 7200, "keep_alive_seconds": 900}, "4.5 instance"),
        ({"spot": True, "max_run_seconds": 1000}, "0.28 instance-hours of spot ml.g5.xlarge"),
    ],
)
def test_a_dry_run_says_the_bill_that_a_submission_then_has(
    settings, hours, pipemode, submit, aws_job, tmp_path, s3, bucket
):
    (tmp_path / "table.bin").write_bytes(bytes(1_500_000))
    job = aws_job(settings, assets=["table.bin"])
    said = pipemode("run", job, "--on", "sagemaker", "--dry-run").stderr
    submit(job)
    files = f"{len(keys_in(s3, bucket))} files (1.5 MB)"
    assert f"would upload {files}" in said
    assert f"at most {hours}" in said
    assert submit.output.index(f"at most {hours}") < submit.output.index(f"uploading {files}")
    assert "instance-hours" not in pipemode("run", job, "--dry-run").output


def test_a_dry_run_needs_no_aws_settings(pipemode, tmp_path, monkeypatch):
    for name in ("AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    run = pipemode("run", write_job(tmp_path), "--on", "sagemaker", "--dry-run", "--hosts", 3)
    assert json.loads(run.stdout)["ResourceConfig"]["InstanceCount"] == 3
    assert "no role is set" in run.stderr
    assert "no region is set" in run.stderr


@pytest.mark.parametrize(
    ("unset", "settings", "message"),
    [
        ([], {"role": None}, "SageMaker needs an execution role"),
        (["AWS_DEFAULT_REGION"], {}, "no AWS region is set"),
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], {}, "there are no AWS credentials"),
        ([], {"s3_prefix": "s3://never-made"}, "there is no bucket 'never-made'"),
        ([], {"image": "unpushed:1"}, "then run: pipemode push unpushed:1"),
        ([], {"region": "eu-west-1"}, "is in us-east-1 and the job in eu-west-1"),
    ],
)
def test_what_is_missing_is_named(pipemode, aws_job, out, monkeypatch, unset, settings, message):
    for name in unset:
        monkeypatch.delenv(name)
    with pytest.raises(PipeModeError) as error:
        pipemode("run", aws_job(settings), "--on", "sagemaker", "--out", out)
    assert message in str(error.value)


def test_the_default_bucket_and_image_follow_from_the_role(pipemode, aws_job, out):
    ecr = boto3.client("ecr", region_name="eu-north-1")
    ecr.create_repository(repositoryName="pipemode")
    manifest = {"mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": []}
    ecr.put_image(repositoryName="pipemode", imageTag="gpu", imageManifest=json.dumps(manifest))
    job = aws_job({"image": None, "s3_prefix": None})

    pipemode("run", job, "--on", "sagemaker", "--out", out, "--detach", "--region", "eu-north-1")

    name = json.loads((out / "sagemaker.json").read_text())["job"]
    sent = boto3.client("sagemaker", "eu-north-1").describe_training_job(TrainingJobName=name)
    image = sent["AlgorithmSpecification"]["TrainingImage"]
    assert image == "123456789012.dkr.ecr.eu-north-1.amazonaws.com/pipemode:gpu"
    assert source(sent).startswith("s3://sagemaker-eu-north-1-123456789012/pipemode/")


def test_a_run_goes_on_from_the_checkpoints_of_the_last(submit, aws_job, out, s3):
    (out / "checkpoints").mkdir(parents=True)
    (out / "checkpoints" / "step-5").write_text("trained on the laptop")
    first, second = submit(aws_job()), submit(aws_job())
    assert first["TrainingJobName"] != second["TrainingJobName"]
    assert first["CheckpointConfig"] == second["CheckpointConfig"]
    bucket, prefix = split_uri(first["CheckpointConfig"]["S3Uri"])
    assert f"{prefix}step-5" in keys_in(s3, bucket)


def test_a_second_job_is_not_started_while_the_first_runs(submit, aws_job, account):
    name, client = submit(aws_job())["TrainingJobName"], account.client("sagemaker")
    running = client.describe_training_job(TrainingJobName=name)
    with Stubber(client) as stub, pytest.raises(ConfigError, match="still running and billing"):
        stub.add_response("describe_training_job", running | {"TrainingJobStatus": "InProgress"})
        submit(aws_job())


def test_a_refusal_says_what_to_do_and_that_nothing_is_billing(submit, aws_job, account):
    with Stubber(account.client("sagemaker")) as stub, pytest.raises(PipeModeError) as error:
        stub.add_client_error("create_training_job", "ResourceLimitExceeded", "The limit is 0.")
        stub.add_client_error(
            "describe_training_job", "ValidationException", "Requested resource not found."
        )
        submit(aws_job())
    assert str(error.value).splitlines() == [
        "cannot start the job: The limit is 0 (ResourceLimitExceeded); "
        "ask for more in Service Quotas, or choose another instance type",
        "No job was started, and nothing is billing.",
    ]


def test_ctrl_c_during_the_upload_starts_no_job(submit, aws_job, account):
    def interrupt(**_):
        raise KeyboardInterrupt

    account.client("s3").meta.events.register("before-call.*.ListObjectsV2", interrupt)
    assert submit(aws_job()) is None
    assert "no job was started, and nothing is billing" in submit.output
    assert submit.sent == []
