"""What an instance type's name tells."""

import re


def is_gpu_instance(instance_type: str) -> bool:
    """Whether the type is of the G or P families, which are the ones with NVIDIA GPUs."""
    return re.match(r"ml\.(g|gr|p)\d", instance_type) is not None
