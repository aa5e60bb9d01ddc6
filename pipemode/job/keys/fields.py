"""The `fields` section of a job file. A field's keys are the arguments of its class."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SerializeAsAny,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic import Field as Key

from pipemode.errors import ConfigError, PipeModeError
from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.classes import Class, checked_name
from pipemode.fields.hdf5.field import MAX_SAMPLE_BYTES, Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import MAX_PIXELS
from pipemode.fields.text import MAX_DEPTH, Bytes, Json, Text
from pipemode.fields.video.field import MAX_PIXELS as MAX_VIDEO_PIXELS
from pipemode.fields.video.field import Video
from pipemode.job import code
from pipemode.job.keys.section import Function, Section
from pipemode.job.keys.train import is_own
from pipemode.wording import excerpt


class _FieldSection(Section):
    builds: ClassVar[type[Field]]

    def build(self) -> Field:
        return self.builds(**self._arguments())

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
    multiple: bool = False
    background: Annotated[str, BeforeValidator(checked_name)] | None = None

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
    crop: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    channels: Literal[1, 3] = 3
    fps: PositiveFloat | None = None
    as_stored: bool = False


class OwnConfig(BaseModel):
    """A user's subclass of `Field`. Its other keys are the arguments of that class."""

    model_config = ConfigDict(extra="allow", frozen=True)

    if TYPE_CHECKING:  # As plain text, it would keep a test of `type` from telling sections apart.
        type: Literal["file.py:Name"]
    else:
        type: Function
    _folder: Path = PrivateAttr(default_factory=Path)

    def find_code_in(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def build(self) -> Field:
        builds = code.load(self.type, self._folder)
        try:
            with code.among_assets(self._folder):
                field = builds(**self.model_dump(exclude={"type"}))
        except PipeModeError:
            raise
        except Exception as error:
            cause = f"{self.type} raised {type(error).__name__}: {error}"
            raise ConfigError(cause, "check the field's keys, which are its arguments") from error
        if not isinstance(field, Field):
            raise ConfigError(f"{self.type} is not a field", "make it a subclass of pipemode.Field")
        return field


def _or_own(keys: Any, built_in: ValidatorFunctionWrapHandler) -> Any:
    kind = keys.get("type") if isinstance(keys, dict) else None
    if isinstance(kind, str) and is_own(kind):
        return OwnConfig.model_validate(keys)
    return keys if isinstance(keys, OwnConfig) else built_in(keys)


_BuiltInConfig = Annotated[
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
if TYPE_CHECKING:
    FieldConfig = _BuiltInConfig | OwnConfig
else:  # As a member of the union, it would add its own complaint to each of the others'.
    FieldConfig = SerializeAsAny[Annotated[_BuiltInConfig, WrapValidator(_or_own)]]
