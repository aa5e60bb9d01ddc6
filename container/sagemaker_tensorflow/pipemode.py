"""The module in which sagemaker-tensorflow defined these names."""

from pipemode import PipeModeDataset, PipeModeDatasetException

__all__ = ["PipeModeDataset", "PipeModeDatasetException"]
