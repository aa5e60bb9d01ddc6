"""Where a job goes on AWS: its role, image and bucket, their defaults, and whether they exist."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from botocore.exceptions import ClientError
from botocore.loaders import create_loader

from pipemode.errors import ConfigError
from pipemode.job.keys.sagemaker import SageMakerConfig, names_registry
from pipemode.job.keys.schema import Job
from pipemode.launch.aws.account import Account, configured_region
from pipemode.launch.aws.quota import check_quota
from pipemode.launch.request import Placement
from pipemode.progress import Log
from pipemode.storage.aws import AwsError, calling
from pipemode.storage.locations import is_s3, split_uri

ROLE_VARIABLE = "PIPEMODE_ROLE"
_STAND_IN_REGION = "us-east-1"


class Partition(NamedTuple):
    """A group of regions with accounts of its own, such as China's."""

    name: str
    domain: str


def partition(region: str) -> Partition:
    """As in botocore, a region that fits no pattern is taken to be in the main partition."""
    for known in create_loader().load_data("partitions")["partitions"]:
        if re.match(known["regionRegex"], region):
            return Partition(known["outputs"]["name"], known["outputs"]["dnsSuffix"])
    return Partition("aws", "amazonaws.com")


def configured(config: SageMakerConfig, **settings: Any) -> SageMakerConfig:
    """`config` with those keys replaced that are not None, and the default role."""
    given = {key: value for key, value in settings.items() if value is not None}
    given["role"] = given.get("role") or config.role or os.environ.get(ROLE_VARIABLE) or None
    return config.but(**given)


def with_settings(job: Job, **settings: Any) -> Job:
    return job.model_copy(update={"sagemaker": configured(job.sagemaker, **settings)})


def stand_ins(config: SageMakerConfig, warn: Log) -> tuple[SageMakerConfig, Account]:
    """For a dry run, which needs no role and no region, and does not wait for S3."""
    if not (region := configured_region(config.region)):
        warn(f"no region is set, so {_STAND_IN_REGION} stands in")
        region = _STAND_IN_REGION
    if not config.role:
        role = Placement.role.replace(":aws:", f":{partition(region).name}:")
        warn(f"no role is set, so {role} stands in")
        config = configured(config, role=role)
    account = Account(region)
    account.patient = False
    return config, account


def place(config: SageMakerConfig, region: str) -> Placement:
    """Fill in the defaults. It calls nothing: a job runs in the account of its role."""
    if not config.role:
        raise ConfigError(
            "SageMaker needs an execution role",
            f"write sagemaker.role in the job file, give --role, or set {ROLE_VARIABLE} "
            "(docs/start/sagemaker.md shows how to make one)",
        )
    image = config.chosen_image
    if not names_registry(image):
        image = f"{_owner(config)}.dkr.ecr.{region}.{partition(region).domain}/{image}"
    output = config.s3_prefix or f"s3://sagemaker-{region}-{_owner(config)}/pipemode"
    return Placement(image=image, role=config.role, output=output)


def check_account(account: Account, config: SageMakerConfig, usage: str | None = None) -> None:
    """Whether the role, the quota for `usage` and the image would let a job start."""
    region = account.region
    start = f"arn:{partition(region).name}:"
    if not str(config.role).startswith(start):
        raise ConfigError(
            f"the role {config.role} cannot be used in {region}, where ARNs start with {start}",
            "correct the role or the region",
        )
    # The quota first: nobody should push gigabytes only to learn of it then.
    check_quota(account, config, usage)
    _check_image(account, config)


def _check_image(account: Account, config: SageMakerConfig) -> None:
    """A short name stands for an image that `pipemode push` has sent, so see that it has."""
    image = config.chosen_image
    if names_registry(image):
        return
    repository, _, tag = image.partition(":")
    try:
        with calling(f"look for {image} in ECR"):
            account.client("ecr").describe_images(
                repositoryName=repository, imageIds=[{"imageTag": tag or "latest"}]
            )
    except AwsError as error:
        if error.code.endswith("NotFoundException"):
            raise ConfigError(
                f"the image {image} is not in ECR in {account.region}",
                f"build it, then run: pipemode push {image}",
            ) from None
        if not error.denied:  # It is the role that pulls the image, not the caller.
            raise


def check_buckets(
    account: Account, config: SageMakerConfig, placement: Placement, locations: Iterable[str]
) -> None:
    """Make the default bucket if need be, and see that every bucket is in the job's region."""
    output, _ = split_uri(placement.output)
    if not config.s3_prefix:
        _own_bucket(account, output, _owner(config))
    for bucket in {output, *(split_uri(uri)[0] for uri in locations if is_s3(uri))}:
        status, region = _head(account, bucket)
        if status == 404:
            raise ConfigError(f"there is no bucket {bucket!r}", "check its name, or make it")
        if region not in (None, account.region):
            raise ConfigError(
                f"the bucket {bucket!r} is in {region} and the job in {account.region}",
                f"SageMaker needs them together, so set sagemaker.region to {region}",
            )


def _owner(config: SageMakerConfig) -> str:
    return str(config.role).split(":")[4]


def _own_bucket(account: Account, bucket: str, owner: str) -> None:
    """Anyone can work out this name and take it first, so its owner is checked before uploads."""
    status, _ = _head(account, bucket, ExpectedBucketOwner=owner)
    if status == 403:
        raise ConfigError(
            f"the default bucket {bucket!r} is not account {owner}'s, or these credentials may "
            "not list it",
            "set sagemaker.s3_prefix to a bucket of yours",
        )
    if status == 404:
        where = {"CreateBucketConfiguration": {"LocationConstraint": account.region}}
        with calling(f"make the bucket {bucket}"):
            account.client("s3").create_bucket(
                Bucket=bucket, **({} if account.region == "us-east-1" else where)
            )


def _head(account: Account, bucket: str, **options: str) -> tuple[int, str | None]:
    """The HTTP status and the bucket's region, which S3 tells even when it denies access."""
    with calling(f"look at the bucket {bucket}"):
        try:
            answer = account.client("s3").head_bucket(Bucket=bucket, **options)
        except ClientError as error:
            answer = error.response
            if answer["ResponseMetadata"].get("HTTPStatusCode") not in (301, 403, 404):
                raise
    details = answer["ResponseMetadata"]
    return details["HTTPStatusCode"], details.get("HTTPHeaders", {}).get("x-amz-bucket-region")
