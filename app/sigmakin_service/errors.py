"""Errors that exist only over HTTP. They extend the engine's tree."""

from sigmakin.errors import InputError, SigmakinError


class ServiceError(SigmakinError):
    """The service could not be reached, or could not serve a valid request."""


class NotHttpError(InputError):
    """A request whose head or chunks break the rules of HTTP/1.1."""


class NotArrowError(InputError):
    """A body that is not Arrow IPC, or is cut short."""


class TooLargeError(InputError):
    """A body, batch or card past a size limit."""


class UnauthorizedError(ServiceError):
    """The bearer token is missing or wrong."""


class UnknownBridgeError(ServiceError):
    """A bridge id that this replica has never seen."""


class UnknownScreenError(ServiceError):
    """A screen id that this replica has never seen, or has forgotten."""


class UploadTimeoutError(ServiceError):
    """A body that did not arrive in time."""


class OverloadedError(ServiceError):
    """The queue is full. The same request may be sent again."""


class UnavailableError(ServiceError):
    """The service is starting, stopping or out of reach."""
