import re

import boto3
import pytest
from botocore.validate import validate_parameters

from local_pipe_emulator import InvalidRequest
from pipemode import ConfigError
from pipemode.job.file.load import load_job
from pipemode.launch.request import build_request
from tests.support.launching import EVERYTHING, KEYS, write_job


@pytest.fixture
def request_for(tmp_path):
    return lambda **keys: build_request(load_job(write_job(tmp_path, **keys)), tmp_path)


def test_every_option_reaches_a_request_that_botocore_accepts(request_for):
    request = request_for(sagemaker=EVERYTHING, train={})
    model = boto3.client("sagemaker").meta.service_model.operation_model("CreateTrainingJob")
    validate_parameters(request, model.input_shape)

    assert request["ResourceConfig"] == {
        "InstanceType": "ml.p4d.24xlarge",
        "InstanceCount": 2,
        "VolumeSizeInGB": 100,
        "VolumeKmsKeyId": "alias/disks",
    }
    assert request["StoppingCondition"] == {
        "MaxRuntimeInSeconds": 600,
        "MaxWaitTimeInSeconds": 1200,
    }
    assert request["VpcConfig"] == {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}
    assert request["OutputDataConfig"]["KmsKeyId"] == "alias/results"
    assert request["Tags"] == [{"Key": "team", "Value": "wind"}]
    assert request["Environment"]["THREADS"] == "4"
    assert request["CheckpointConfig"]["S3Uri"].endswith("/checkpoints/")
    assert request["TensorBoardOutputConfig"]["LocalPath"] == "/opt/ml/output/tensorboard"
    assert {key for key, value in request.items() if value is True} == {
        "EnableManagedSpotTraining",
        "EnableNetworkIsolation",
        "EnableInterContainerTrafficEncryption",
    }


def test_attribute_names_and_wrapping_follow_the_fields(request_for):
    fields = dict(reversed(KEYS["fields"].items()))
    validation = {"tfrecords": "s3://b/val", "gzip": True, "shuffle": True}
    request = request_for(fields=fields, channels=KEYS["channels"] | {"validation": validation})
    manifest, records = request["InputDataConfig"]

    assert manifest["DataSource"]["S3DataSource"]["AttributeNames"] == list(fields)
    assert (manifest["RecordWrapperType"], records["RecordWrapperType"]) == ("RecordIO", "None")
    assert records["DataSource"]["S3DataSource"]["S3Uri"] == "s3://b/val/"
    assert (records["CompressionType"], records["ShuffleConfig"]) == ("Gzip", {"Seed": 1})


def test_each_metric_pattern_finds_its_own_number(request_for):
    request = request_for(channels=KEYS["channels"] | {"validation": KEYS["channels"]["train"]})
    line = "epoch 2/3: loss=0.123; val_loss=2e-05;"
    definitions = request["AlgorithmSpecification"]["MetricDefinitions"]
    found = {metric["Name"]: re.findall(metric["Regex"], line) for metric in definitions}
    assert found == {"loss": ["0.123"], "val_loss": ["2e-05"]}


@pytest.mark.parametrize("name", ["my job_v2.1", "风机", "x" * 200, "--a--"])
def test_any_name_becomes_one_that_the_service_allows(request_for, name):
    sent = request_for(name=name)["TrainingJobName"]
    assert len(sent) <= 63
    assert re.fullmatch("[a-zA-Z0-9](-*[a-zA-Z0-9])*", sent)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"environment": {"A": "x" * 513}}, "Environment"),
        ({"instance_type": "ml.g5.xlrge"}, "InstanceType"),
        ({"tags": {str(number): "" for number in range(51)}}, "Tags"),
    ],
)
def test_the_services_limits_are_checked_before_sending(request_for, settings, key):
    with pytest.raises(InvalidRequest, match=key):
        request_for(sagemaker=settings)


def test_a_file_is_not_sent_as_a_prefix_of_its_neighbours(request_for, tmp_path):
    for name in ("train.tfrecord", "train.tfrecord.bak"):
        (tmp_path / name).touch()
    with pytest.raises(ConfigError, match=r"would also send 'train\.tfrecord\.bak'"):
        request_for(channels={"train": {"tfrecords": "train.tfrecord"}})
