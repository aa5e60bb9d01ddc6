"""A model's own Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipemode.fields.base import Field
from pipemode.job import code
from pipemode.job.fields import FieldConfig
from pipemode.job.schema import Job


class ModelCode:
    def __init__(self, folder: Path, job: Job) -> None:
        self._folder = folder.absolute()
        code.open_model(folder, job.functions.values(), has_assets=bool(job.assets))
        job.find_code_in(folder)

    def load(self, reference: str) -> Callable[..., Any]:
        return code.load(reference, self._folder)

    def field(self, config: FieldConfig) -> Field:
        return config.build()

    def inside(self) -> Any:
        return code.among_assets(self._folder)
