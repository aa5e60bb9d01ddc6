"""The emulator's errors."""


class EmulatorError(Exception):
    """The emulator cannot do what was asked."""


class InvalidRequest(EmulatorError):
    """The service would refuse this CreateTrainingJob request."""


class DataError(EmulatorError):
    """A channel's data cannot be delivered. On the service, this fails a job that has begun."""


class MissingObject(DataError):
    """A URI names no object."""
