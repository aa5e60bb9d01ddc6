"""An `array` field in a job file. It stands alone because HDF5 fields are made of these."""

from typing import Literal

from pydantic import PositiveInt, model_validator

from pipemode.fields.array import Array
from pipemode.job.section import Section


class ArrayConfig(Section):
    type: Literal["array"] = "array"
    shape: tuple[PositiveInt | None, ...]
    dtype: str
    multi_hot: bool = False

    def build(self) -> Array:
        return Array(self.shape, self.dtype, multi_hot=self.multi_hot)

    @model_validator(mode="after")
    def _can_be_built(self) -> "ArrayConfig":
        self.build()
        return self
