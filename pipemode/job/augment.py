"""The `augment` section of a job file. Its keys are the arguments of `Stream.augment`."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from pipemode.errors import ConfigError
from pipemode.job.section import Function, KeyPath, Section
from pipemode.stream.augment.changes import Role, require_in_range
from pipemode.stream.augment.flip import Flip
from pipemode.wording import excerpt


class AugmentConfig(Section):
    flip: Any = False
    crop: float = 1
    rotate: float = 0
    brightness: float = 0
    contrast: float = 0
    colour: float = 0
    function: Function | None = None
    fields: dict[str, Role] = Field(default_factory=dict)

    @field_validator("flip")
    @classmethod
    def _check_flip(cls, flip: Any) -> Any:
        if isinstance(flip, dict):
            Flip(flip, {})
        elif not isinstance(flip, bool):
            cause = f"expected true, false or rules, found {excerpt(flip)}"
            raise ConfigError(cause, "write them as in {negate: [steering]}")
        return flip

    @field_validator("crop", "rotate", "brightness", "contrast", "colour")
    @classmethod
    def _check_amount(cls, amount: float, info: ValidationInfo) -> float:
        require_in_range(str(info.field_name), amount)
        return amount

    def named_fields(self) -> Iterator[tuple[KeyPath, str]]:
        """The fields that it speaks of, each with the key that does."""
        if isinstance(self.flip, dict):
            yield from ((("augment", "flip"), name) for name in Flip(self.flip, {}).names)
        yield from ((("augment", "fields", name), name) for name in self.fields)
