"""The job-file keys of the HDF5 and video fields."""

from typing import Literal

from pydantic import Field as Key
from pydantic import NonNegativeInt, PositiveInt

from pipemode.fields.base import Field
from pipemode.job.array import ArrayConfig
from pipemode.job.section import Section


class Hdf5Config(Section):
    """An HDF5 file, whose datasets join the sample under their own names."""

    type: Literal["hdf5"]
    fields: dict[str, ArrayConfig] = Key(min_length=1)
    max_sample_bytes: PositiveInt | None = None

    def build(self) -> Field:
        from pipemode.fields.hdf5 import Hdf5

        arrays = {name: array.build() for name, array in self.fields.items()}
        return Hdf5(arrays, **self.model_dump(include={"max_sample_bytes"}, exclude_none=True))


class VideoConfig(Section):
    """A video: a clip of `frames` frames or, without that key, a sequence of all of them."""

    type: Literal["video"]
    frames: PositiveInt | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    sampling: Literal["random", "uniform", "clip"] = "random"
    seed: NonNegativeInt = 0
    short: Literal["error", "repeat"] = "error"
    max_pixels: PositiveInt | None = None

    def build(self) -> Field:
        from pipemode.fields.video import Video

        limit = self.model_dump(include={"max_pixels"}, exclude_none=True)
        return Video(self.frames, self.size, self.sampling, self.seed, short=self.short, **limit)
