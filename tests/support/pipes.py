"""A tiny stand-in for SageMaker's side of a channel, with real FIFOs.

with piped(tmp_path, train=[recordio([b"a", b"1"])] * 2) as pipes:   # two epochs
    list(pm.Channel("train", fields, root=tmp_path))
assert pipes.opened == {"train": 1}
"""

import errno
import json
import os
import select
import threading
from contextlib import contextmanager, suppress

from pipemode.framing import example
from pipemode.framing import recordio as _recordio
from pipemode.framing import tfrecord as _tfrecord

STALL = object()
"""As a step of an epoch: keep the pipe open and send nothing more."""


def recordio(payloads):
    return b"".join(map(_recordio.encode, payloads))


def tfrecords(payloads):
    return b"".join(map(_tfrecord.encode, payloads))


def examples(samples):
    """A TFRecord stream with one tf.train.Example for each dict."""
    return tfrecords(map(example.build, samples))


def configure(root, channels, mode="Pipe", wrapper="None"):
    """Write inputdataconfig.json and return the data folder."""
    for name in ("config", "data"):
        (root / "input" / name).mkdir(parents=True, exist_ok=True)
    settings = {
        "TrainingInputMode": mode,
        "S3DistributionType": "FullyReplicated",
        "RecordWrapperType": wrapper,
    }
    config = json.dumps(dict.fromkeys(channels, settings))
    (root / "input/config/inputdataconfig.json").write_text(config)
    return root / "input/data"


def filed(root, mode="File", **channels):
    """Lay out File channels, each given as {relative path: bytes}."""
    data = configure(root, channels, mode)
    for channel, files in channels.items():
        (data / channel).mkdir(exist_ok=True)
        for name, content in files.items():
            path = data / channel / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return root


class Pipes:
    def __init__(self, root, channels):
        self.root = root
        self.opened = dict.fromkeys(channels, 0)
        """How many FIFOs of each channel a reader has opened."""
        self.done = threading.Event()

    def feed(self, channel, epochs):
        for number, epoch in enumerate(epochs):
            path = self.root / "input/data" / f"{channel}_{number}"
            os.mkfifo(path)
            if (descriptor := self._attach(path)) is None:
                path.unlink()
                return
            self.opened[channel] += 1
            with suppress(BrokenPipeError):
                for step in [epoch] if isinstance(epoch, bytes) else epoch:
                    self._do(step, descriptor)
            os.close(descriptor)
            path.unlink()

    def _attach(self, path):
        while not self.done.is_set():
            try:
                return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                self.done.wait(0.002)
        return None

    def _do(self, step, descriptor):
        if isinstance(step, int | float):
            self.done.wait(step)
            return
        poller = select.poll()
        poller.register(descriptor, 0 if step is STALL else select.POLLOUT)
        data = memoryview(b"never sent" if step is STALL else step)
        while data:
            if self.done.is_set():
                raise BrokenPipeError
            if poller.poll(20):
                data = data[os.write(descriptor, data) :]


@contextmanager
def piped(root, wrapper="None", **channels):
    """Feed each channel its epochs, one FIFO after another.

    A channel is an iterable of epochs, which may be endless. An epoch is bytes, or an iterable of
    steps: bytes to send, seconds to pause, or `STALL`.
    """
    configure(root, channels, "Pipe", wrapper)
    pipes = Pipes(root, channels)
    feeders = [
        threading.Thread(target=pipes.feed, args=item, daemon=True) for item in channels.items()
    ]
    for feeder in feeders:
        feeder.start()
    try:
        yield pipes
    finally:
        pipes.done.set()
        for feeder in feeders:
            feeder.join()
