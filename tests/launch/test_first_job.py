"""What a new account's first job meets, found before anything is uploaded or billed."""

import json

import pytest
from botocore.awsrequest import AWSResponse
from botocore.stub import Stubber

from pipemode import ConfigError, PipeModeError
from pipemode.job.keys.sagemaker import SageMakerConfig
from tests.support.launching import write_job

OWN = "123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1"


@pytest.fixture
def submit(pipemode, tmp_path):
    out = tmp_path / "out"
    return lambda job: pipemode("run", job, "--on", "sagemaker", "--out", out, "--detach")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"instance_type": "ml.p3.2xlarge"}, "too old for cuDNN"),
        ({"instance_type": "ml.p6e-gb200.36xlarge"}, "has Arm CPUs"),
        ({"instance_type": "ml.trn1.2xlarge", "image": None}, "not NVIDIA's"),
        ({"image": "pipemode:cpu"}, "cannot use the GPUs of ml.g5.xlarge"),
        ({"volume_kms_key": "alias/disks"}, "ml.g5.xlarge has local storage"),
        ({"image": "registry.example/team/train:1"}, "private ECR registry"),
    ],
)
def test_what_cannot_run_there_is_refused(pipemode, submit, aws_job, s3, bucket, settings, message):
    job = aws_job(settings)
    with pytest.raises(ConfigError, match=message):
        submit(job)
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    with pytest.raises(ConfigError, match=message):
        pipemode("run", job, "--on", "sagemaker", "--dry-run")
    assert pipemode("run", job, "--dry-run").exit_code == 0


def test_check_reports_it_too(pipemode, aws_job):
    job = aws_job({"instance_type": "ml.p2.xlarge"})
    assert pipemode("check", job, "--allow", "sagemaker", "--skip-model").exit_code == 0
    run = pipemode("check", job)
    assert run.exit_code == 1
    assert "too old for cuDNN" in " ".join(run.stdout.split())


@pytest.mark.parametrize(
    "settings",
    [
        {"instance_type": "ml.p3.2xlarge", "image": OWN},
        {"instance_type": "ml.c5.xlarge", "volume_kms_key": "alias/disks"},
        {"image": "pipemode:cpu", "environment": {"PIPEMODE_ALLOW_CPU": 1}},
        {"image": "123456789012.dkr-ecr.us-east-1.on.aws/team/mine@sha256:0a"},
    ],
)
def test_what_can_run_is_let_through(settings):
    assert list(SageMakerConfig(**settings).obstacles()) == []


@pytest.fixture
def quotas(account):
    """The pages with which Service Quotas answers; one that is text is an error's code."""
    pages = []

    def answer(**_):
        page = pages.pop(0)
        if isinstance(page, str):
            return AWSResponse("", 400, {}, None), {"Error": {"Code": page}}
        found = [{"QuotaName": n, "QuotaCode": "L-1A", "Value": v} for n, v in page.items()]
        more = {"NextToken": "next"} if pages else {}
        return AWSResponse("", 200, {}, None), {"Quotas": found, **more}

    account.session.events.register("before-call.*.ListServiceQuotas", answer)
    return pages


def test_the_spot_quota_must_cover_every_host(submit, aws_job, quotas, s3, bucket):
    quotas += [{"ml.g5.xlarge for training job usage": 8.0}]
    quotas += [{"ml.g5.xlarge for spot training job usage": 1.0}]
    with pytest.raises(ConfigError, match="usage' is 1 in us-east-1, and the job needs 2") as error:
        submit(aws_job({"spot": True, "instance_count": 2, "image": "not-pushed-yet"}))
    assert "--quota-code L-1A --desired-value 2" in error.value.details
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0


@pytest.mark.parametrize(
    "page", [{"ml.g5.xlarge for training job usage": 1.0}, {}, "AccessDeniedException"]
)
def test_a_quota_that_is_enough_or_unknown_is_not_mentioned(submit, aws_job, quotas, page):
    quotas.append(page)
    run = submit(aws_job())
    assert (run.exit_code, quotas, run.stderr) == (0, [], "")


def test_a_refused_tensorboard_setting_is_left_out(submit, aws_job, account):
    client, sent = account.client("sagemaker"), []
    client.meta.events.register("provide-client-params", lambda params, **_: sent.append(params))
    with Stubber(client) as stub:
        stub.add_client_error("create_training_job", "ValidationException", "Debugger is closed.")
        stub.add_response("create_training_job", {"TrainingJobArn": "arn"})
        run = submit(aws_job(train={"tensorboard": True}))
    assert run.exit_code == 0
    assert "refused the TensorBoard setting (Debugger is closed)" in run.stderr
    assert sent[0].keys() - sent[1].keys() == {"TensorBoardOutputConfig"}


def test_another_refusal_is_not_blamed_on_tensorboard(submit, aws_job, account):
    with Stubber(account.client("sagemaker")) as stub, pytest.raises(PipeModeError) as error:
        for _ in range(2):
            stub.add_client_error("create_training_job", "ValidationException", "No such subnet")
        submit(aws_job(train={"tensorboard": True}))
    assert error.value.cause == "cannot start the job: No such subnet (ValidationException)"


@pytest.mark.parametrize(
    ("region", "partition", "domain"),
    [
        ("cn-north-1", "aws-cn", "amazonaws.com.cn"),
        ("us-gov-west-1", "aws-us-gov", "amazonaws.com"),
        ("eusc-de-east-1", "aws-eusc", "amazonaws.eu"),
        ("us-isob-east-1", "aws-iso-b", "sc2s.sgov.gov"),
    ],
)
def test_each_partition_has_its_own_names(pipemode, tmp_path, region, partition, domain):
    run = pipemode("run", write_job(tmp_path), "--on", "sagemaker", "--dry-run", "--region", region)
    request = json.loads(run.stdout)
    assert request["RoleArn"].startswith(f"arn:{partition}:iam:")
    assert f".dkr.ecr.{region}.{domain}/" in request["AlgorithmSpecification"]["TrainingImage"]


def test_a_role_of_another_partition_is_refused(submit, aws_job):
    with pytest.raises(ConfigError, match="where ARNs start with arn:aws:"):
        submit(aws_job({"role": "arn:aws-cn:iam::123456789012:role/trainer"}))
