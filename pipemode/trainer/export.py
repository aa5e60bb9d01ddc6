"""The trained model, as TensorFlow Serving, Keras and `Predictor` load it."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from pipemode.adapters.tfdata.tensors import tensor_spec
from pipemode.fields.base import Spec
from pipemode.job.description import Description
from pipemode.job.schema import Job
from pipemode.models.network import ENCODED, Network, one_or_all
from pipemode.storage.model_folder import KERAS_MODEL, SAVED_MODEL
from pipemode.trainer.messages import unwritten


def _not_about_names(record: logging.LogRecord) -> bool:
    """TensorFlow says that it renames an input such as `image-ref`, but the signature keeps it."""
    return "not a valid tf.function parameter name" not in record.getMessage()


def export(
    network: Network,
    job: Job,
    specs: Mapping[str, Spec],
    statistics: Mapping[str, Any],
    examples: Mapping[str, Any],
    *,
    job_folder: Path,
    out: Path,
) -> None:
    """Write all of the model's files into `out`, or none. `statistics` are of the labels."""
    # Without a window no frame is seen twice, so nothing is saved by going in two steps.
    in_two_steps = job.window and network.encoder is not None and network.frame_axis
    description = Description(
        job=job,
        specs={name: specs[name] for name in (*job.input_names, *job.target_names)},
        encoded=network.encoded if in_two_steps else [],
        baseline=dict(statistics),
        examples=dict(examples),
    )
    draft = out / ".exporting"
    try:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _write_models(network, description, draft)
        description.write(job_folder, draft)
        for path in list(draft.iterdir()):
            shutil.rmtree(out / path.name, ignore_errors=True)
            path.replace(out / path.name)
    except (OSError, tf.errors.OpError) as error:
        raise unwritten("the model", out, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_models(network: Network, description: Description, folder: Path) -> None:
    """The endpoints share one copy of the weights."""
    network.avoid_cudnn()
    model, target = network.model(), description.job.target
    specs = {name: _batched(spec, name) for name, spec in network.inputs.items()}

    def by_target(output: Any) -> dict[str, Any]:
        return {target: output} if isinstance(target, str) else {n: output[n] for n in target}

    def named(*tensors: Any) -> dict[str, Any]:
        return by_target(model(one_or_all(dict(zip(specs, tensors, strict=True))), training=False))

    archive = keras.export.ExportArchive()
    archive.track(model)
    logging.getLogger("absl").addFilter(_not_about_names)
    archive.add_endpoint("serving_default", named, list(specs.values()))
    archive.add_endpoint("serve", lambda x: model(x, training=False), [one_or_all(specs)])
    if encoded := description.encoded:
        others = {name: spec for name, spec in specs.items() if name not in encoded}

        def encode(*frames: Any) -> Any:
            return network.encode(dict(zip(encoded, frames, strict=True)), training=False)

        def head(features: Any, *tensors: Any) -> dict[str, Any]:
            x = dict(zip(others, tensors, strict=True))
            return by_target(network.head(features, x, training=False))

        frames = [_batched(network.frame_spec(name), name) for name in encoded]
        one = archive.add_endpoint("encode", encode, frames).get_concrete_function().outputs[0]
        shape = (None, network.inputs[encoded[0]].shape[0], *one.shape[1:])
        archive.add_endpoint(
            "head", head, [tf.TensorSpec(shape, one.dtype, ENCODED), *others.values()]
        )
    archive.write_out(str(folder / SAVED_MODEL), verbose=False)
    model.save(folder / KERAS_MODEL)


def _batched(spec: Spec, name: str) -> Any:
    return tensor_spec(Spec((None, *spec.shape), spec.dtype), name)
