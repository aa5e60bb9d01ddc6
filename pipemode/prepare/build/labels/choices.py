"""The old name of `options`."""

from pipemode.prepare.build.labels.options import LabelOptions as Choices

__all__ = ["Choices"]
