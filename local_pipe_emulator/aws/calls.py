"""What the in-process services have in common.

Each has a function for every call that it answers, named as on boto3's client.
"""

from typing import Any

Params = dict[str, Any]

RUNNING = ("InProgress", "Stopping")


class Refusal(Exception):
    """Reaches the caller as botocore's ClientError with this code, and `fields` in its response."""

    def __init__(self, code: str, message: str, status: int = 400, **fields: Any) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.fields = fields


def page(key: str, ascending: list[Params], params: Params) -> Params:
    """The answer to one of SageMaker's list calls."""
    found = ascending[::-1] if params.get("SortOrder") == "Descending" else ascending
    start = int(params.get("NextToken", 0))
    end = start + params.get("MaxResults", 100)
    return {key: found[start:end], **({"NextToken": str(end)} if end < len(found) else {})}
