from pipemode.job.augment import augmented

__all__ = ["augmented"]
