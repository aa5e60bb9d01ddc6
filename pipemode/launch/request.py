"""A job as a CreateTrainingJob request: the same one for the emulator and for AWS."""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from local_pipe_emulator import validate_request
from pipemode.job import bundle
from pipemode.job.sagemaker import SageMakerConfig
from pipemode.job.schema import Job
from pipemode.launch.channels import data_channel, file_channel, source_uri

Request = dict[str, Any]


@dataclass(frozen=True)
class Placement:
    """What differs between running here and on AWS."""

    image: str = "pipemode:cpu"
    role: str = "arn:aws:iam::000000000000:role/local"
    output: str = "s3://local/pipemode"
    """Results go to `output/<job name>/`."""
    checkpoints: str | None = None
    """An earlier job's checkpoints, to resume from."""


def build_request(
    job: Job,
    folder: Path,
    placement: Placement | None = None,
    *,
    uris: Mapping[str, str] | None = None,
    hosts: int | None = None,
) -> Request:
    """Build the request and check it against the service's limits.

    `uris` says where channels have been copied to, the assets among them.
    """
    placement, uris, config = placement or Placement(), uris or {}, job.sagemaker
    name = _unique_name(job.name)
    channels = [
        data_channel(job, key, uris.get(key) or source_uri(key, channel, folder))
        for key, channel in job.channels.items()
    ]
    if assets := uris.get(bundle.ASSETS_CHANNEL):
        channels.append(file_channel(bundle.ASSETS_CHANNEL, assets))
    request: Request = {
        "TrainingJobName": name,
        "RoleArn": placement.role,
        "AlgorithmSpecification": {
            "TrainingImage": placement.image,
            "TrainingInputMode": "Pipe",
            "MetricDefinitions": _metric_definitions(job),
        },
        "HyperParameters": bundle.pack(job, folder),
        "Environment": {"PIPEMODE_INSTANCE_TYPE": config.instance_type, **config.environment},
        "InputDataConfig": channels,
        "OutputDataConfig": _given(S3OutputPath=placement.output, KmsKeyId=config.kms_key),
        "CheckpointConfig": {
            # Without the slash, the service restores every key that starts with these letters.
            "S3Uri": placement.checkpoints or f"{placement.output}/{name}/checkpoints/",
            "LocalPath": "/opt/ml/checkpoints",
        },
        "ResourceConfig": _given(
            InstanceType=config.instance_type,
            InstanceCount=hosts or config.instance_count,
            VolumeSizeInGB=config.volume_gb,
            VolumeKmsKeyId=config.volume_kms_key,
        ),
        **_options(config),
    }
    if job.train.tensorboard:
        request["TensorBoardOutputConfig"] = {
            "S3OutputPath": f"{placement.output}/tensorboard",
            "LocalPath": "/opt/ml/output/tensorboard",
        }
    validate_request(request)
    return request


def name_stem(name: str) -> str:
    """The job's name in the letters that the service allows, with room for a suffix."""
    return re.sub("[^A-Za-z0-9]+", "-", name).strip("-")[:40].rstrip("-") or "job"


def _unique_name(name: str) -> str:
    started = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return f"{name_stem(name)}-{started}-{secrets.token_hex(2)}"


def _metric_definitions(job: Job) -> list[dict[str, str]]:
    # The leading space keeps `loss` from matching inside `val_loss`.
    patterns = {name: f" {re.escape(name)}=([-+.0-9eE]+);" for name in job.metric_names}
    patterns |= job.sagemaker.metrics
    return [{"Name": name, "Regex": pattern} for name, pattern in patterns.items()]


def _options(config: SageMakerConfig) -> Request:
    wait = config.max_wait_seconds or 2 * config.max_run_seconds
    return _given(
        StoppingCondition=_given(
            MaxRuntimeInSeconds=config.max_run_seconds,
            MaxWaitTimeInSeconds=wait if config.spot else None,
        ),
        EnableManagedSpotTraining=config.spot,
        EnableNetworkIsolation=config.network_isolation,
        EnableInterContainerTrafficEncryption=config.encrypt_traffic,
        VpcConfig=_given(Subnets=config.subnets, SecurityGroupIds=config.security_groups),
        Tags=[{"Key": key, "Value": value} for key, value in config.tags.items()],
    )


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
