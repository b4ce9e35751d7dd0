"""The error by which a caller who sums several processes knows one that contributes nothing."""

from sigmakin.errors import InputError


class NoEventsError(InputError):
    """The beams, the energy or the cuts leave a process no events."""
