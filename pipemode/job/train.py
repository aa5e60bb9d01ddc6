"""The `train` section of a job file."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from pipemode.job.section import Function, Names, Section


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
    metrics: Names = Field(default_factory=list)
    optimizer: str = "adam"
    learning_rate: PositiveFloat = 0.001
    learning_rate_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """What the learning rate is multiplied by after each epoch."""
    shuffle: NonNegativeInt = 1024
    """The shuffle buffer, in samples or windows; 0 keeps the order."""
    run_length: PositiveInt = 16
    share_frames: bool | None = None
    """The default shares whenever the model and the transforms allow it."""
    init_from: Annotated[str, Field(min_length=1)] | None = None
    """A run's folder or a model.tar.gz, whose weights this run starts from."""
    checkpoint_steps: PositiveInt = 500
    early_stopping: EarlyStoppingConfig | None = None
    callbacks: Function | None = None
    """`file.py:name` of a function that returns Keras callbacks."""
    tensorboard: bool = True
    mixed_precision: bool | Literal["auto"] = "auto"
    xla: bool | Literal["auto"] = "auto"
    peer_timeout: PositiveFloat = 600
