"""A job as a CreateTrainingJob request: the same one for the emulator and for AWS."""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from local_pipe_emulator import validate_request
from pipemode.channels.layout import manifest_channel
from pipemode.job.keys.sagemaker import SageMakerConfig
from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.job.saved import bundle
from pipemode.job.saved.footage import Footage
from pipemode.job.saved.rerun import Fingerprints
from pipemode.launch.staging.manifests import lists_objects
from pipemode.launch.staging.sources import source_uri
from pipemode.listings import weights

Request = dict[str, Any]

_MOST_METRICS = 40


@dataclass(frozen=True)
class Placement:
    """What differs between running here and on AWS."""

    image: str = "pipemode:cpu"
    role: str = "arn:aws:iam::000000000000:role/local"
    output: str = "s3://local/pipemode"
    """Results go to `output/<job name>/`."""
    checkpoints: str | None = None
    """An earlier job's checkpoints, to resume from."""
    uris: Mapping[str, str] = field(default_factory=dict)
    """Where channels have been copied to, the assets and weights among them."""
    attributes: Mapping[str, list[str]] = field(default_factory=dict)
    """The attributes of the copied manifests, among which a long track's ends in -ref."""


def build_request(
    job: Job,
    folder: Path,
    placement: Placement | None = None,
    fingerprints: Fingerprints | None = None,
    footage: Mapping[str, Footage] | None = None,
) -> Request:
    """Build the request and check it against the service's limits."""
    placement, config = placement or Placement(), job.sagemaker
    name, limit = unique_name(job.name), str(config.max_run_seconds)
    channels = [
        data_channel(
            key,
            channel,
            placement.uris.get(key) or source_uri(key, channel, folder),
            placement.attributes.get(key) or job.attributes(key),
            job.train.seed,
        )
        for key, channel in job.channels.items()
    ]
    channels += manifest_channels(job.channels, placement.uris)
    for key in (bundle.ASSETS_CHANNEL, weights.CHANNEL):
        if uri := placement.uris.get(key):
            channels.append(file_channel(key, uri))
    request = basic_request(name, config, placement, PIPEMODE_MAX_RUN_SECONDS=limit)
    request["AlgorithmSpecification"] |= {
        "TrainingInputMode": "Pipe",
        "MetricDefinitions": _metric_definitions(job),
    }
    request["ResourceConfig"] |= given(KeepAlivePeriodInSeconds=config.keep_alive_seconds)
    request["HyperParameters"] = bundle.pack(job, folder, fingerprints, footage)
    request["InputDataConfig"] = channels
    request["CheckpointConfig"] = {
        # Without the slash, the service restores every key that starts with these letters.
        "S3Uri": placement.checkpoints or f"{placement.output}/{name}/checkpoints/",
        "LocalPath": "/opt/ml/checkpoints",
    }
    if job.train.tensorboard:
        request["TensorBoardOutputConfig"] = {
            "S3OutputPath": f"{placement.output}/tensorboard",
            "LocalPath": "/opt/ml/output/tensorboard",
        }
    validate_request(request)
    return request


def basic_request(
    name: str, config: SageMakerConfig, placement: Placement, **variables: str
) -> Request:
    """What every job has, whether it trains or predicts. `variables` join its environment."""
    variables["PIPEMODE_INSTANCE_TYPE"] = config.instance_type
    return {
        "TrainingJobName": name,
        "RoleArn": placement.role,
        "AlgorithmSpecification": {"TrainingImage": placement.image, "TrainingInputMode": "File"},
        "Environment": variables | config.environment,
        "OutputDataConfig": given(S3OutputPath=placement.output, KmsKeyId=config.kms_key),
        "ResourceConfig": given(
            InstanceType=config.instance_type,
            InstanceCount=config.instance_count,
            VolumeSizeInGB=config.volume_gb,
            VolumeKmsKeyId=config.volume_kms_key,
        ),
        **job_options(config),
    }


def unique_name(name: str) -> str:
    started = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return f"{name_stem(name)}-{started}-{secrets.token_hex(2)}"


def name_stem(name: str) -> str:
    """The job's name in the letters that the service allows, with room for a suffix."""
    return re.sub("[^A-Za-z0-9]+", "-", name).strip("-")[:40].rstrip("-") or "job"


def data_channel(
    name: str, config: ChannelConfig, uri: str, attributes: list[str], seed: int
) -> dict[str, Any]:
    """Attribute names and wrapping follow from the job, so the reader cannot disagree."""
    channel = file_channel(name, uri)
    channel["InputMode"] = config.mode
    source = channel["DataSource"]["S3DataSource"]
    if config.unpiped_manifest:  # The service would shuffle and shard objects, not their lines.
        source["S3DataType"] = "ManifestFile" if lists_objects(config, attributes) else "S3Prefix"
        return channel
    if config.distribution == "sharded":
        source["S3DataDistributionType"] = "ShardedByS3Key"
    if config.manifest:
        source.update(S3DataType="AugmentedManifestFile", AttributeNames=attributes)
    if config.mode == "Pipe" and (config.manifest or config.files):
        channel.update(RecordWrapperType="RecordIO", ContentType="application/x-recordio")
    if config.mode == "Pipe" and config.gzip:
        channel["CompressionType"] = "Gzip"
    if config.shuffle:
        # Never 0, which version 3 of the SDK leaves out of the request.
        channel["ShuffleConfig"] = {"Seed": seed + 1}
    return channel


def manifest_channels(
    channels: Mapping[str, ChannelConfig], uris: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Those that bring the lines of manifests in File or FastFile mode."""
    names = [manifest_channel(name) for name, one in channels.items() if one.unpiped_manifest]
    return [file_channel(name, uris[name]) for name in names]


def file_channel(name: str, uri: str) -> dict[str, Any]:
    source = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": "FullyReplicated"}
    return {
        "ChannelName": name,
        "DataSource": {"S3DataSource": source},
        "InputMode": "File",
        "CompressionType": "None",
        "RecordWrapperType": "None",
    }


def _metric_definitions(job: Job) -> list[dict[str, str]]:
    """The service takes only so many. The job's own come first, and then validation's."""
    own = job.sagemaker.metrics
    ranked = sorted(job.metric_names, key=lambda name: not name.startswith("val_"))
    kept = [name for name in ranked if name not in own][: max(_MOST_METRICS - len(own), 0)]
    names = [name for name in job.metric_names if name in kept or name in own]
    # The leading space keeps `loss` from matching inside `val_loss`.
    patterns = {name: f" {re.escape(name)}=([-+.0-9eE]+);" for name in names} | own
    return [{"Name": name, "Regex": pattern} for name, pattern in patterns.items()]


def job_options(config: SageMakerConfig) -> Request:
    wait = config.max_wait_seconds or 2 * config.max_run_seconds
    return given(
        StoppingCondition=given(
            MaxRuntimeInSeconds=config.max_run_seconds,
            MaxWaitTimeInSeconds=wait if config.spot else None,
        ),
        EnableManagedSpotTraining=config.spot,
        EnableNetworkIsolation=config.network_isolation,
        EnableInterContainerTrafficEncryption=config.encrypt_traffic,
        VpcConfig=given(Subnets=config.subnets, SecurityGroupIds=config.security_groups),
        Tags=[{"Key": key, "Value": value} for key, value in config.tags.items()],
    )


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
