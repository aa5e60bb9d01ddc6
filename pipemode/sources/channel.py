"""`Channel`: a SageMaker input channel as a `Stream`."""

import os
from collections.abc import Mapping
from pathlib import Path

from pipemode.channels.layout import base_dir
from pipemode.errors import ConfigError
from pipemode.fields.base import Field
from pipemode.framing.detect import RECORD_FORMATS
from pipemode.framing.gzip import MAX_INFLATION
from pipemode.framing.records import AUTO, Limits
from pipemode.sources.channel_source import ChannelSource
from pipemode.sources.stream import Stream


class Channel(Stream):
    """The samples of a Pipe, File or FastFile channel. Each iteration is an epoch, and one FIFO.

    Args:
        name: The channel's name in the training job.
        fields: What each sample holds. RecordIO brings one record for each field, in this order;
            TFRecord brings one `tf.train.Example`, whose features are found by these names.
        record_format: "auto", "RecordIO", "TFRecord" or "TextLine". Gzip is always detected.
        root: /opt/ml or its stand-in. By default, `SAGEMAKER_BASE_DIR` if that is set.
        timeout: Seconds for which a pipe may be absent or silent. `None` waits for ever.
        max_bad: How many bad samples an epoch may skip. Each is counted, and breaks the window.
        max_record_bytes: The largest record: by default 2 GiB, or 256 MiB for a line of text.
        max_inflation: How many times gzip data may grow, beyond its first 64 MiB.
    """

    def __init__(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        record_format: str = AUTO,
        root: str | os.PathLike[str] | None = None,
        timeout: float | None = 600,
        max_bad: int = 0,
        max_record_bytes: int | None = None,
        max_inflation: float = MAX_INFLATION,
    ) -> None:
        if problem := _problem(fields, record_format, timeout, max_bad):
            raise ConfigError(f"channel {name!r}: {problem}")
        folder = base_dir() if root is None else Path(root)
        limits = Limits(max_record_bytes, max_inflation)
        super().__init__(
            ChannelSource(
                name, dict(fields), folder.absolute(), record_format, timeout, max_bad, limits
            )
        )


def _problem(fields: object, record_format: str, timeout: float | None, max_bad: int) -> str | None:
    if not isinstance(fields, Mapping) or not fields:
        return 'fields must map names to fields, such as {"label": pm.Array((3,), "int64")}'
    for name, field in fields.items():
        if not isinstance(name, str) or not isinstance(field, Field):
            return f"{name!r} must be a name for a field such as pm.Text(), not for {field!r}"
    if record_format not in (AUTO, *RECORD_FORMATS):
        return f"record_format must be one of {[AUTO, *RECORD_FORMATS]}, not {record_format!r}"
    if timeout is not None and not timeout > 0:
        return f"timeout must be a positive number of seconds, or None, not {timeout!r}"
    if max_bad < 0:
        return f"max_bad must be 0 or more, not {max_bad!r}"
    return None
