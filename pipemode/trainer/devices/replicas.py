"""The devices that train: one, several on this host, or those of several hosts."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipemode.channels.cluster import Cluster


class Replicas:
    """Make this before any other use of TensorFlow, which fixes its devices at first use."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.gpus = tf.config.list_physical_devices("GPU")
        for gpu in self.gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        if cluster.size > 1:
            resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
                tf.train.ClusterSpec({"worker": list(cluster.addresses.values())}),
                task_type="worker",
                task_id=cluster.index,
                num_accelerators={"GPU": len(self.gpus)},
                rpc_layer="grpc",
            )
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
            self.devices = list(self.strategy.extended.worker_devices)
            return
        logical = tf.config.list_logical_devices("GPU" if self.gpus else "CPU")
        self.devices = [device.name for device in logical]
        several = len(self.devices) > 1
        self.strategy = (
            tf.distribute.MirroredStrategy(self.devices)
            if several
            else tf.distribute.get_strategy()
        )

    @property
    def distributed(self) -> bool:
        return bool(self.strategy.num_replicas_in_sync > 1)

    @property
    def capability(self) -> tuple[int, int] | None:
        """The compute capability that all the GPUs have; None without any."""
        details = map(tf.config.experimental.get_device_details, self.gpus)
        return min((found.get("compute_capability", (0, 0)) for found in details), default=None)

    def describe(self) -> str:
        count, kind = len(self.devices), "GPU" if self.gpus else "CPU"
        here = f"{count} {kind} devices" if count > 1 else f"the {kind}"
        return here if self.cluster.size == 1 else f"{here} of each of {self.cluster.size} hosts"

    def per_replica(self, values: Sequence[Any]) -> Any:
        """One value for each of this host's devices, as `strategy.run` takes them."""
        if not self.distributed:
            return values[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group % len(values)]
        )

    def vote(self, numbers: Sequence[float]) -> NDArray[np.float32]:
        """Every host's numbers, a row for each. All hosts must call this together."""
        if self.cluster.size == 1:
            return np.array([numbers], np.float32)
        # Each width is traced once, and TensorFlow warns if there are more than a few.
        count = len(numbers)
        table = np.zeros((self.cluster.size, max(1024, 1 << count.bit_length())), np.float32)
        table[self.cluster.index, :count] = numbers
        return np.asarray(self._sum(table))[:, :count]

    def gather(self, value: Any) -> list[Any]:
        """Every host's value, which JSON must be able to hold."""
        text = json.dumps(value).encode()
        if self.cluster.size == 1:
            return [json.loads(text)]
        rows = self.vote(list(text.ljust(int(self.vote([len(text)]).max()))))
        return [json.loads(row.astype(np.uint8).tobytes()) for row in rows]

    @cached_property
    def _sum(self) -> Any:
        @tf.function(autograph=False)
        def over_hosts(table: Any) -> Any:
            tables = [table] + [tf.zeros_like(table)] * (len(self.devices) - 1)
            placed = self.strategy.run(tf.identity, args=(self.per_replica(tables),))
            return self.strategy.reduce("SUM", placed, axis=None)

        return over_hosts
