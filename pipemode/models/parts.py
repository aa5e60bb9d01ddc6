from pipemode.models.pixels import fits_half_precision

__all__ = ["fits_half_precision"]
