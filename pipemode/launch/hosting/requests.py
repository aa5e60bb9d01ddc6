"""An endpoint as its three requests: the same ones for the emulator and for AWS."""

import secrets
from typing import Any

from local_pipe_emulator.requests.validation import validate_shape
from pipemode.job.keys.sagemaker import SageMakerConfig
from pipemode.launch.request import Placement, Request, given, job_options

TAG = "pipemode-deployment"
"""Marks what `deploy` made, which is all that `undeploy` removes. Each deployment has a value."""
VARIANT = "AllTraffic"
DEFAULT_INSTANCE = "ml.m5.xlarge"
"""Not the training job's, as an endpoint bills for as long as it exists."""

# These families get NVIDIA's driver 470 unless another is asked for, and CUDA 12 needs a later one.
_OLD_DRIVER = ("g4dn", "g5", "p4d", "p4de")
_NEW_DRIVER = "al2-ami-sagemaker-inference-gpu-3-1"
_ASYNC_MB = 1024


def endpoint_requests(
    name: str, model: str, config: SageMakerConfig, placement: Placement, *, asynchronous: bool
) -> dict[str, Request]:
    """By operation, in the order in which to send them. All three resources are called `name`."""
    options = job_options(config)
    tags = [*options.get("Tags", []), {"Key": TAG, "Value": secrets.token_hex(8)}]
    limit = {"PIPEMODE_MAX_REQUEST_MB": str(_ASYNC_MB)} if asynchronous else {}
    variant = given(
        VariantName=VARIANT,
        ModelName=name,
        InstanceType=config.instance_type,
        InitialInstanceCount=config.instance_count,
        InferenceAmiVersion=any(f".{family}." in config.instance_type for family in _OLD_DRIVER)
        and _NEW_DRIVER,
    )
    requests = {
        "CreateModel": given(
            ModelName=name,
            ExecutionRoleArn=placement.role,
            PrimaryContainer=given(
                Image=placement.image, ModelDataUrl=model, Environment=limit | config.environment
            ),
            VpcConfig=options.get("VpcConfig"),
            EnableNetworkIsolation=config.network_isolation,
            Tags=tags,
        ),
        "CreateEndpointConfig": given(
            EndpointConfigName=name,
            ProductionVariants=[variant],
            KmsKeyId=config.volume_kms_key,
            AsyncInferenceConfig=asynchronous and _queue(endpoint_folder(name, placement), config),
            Tags=tags,
        ),
        "CreateEndpoint": {"EndpointName": name, "EndpointConfigName": name, "Tags": tags},
    }
    for operation, request in reversed(requests.items()):  # A bad name is the endpoint's first.
        validate_shape(request, operation, local=False)
    return requests


def endpoint_folder(name: str, placement: Placement) -> str:
    """For an asynchronous endpoint's inputs and answers."""
    return f"{placement.output}/endpoints/{name}"


def _queue(folder: str, config: SageMakerConfig) -> dict[str, Any]:
    return {
        "OutputConfig": given(
            S3OutputPath=f"{folder}/answers",
            S3FailurePath=f"{folder}/failures",
            KmsKeyId=config.kms_key,
        ),
        # One request can use every core, and one that waited in the server would use up its time.
        "ClientConfig": {"MaxConcurrentInvocationsPerInstance": 1},
    }
