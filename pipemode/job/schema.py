"""The keys of a job file."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from pipemode.job.fields import FieldConfig
from pipemode.job.sagemaker import SageMakerConfig
from pipemode.job.section import Section


class ChannelConfig(Section):
    """Where a channel's data is: exactly one of the first four keys, local or `s3://`."""

    manifest: str | None = None
    tfrecords: str | None = None
    files: str | None = None
    packed: str | None = None
    mode: Literal["Pipe", "File", "FastFile"] = "Pipe"
    shuffle: bool = False
    """Ask the service for a new order of objects or manifest lines each epoch."""
    distribution: Literal["replicated", "sharded"] = "replicated"
    gzip: bool = False
    max_bad: NonNegativeInt = 0
    timeout: PositiveFloat = 600
    max_record_bytes: PositiveInt | None = None


class WindowConfig(Section):
    length: PositiveInt
    shift: PositiveInt = 1
    stride: PositiveInt = 1
    sequence: str | None = None
    last: list[str] | None = None
    """Fields that keep only the last frame's value. The default is the target."""


class TransformConfig(Section):
    """One step: exactly one of `map`, `filter` and `unbatch`. Functions are `file.py:name`."""

    map: str | None = None
    filter: str | None = None
    unbatch: str | None = None
    setup: str | None = None
    fields: dict[str, FieldConfig] | None = None
    workers: PositiveInt | None = None
    processes: bool = False
    after_window: bool = False
    channels: list[str] | None = None
    """The channels that it applies to. The default is all."""


class EarlyStoppingConfig(Section):
    monitor: str = "val_loss"
    patience: NonNegativeInt = 3
    min_delta: Annotated[float, Field(ge=0)] = 0
    mode: Literal["auto", "min", "max"] = "auto"
    restore_best_weights: bool = True


class TrainConfig(Section):
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 32
    """Per host."""
    seed: NonNegativeInt = 0
    loss: str = "mse"
    metrics: list[str] = Field(default_factory=list)
    optimizer: str = "adam"
    learning_rate: PositiveFloat = 0.001
    learning_rate_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """What the learning rate is multiplied by after each epoch."""
    shuffle: NonNegativeInt = 1024
    """The shuffle buffer, in samples or windows; 0 keeps the order."""
    run_length: PositiveInt = 8
    share_frames: bool | None = None
    """The default shares whenever the model and the transforms allow it."""
    checkpoint_steps: PositiveInt = 500
    early_stopping: EarlyStoppingConfig | None = None
    callbacks: str | None = None
    """`file.py:name` of a function that returns Keras callbacks."""
    tensorboard: bool = True
    mixed_precision: bool | Literal["auto"] = "auto"
    xla: bool | Literal["auto"] = "auto"
    peer_timeout: PositiveFloat = 600


class Job(Section):
    version: Literal[1] = 1
    name: str
    channels: dict[str, ChannelConfig]
    fields: dict[str, FieldConfig]
    transforms: list[TransformConfig] = Field(default_factory=list)
    window: WindowConfig | None = None
    inputs: str | list[str]
    target: str
    model: str
    """A built-in model's name, or `file.py:name`."""
    model_args: dict[str, Any] = Field(default_factory=dict)
    assets: list[str] = Field(default_factory=list)
    """Files that the job's own code reads or imports, relative to the job file."""
    train: TrainConfig = Field(default_factory=TrainConfig)
    sagemaker: SageMakerConfig = Field(default_factory=SageMakerConfig)

    @property
    def input_names(self) -> list[str]:
        return [self.inputs] if isinstance(self.inputs, str) else self.inputs
