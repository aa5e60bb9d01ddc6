"""The account's quota of instances, which for GPUs often starts at 0."""

from contextlib import suppress
from typing import Any

from botocore.config import Config

from pipemode.errors import ConfigError
from pipemode.job.keys.sagemaker import SageMakerConfig
from pipemode.launch.aws.account import Account
from pipemode.storage.aws import AwsError, calling


def check_quota(account: Account, config: SageMakerConfig, usage: str | None = None) -> None:
    """Refuse a job that the quota rules out. If it cannot be read, the service will decide."""
    usage = usage or f"{'spot ' * config.spot}training job usage"
    name = f"{config.instance_type} for {usage}"
    quota = _find(account, name)
    if quota and quota["Value"] < config.instance_count:
        raise ConfigError(
            f"the account's quota {name!r} is {quota['Value']:g} in {account.region}, and the job "
            f"needs {config.instance_count}",
            "choose another instance type, or ask for more, which can take a day or two",
            details="  aws service-quotas request-service-quota-increase --service-code sagemaker "
            f"--quota-code {quota['QuotaCode']} --desired-value {config.instance_count} "
            f"--region {account.region}",
        )


def _find(account: Account, name: str) -> Any:
    """Quotas are looked up by code, and only their list tells the codes."""
    # The job does not depend on this, so it does not wait for retries.
    hurried = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 1})
    with suppress(AwsError), calling("read the quotas"):
        client = account.session.client("service-quotas", config=hurried)
        pages = client.get_paginator("list_service_quotas").paginate(
            ServiceCode="sagemaker", PaginationConfig={"PageSize": 100}
        )
        for quota in pages.search("Quotas[]"):
            if quota.get("QuotaName") == name and "Value" in quota:
                return quota
    return None
