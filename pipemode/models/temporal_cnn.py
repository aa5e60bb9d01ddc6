from pipemode.models.superseded import temporal_cnn as build

__all__ = ["build"]
