"""An exported model in memory: what it says of itself, and its SavedModel's endpoints."""

import logging
import os
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tensorflow as tf

from pipemode.adapters.tfdata.tensors import to_tensor
from pipemode.errors import ConfigError, SampleError
from pipemode.fields.base import Spec
from pipemode.job import code
from pipemode.job.file.load import load_job
from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import CODE, Description, read_description
from pipemode.storage.locations import Location
from pipemode.storage.model_folder import KERAS_MODEL, SAVED_MODEL, model_folder

log = logging.getLogger("pipemode")

Arrays = dict[str, Any]
"""A batch, by the names of inputs or of targets."""


class Model:
    """Threads may share it. `job` describes a model that does not describe itself."""

    def __init__(self, location: Location, job: str | os.PathLike[str] | None = None) -> None:
        with ExitStack() as stack:
            self.folder = stack.enter_context(model_folder(location, KERAS_MODEL.__ne__))
            self.code = self.folder / CODE
            try:
                description = read_description(self.folder)
                if description is None and job is None:
                    raise ConfigError(
                        "this model does not record how its input is prepared",
                        "name the job file that trained it, with --job JOB or job=JOB",
                    )
                self._saved = _load(self.folder / SAVED_MODEL)
            except ConfigError as error:
                raise error.at(location.text) from error.__cause__
            signature = self._saved.signatures["serving_default"]
            if description is None:
                path = Path(job or "").expanduser()
                description, self.code = _described(load_job(path), signature), path.parent
            elif job is not None:
                log.warning("warning: the model describes itself, so %s is not used", job)
            weakref.finalize(self, stack.pop_all().close)
        # A concrete function spares each call the search for one.
        self._dense = self._saved.serving_default.get_concrete_function()
        if description.encoded:
            self._encode = self._saved.encode.get_concrete_function()
            self._head = self._saved.head.get_concrete_function()
        self.description, self.job = description, description.job
        code.open_model(self.code, self.job.functions.values(), has_assets=bool(self.job.assets))
        self.job.find_code_in(self.code)
        self.outputs = {name: _spec(out) for name, out in signature.structured_outputs.items()}
        """What it gives for one sample or window, by target."""

    def dense(self, inputs: Arrays) -> Arrays:
        return _arrays(self._call(self._dense, self._tensors(inputs)))

    def encode(self, frames: Arrays) -> Any:
        """The features of each frame. `frames` holds the inputs that are `encoded`."""
        return self._call(self._encode, self._tensors(frames)).numpy()

    def head(self, features: Any, others: Arrays) -> Arrays:
        """The outputs for windows of features, and for their inputs that are not `encoded`."""
        tensors = [tf.constant(features), *self._tensors(others)]
        return _arrays(self._call(self._head, tensors))

    def _tensors(self, arrays: Arrays) -> list[Any]:
        specs = self.description.specs
        return [
            to_tensor(arrays[name], Spec(arrays[name].shape, specs[name].dtype))
            for name in self.job.input_names
            if name in arrays
        ]

    @staticmethod
    def _call(endpoint: Any, tensors: list[Any]) -> Any:
        try:
            return endpoint(*tensors)
        except tf.errors.InvalidArgumentError as error:
            cause = error.message.strip().splitlines()[-2:][0].strip()
            raise SampleError(f"the model cannot take this input ({cause:.300})") from error


def _arrays(outputs: Mapping[str, Any]) -> Arrays:
    return {name: tensor.numpy() for name, tensor in outputs.items()}


def _load(folder: Path) -> Any:
    try:
        return tf.saved_model.load(str(folder))
    except Exception as error:  # TensorFlow and protobuf raise all kinds for a damaged file.
        cause = str(error).strip().partition("\n")[0]
        remedy = "copy the model again, and use the TensorFlow that trained it"
        raise ConfigError(f"TensorFlow cannot load it ({cause:.200})", remedy) from error


def _spec(batched: Any) -> Spec:
    dtype = "str" if batched.dtype == tf.string else batched.dtype.name
    return Spec(tuple(batched.shape[1:]), dtype)


def _described(job: Job, signature: Any) -> Description:
    inputs: Mapping[str, Any] = {
        spec.name: spec for spec in signature.structured_input_signature[1].values()
    }
    outputs = signature.structured_outputs
    if (set(inputs), set(outputs)) != (set(job.input_names), set(job.target_names)):
        raise ConfigError(
            f"the model gives {list(outputs)} from {list(inputs)}, and the job "
            f"{job.target_names} from {job.input_names}",
            "name the job file that trained it",
        )
    specs = {name: _spec(batched) for name, batched in {**outputs, **inputs}.items()}
    declared = {k: v for n, field in job.fields.items() for k, v in field.build().specs(n).items()}
    for step in job.transforms:
        declared |= {n: field.build().specs(n)[n] for n, field in (step.fields or {}).items()}
    for name in declared.keys() & specs.keys():
        shape, dtype = declared[name]
        if name not in inputs:
            framed = job.window and name not in job.last_names
            specs[name] = Spec(
                (job.window.length, *shape) if job.window and framed else shape, dtype
            )
        elif specs[name].dtype == "str":
            specs[name] = specs[name]._replace(dtype=dtype)
    return Description(job=job, specs=specs)
