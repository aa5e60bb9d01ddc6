from pipemode.models.superseded import image_cnn as build

__all__ = ["build"]
