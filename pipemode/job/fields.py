"""The `fields` section of a job file. A field's keys are the arguments of its class."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field as Key
from pydantic import (
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.classes import Class
from pipemode.fields.hdf5.field import MAX_SAMPLE_BYTES, Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import MAX_PIXELS
from pipemode.fields.text import MAX_DEPTH, Bytes, Json, Text
from pipemode.fields.video.field import MAX_PIXELS as MAX_VIDEO_PIXELS
from pipemode.fields.video.field import Video
from pipemode.job.section import Section
from pipemode.wording import excerpt


class _FieldSection(Section):
    builds: ClassVar[type[Field]]

    def build(self) -> Field:
        return self.builds(**self._arguments())

    @property
    def holds_sequence(self) -> bool:
        """Whether each stored value becomes a sequence of frames."""
        return False

    def _arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"type"})

    @model_validator(mode="after")
    def _can_be_built(self) -> "_FieldSection":
        self.build()
        return self


class ImageConfig(_FieldSection):
    builds = Image
    type: Literal["image"]
    shape: tuple[PositiveInt | None, ...]
    dtype: str = "uint8"
    resize: bool | Literal["fast"] = False
    indices: bool = False
    max_pixels: PositiveInt = MAX_PIXELS
    crop: tuple[NonNegativeInt, ...] | None = None
    sequence: bool = False

    @field_validator("resize", mode="wrap")
    @classmethod
    def _one_complaint(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f"must be true, false or fast, not {excerpt(value)}") from None

    @property
    def holds_sequence(self) -> bool:
        return self.sequence


class ArrayConfig(_FieldSection):
    builds = Array
    type: Literal["array"] = "array"
    shape: tuple[PositiveInt | None, ...]
    dtype: str
    multi_hot: bool = False
    missing: bool = False
    axes: tuple[NonNegativeInt, ...] | None = None


class ClassConfig(_FieldSection):
    builds = Class
    type: Literal["class"]
    names: tuple[str, ...]
    missing: bool = False

    @field_validator("names", mode="before")
    @classmethod
    def _as_text(cls, names: Any) -> tuple[str, ...]:
        """YAML has made numbers and switches of some."""
        return Class(names).names


class TextConfig(_FieldSection):
    builds = Text
    type: Literal["text"]


class BytesConfig(_FieldSection):
    builds = Bytes
    type: Literal["bytes"]


class JsonConfig(_FieldSection):
    builds = Json
    type: Literal["json"]
    max_depth: PositiveInt = MAX_DEPTH


class Hdf5Config(_FieldSection):
    """An HDF5 file, whose datasets join the sample under their own names."""

    builds = Hdf5
    type: Literal["hdf5"]
    fields: dict[str, ArrayConfig] = Key(min_length=1)
    allow_nonfinite: bool = False
    max_sample_bytes: PositiveInt = MAX_SAMPLE_BYTES

    def _arguments(self) -> dict[str, Any]:
        arrays = {name: array.build() for name, array in self.fields.items()}
        return super()._arguments() | {"fields": arrays}


class VideoConfig(_FieldSection):
    """A video: a clip of `frames` frames or, without that key, a sequence of all of them."""

    builds = Video
    type: Literal["video"]
    frames: PositiveInt | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    sampling: Literal["random", "uniform", "clip"] = "random"
    seed: NonNegativeInt = 0
    short: Literal["error", "repeat"] = "error"
    max_pixels: PositiveInt = MAX_VIDEO_PIXELS
    dtype: str | None = None

    @property
    def holds_sequence(self) -> bool:
        return self.frames is None


FieldConfig = Annotated[
    ImageConfig
    | ArrayConfig
    | ClassConfig
    | TextConfig
    | BytesConfig
    | JsonConfig
    | Hdf5Config
    | VideoConfig,
    Key(discriminator="type"),
]
