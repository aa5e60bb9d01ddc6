"""What the in-process services have in common."""

from collections.abc import Callable
from typing import Any

Params = dict[str, Any]
Operations = dict[str, Callable[[Params], Params]]
"""A service's answers, by the names of its operations."""


class Refusal(Exception):
    """Reaches the caller as botocore's ClientError with this code."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
