"""A job file as the objects of the SageMaker Python SDK: v2's Estimator, v3's ModelTrainer.

Both are made from the request that `pipemode run --on sagemaker` would send.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from botocore import xform_name

from pipemode.errors import MissingExtraError, needs_extra
from pipemode.job.file.load import load_job
from pipemode.job.file.overrides import override, read_overrides
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.placement import with_settings
from pipemode.launch.aws.submit import Upload
from pipemode.launch.request import Placement, Request, name_stem
from pipemode.storage.aws import calling

log = logging.getLogger("pipemode")


def estimator(
    job: str | PathLike[str],
    *,
    session: Any = None,
    role: str | None = None,
    image: str | None = None,
    hyperparameters: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    """Upload the job's local data, and return a v2 `Estimator` and the inputs for its `fit`.

    `session` is a boto3 or SageMaker session. `hyperparameters` override the job's settings, and
    `options` replace arguments of `Estimator`.
    """
    _require_sdk(2, "estimator")
    from sagemaker import Session
    from sagemaker.debugger import TensorBoardOutputConfig
    from sagemaker.estimator import Estimator

    keys = {
        "instance_type": "instance_type",
        "volume_kms_key": "volume_kms_key",
        "image_uri": "image",
    }
    replaced = {key: options[option] for option, key in keys.items() if option in options}
    session, request, stem = _prepare(job, Session, session, role, image, hyperparameters, replaced)
    resources, output = request["ResourceConfig"], request["OutputDataConfig"]
    vpc, board = request.get("VpcConfig", {}), request.get("TensorBoardOutputConfig")
    arguments = {
        "sagemaker_session": session,
        "base_job_name": stem,
        "role": request["RoleArn"],
        "image_uri": request["AlgorithmSpecification"]["TrainingImage"],
        "input_mode": "Pipe",
        "metric_definitions": request["AlgorithmSpecification"]["MetricDefinitions"],
        "hyperparameters": request["HyperParameters"],
        "environment": request["Environment"],
        "instance_type": resources["InstanceType"],
        "instance_count": resources["InstanceCount"],
        "volume_size": resources["VolumeSizeInGB"],
        "volume_kms_key": resources.get("VolumeKmsKeyId"),
        "output_path": output["S3OutputPath"],
        "output_kms_key": output.get("KmsKeyId"),
        "checkpoint_s3_uri": request["CheckpointConfig"]["S3Uri"],
        "checkpoint_local_path": request["CheckpointConfig"]["LocalPath"],
        "tensorboard_output_config": board
        and TensorBoardOutputConfig(board["S3OutputPath"], board["LocalPath"]),
        "max_run": request["StoppingCondition"]["MaxRuntimeInSeconds"],
        "max_wait": request["StoppingCondition"].get("MaxWaitTimeInSeconds"),
        "use_spot_instances": request.get("EnableManagedSpotTraining", False),
        "subnets": vpc.get("Subnets"),
        "security_group_ids": vpc.get("SecurityGroupIds"),
        "enable_network_isolation": request.get("EnableNetworkIsolation"),
        "encrypt_inter_container_traffic": request.get("EnableInterContainerTrafficEncryption"),
        "tags": request.get("Tags"),
        # The SDK would add both, and they hook only into AWS's own images.
        "debugger_hook_config": False,
        "disable_profiler": True,
    }
    inputs = {item["ChannelName"]: _training_input(item) for item in request["InputDataConfig"]}
    return Estimator(**arguments | options), inputs


def model_trainer(
    job: str | PathLike[str],
    *,
    session: Any = None,
    role: str | None = None,
    image: str | None = None,
    hyperparameters: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Upload the job's local data, and return a v3 `ModelTrainer` that is ready to `train()`.

    The arguments are those of `estimator`; `options` replace fields of `ModelTrainer`.
    """
    _require_sdk(3, "model_trainer")
    from sagemaker.core.helper.session_helper import Session
    from sagemaker.core.training import configs
    from sagemaker.train import ModelTrainer

    replaced = {"image": options["training_image"]} if "training_image" in options else {}
    if compute := options.get("compute"):
        replaced |= {
            "instance_type": compute.instance_type,
            "volume_kms_key": compute.volume_kms_key_id,
        }
    session, request, stem = _prepare(job, Session, session, role, image, hyperparameters, replaced)
    parts = _snake_case(request)
    algorithm = parts["algorithm_specification"]
    arguments = {
        "sagemaker_session": session,
        "base_job_name": stem,
        "role": request["RoleArn"],
        "training_image": algorithm["training_image"],
        "training_input_mode": "Pipe",
        "hyperparameters": request["HyperParameters"],
        "environment": request["Environment"],
        "input_data_config": [configs.Channel(**item) for item in parts["input_data_config"]],
        "compute": configs.Compute(
            **parts["resource_config"],
            enable_managed_spot_training=parts.get("enable_managed_spot_training"),
        ),
        "networking": configs.Networking(
            **parts.get("vpc_config", {}),
            enable_network_isolation=parts.get("enable_network_isolation"),
            enable_inter_container_traffic_encryption=parts.get(
                "enable_inter_container_traffic_encryption"
            ),
        ),
        "output_data_config": configs.OutputDataConfig(**parts["output_data_config"]),
        "checkpoint_config": configs.CheckpointConfig(**parts["checkpoint_config"]),
        "stopping_condition": configs.StoppingCondition(**parts["stopping_condition"]),
        "tags": [configs.Tag(**tag) for tag in parts.get("tags", ())] or None,
    }
    trainer = ModelTrainer(**arguments | options).with_metric_definitions(
        [configs.MetricDefinition(**metric) for metric in algorithm["metric_definitions"]]
    )
    if board := parts.get("tensor_board_output_config"):
        trainer.with_tensorboard_output_config(configs.TensorBoardOutputConfig(**board))
    return trainer


def _require_sdk(major: int, feature: str) -> None:
    with needs_extra(f"sdk-v{major}", f"pipemode.{feature}"):
        import sagemaker  # noqa: F401
    if not (found := metadata.version("sagemaker")).startswith(f"{major}."):
        other = "model_trainer" if major == 2 else "estimator"
        raise MissingExtraError(
            f"pipemode.{feature} needs the 'sdk-v{major}' extra, and sagemaker {found} is "
            "installed",
            f'use pipemode.{other}, or run: pip install ".[sdk-v{major}]"',
        )


def _prepare(
    path: str | PathLike[str],
    session_class: Any,
    session: Any,
    role: str | None,
    image: str | None,
    hyperparameters: Mapping[str, Any] | None,
    replaced: Mapping[str, Any],
) -> tuple[Any, Request, str]:
    """`replaced` has the `sagemaker` keys that the caller's options for the SDK will overrule."""
    job = with_settings(load_job(path), role=role, image=image)
    flat = dict(hyperparameters or {})
    # A mistake would otherwise show only once the instance has started.
    keys = job.model_dump(mode="json", by_alias=True, exclude_unset=True)
    override(keys, read_overrides({name: str(value) for name, value in flat.items()}))
    account = Account(job.sagemaker.region, getattr(session, "boto_session", session))
    # The job's own role, bucket and image are AWS's, and an emulated run stays on the machine.
    if emulated := session is not None and _is_emulated(account):
        job = job.with_sagemaker(role=Placement.role, s3_prefix=None)
    launch = Upload(job, Path(path).parent, account, log.info)
    # What is not text is unset, or a pipeline's variable, of which nothing is known yet.
    texts = {key: value if isinstance(value, str) else "" for key, value in replaced.items()}
    sent = job.sagemaker.model_copy(update={"image": launch.placement.image, **texts})
    launch.obstacles = [] if emulated else list(sent.obstacles())
    if emulated:
        launch.placement = replace(launch.placement, image=image or Placement.image)
    with launch.request() as request:
        request["HyperParameters"] |= flat
    if not isinstance(session, session_class):
        session = session_class(boto_session=account.session)
    return session, request, name_stem(job.name)


def _is_emulated(account: Account) -> bool:
    """Whether the session is local_pipe_emulator's, whose account is all zeros."""
    with calling("find out whose credentials these are"):
        return f"::{account.client('sts').get_caller_identity()['Account']}:" in Placement.role


def _training_input(channel: Request) -> Any:
    from sagemaker.inputs import ShuffleConfig, TrainingInput

    source, shuffle = channel["DataSource"]["S3DataSource"], channel.get("ShuffleConfig")
    return TrainingInput(
        source["S3Uri"],
        s3_data_type=source["S3DataType"],
        distribution=source["S3DataDistributionType"],
        attribute_names=source.get("AttributeNames"),
        input_mode=channel["InputMode"],
        record_wrapping=channel["RecordWrapperType"],
        compression=channel["CompressionType"],
        content_type=channel.get("ContentType"),
        shuffle_config=shuffle and ShuffleConfig(shuffle["Seed"]),
    )


def _snake_case(value: Any) -> Any:
    """v3 names each field of the API in snake case."""
    if isinstance(value, dict):
        return {xform_name(key): _snake_case(item) for key, item in value.items()}
    return [_snake_case(item) for item in value] if isinstance(value, list) else value
