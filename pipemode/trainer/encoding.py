"""A frozen encoder, run by itself on frames as they arrive."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pipemode.adapters.tfdata.tensors import tensor_spec, to_tensor
from pipemode.fields.base import Spec
from pipemode.job.schema import Job
from pipemode.models.network import ENCODED, Network
from pipemode.stream.cache.features import Encoder
from pipemode.stream.stages.split import split
from pipemode.trainer.steps import traced


def frame_encoder(job: Job, network: Network, devices: Sequence[str]) -> Encoder:
    """It takes the samples from before the window: frames, or with no window perhaps clips."""
    clips = network.frame_axis and job.window is None
    inputs = {n: network.inputs[n] if clips else network.frame_spec(n) for n in network.encoded}
    batched = {name: Spec((None, *shape), dtype) for name, (shape, dtype) in inputs.items()}

    def features_of(x: dict[str, Any]) -> Any:
        frames = {n: tf.reshape(x[n], (-1, *inputs[n].shape[1:])) for n in x} if clips else x
        features = network.encode(frames, training=False)
        if clips:
            length = inputs[network.encoded[0]].shape[0]
            features = tf.reshape(features, (-1, length, *features.shape[1:]))
        # NumPy has no bfloat16. The head's cast back loses nothing.
        return tf.cast(features, tf.float32) if features.dtype == tf.bfloat16 else features

    graphs = []
    for device in devices:
        with tf.device(device):
            signature = [{name: tensor_spec(spec) for name, spec in batched.items()}]
            graphs.append(traced(features_of, signature).get_concrete_function())

    def encode(batch: Mapping[str, Any]) -> Any:
        parts = split(batch, len(next(iter(batch.values()))), len(devices), ())
        results = []
        for device, graph, part in zip(devices, graphs, parts, strict=False):
            tensors = {name: to_tensor(value, batched[name]) for name, value in part.items()}
            with tf.device(device):
                results.append(graph(tensors))
        return np.concatenate([result.numpy() for result in results])

    output = graphs[0].structured_outputs
    spec = Spec(tuple(output.shape[1:]), output.dtype.name)
    # No more frames than a training step would encode, so that they fit wherever that would.
    return Encoder(inputs, encode, ENCODED, spec, job.train.batch_size)
