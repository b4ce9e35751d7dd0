"""The exception tree. Foreign errors are translated to these at the boundary, with their cause kept."""


class SigmakinError(Exception):
    """Base of every error that sigmakin raises on purpose."""


class InputError(SigmakinError, ValueError):
    """The caller's input is at fault. The message names the cause and what would be accepted."""


class ModelError(InputError):
    """An unknown or unreadable model or restriction."""


class ParameterError(InputError):
    """A bad param card or parameter value."""


class ProcessError(InputError):
    """A process that is misspelt, has no diagrams or needs a feature that is not supported."""


class ComplexityError(ProcessError):
    """A process past the complexity limit."""


class BatchError(InputError):
    """A bad column or row. The batch is refused whole."""


class CompilerError(SigmakinError):
    """A fault of the compiler or its tool chain, never of the input."""


class DeviceError(SigmakinError):
    """The device is missing or has failed. After a failure the process must be restarted."""


class DeviceMemoryError(SigmakinError, MemoryError):
    """The device had no room for this request. It stays usable."""
