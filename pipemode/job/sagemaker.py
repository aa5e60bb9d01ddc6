"""The `sagemaker` section of a job file."""

from pydantic import PositiveInt

from pipemode.job.section import Section


class SageMakerConfig(Section):
    instance_type: str = "ml.g5.xlarge"
    instance_count: PositiveInt = 1
    spot: bool = False
