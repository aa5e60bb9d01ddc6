"""The `sagemaker` section of a job file."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from pipemode.errors import ConfigError
from pipemode.job.instances import instance, is_gpu_instance
from pipemode.job.keys.section import KeyProblem, Section, problems_in

_DAY = 24 * 60 * 60
_ROLE = re.compile(r"arn:aws[a-z-]*:iam::\d{12}:role/\S+")
_ECR = re.compile(r"\d{12}\.dkr[.-]ecr(-fips)?\.[^/]+/.+")
_CPU_IMAGE, _GPU_IMAGE = "pipemode:cpu", "pipemode:gpu"


def _as_text(value: Any) -> Any:
    """People write `THREADS: 4` and `DEBUG: true`, and the service takes only strings."""
    return str(value).lower() if isinstance(value, int | float) else value


Texts = dict[str, Annotated[str, BeforeValidator(_as_text)]]


def names_registry(image: str) -> bool:
    host, slash, _ = image.partition("/")
    return bool(slash) and ("." in host or ":" in host)


class SageMakerConfig(Section):
    instance_type: str = "ml.g5.xlarge"
    instance_count: PositiveInt = 1
    spot: bool = False
    role: str | None = None
    region: str | None = None
    image: str | None = None
    s3_prefix: str | None = None
    """Where uploads and results go. The default is the account's SageMaker bucket."""
    volume_gb: PositiveInt = 30
    max_run_seconds: Annotated[int, Field(gt=0, le=28 * _DAY)] = _DAY
    max_wait_seconds: PositiveInt | None = None
    """For spot jobs: running and waiting together. The default is twice `max_run_seconds`."""
    keep_alive_seconds: Annotated[int, Field(ge=0, le=3600)] = 0
    """How long the hosts wait for the next job, as a warm pool that keeps the cache."""
    subnets: list[str] = Field(default_factory=list)
    security_groups: list[str] = Field(default_factory=list)
    network_isolation: bool = False
    encrypt_traffic: bool = False
    """Between the hosts of one job."""
    kms_key: str | None = None
    """For uploads and results."""
    volume_kms_key: str | None = None
    tags: Texts = Field(default_factory=dict)
    environment: Texts = Field(default_factory=dict)
    metrics: dict[str, str] = Field(default_factory=dict)
    """More metrics to take from the log: a name, and a pattern with one group."""

    @field_validator("role")
    @classmethod
    def _check_role(cls, role: str | None) -> str | None:
        if role is not None and not _ROLE.fullmatch(role):
            raise ValueError(f"write the role as arn:aws:iam::ACCOUNT:role/NAME, not {role!r}")
        return role

    @field_validator("s3_prefix")
    @classmethod
    def _check_prefix(cls, prefix: str | None) -> str | None:
        if prefix is not None and not re.match("s3://[^/]+", prefix):
            raise ValueError(f"write the prefix as s3://bucket/folder, not {prefix!r}")
        return prefix and prefix.rstrip("/")

    @model_validator(mode="after")
    def _check(self) -> "SageMakerConfig":
        if bool(self.subnets) != bool(self.security_groups):
            raise ValueError("a VPC needs both 'subnets' and 'security_groups'")
        if self.max_wait_seconds and not self.spot:
            raise KeyProblem(("max_wait_seconds",), "only spot jobs wait", "add 'spot: true'")
        if self.max_wait_seconds and self.max_wait_seconds < self.max_run_seconds:
            raise KeyProblem(
                ("max_wait_seconds",),
                f"this includes running time, so it must be at least {self.max_run_seconds}",
            )
        if self.keep_alive_seconds and self.spot:
            cause = "a spot job cannot keep a warm pool"
            raise KeyProblem(("keep_alive_seconds",), cause, "remove this or 'spot'")
        for name, pattern in self.metrics.items():
            try:
                groups = re.compile(pattern).groups
            except re.error as error:
                raise KeyProblem(("metrics", name), f"the pattern is not valid: {error}") from None
            if not groups:
                raise KeyProblem(("metrics", name), "put (parentheses) around the number")
        return self

    def but(self, **settings: Any) -> "SageMakerConfig":
        """A copy with these keys replaced, and checked."""
        keys = self.model_dump(exclude_unset=True) | settings
        try:
            return self.model_validate(keys)
        except ValidationError as error:
            raise problems_in(error, keys)[0].error() from None

    @property
    def chosen_image(self) -> str:
        return self.image or (_GPU_IMAGE if is_gpu_instance(self.instance_type) else _CPU_IMAGE)

    def obstacles(self) -> Iterator[ConfigError]:
        """What would fail on SageMaker. None of it stops the job from running on this machine."""
        image, kind, known = self.chosen_image, self.instance_type, instance(self.instance_type)
        name = image.rpartition("/")[2]
        allows_cpu = self.environment.get("PIPEMODE_ALLOW_CPU") == "1"
        if names_registry(image) and not _ECR.fullmatch(image):
            yield ConfigError(
                f"SageMaker pulls images from a private ECR registry, and {image} is not in one",
                "copy it there with docker pull and pipemode push, and use the URI that is printed",
                place="sagemaker.image",
            )
        if known and known.unusable and name in (_CPU_IMAGE, _GPU_IMAGE):
            yield ConfigError(
                f"{name} cannot use {kind}, which {known.unusable}",
                "choose a type such as ml.g5.xlarge, or name your own image in sagemaker.image",
                place="sagemaker.instance_type",
            )
        elif known and known.gpus and name == _CPU_IMAGE and not allows_cpu:
            yield ConfigError(
                f"{name} cannot use the GPUs of {kind}",
                f"use {_GPU_IMAGE}, or a CPU instance type such as ml.c5.2xlarge",
                place="sagemaker.image",
            )
        if known and known.local_storage and self.volume_kms_key:
            yield ConfigError(
                f"{kind} has local storage, for which SageMaker refuses a key",
                "remove the key, as that storage is encrypted by the instance's hardware",
                place="sagemaker.volume_kms_key",
            )
