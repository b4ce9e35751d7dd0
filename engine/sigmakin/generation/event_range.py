"""A range of numbered events. With the seed, an event's number decides all its random numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sigmakin.errors import InputError

MOST_EVENTS = 2**32  # in one call


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not lowest <= value <= highest:
        raise InputError(f"{name} is {value!r}; give a whole number from {lowest} to {highest}")
    return int(value)


class EventRange(NamedTuple):
    """A run of consecutive events."""

    seed: int
    first_event: int
    events: int

    @classmethod
    def checked(cls, seed: object, first_event: object, events: object) -> "EventRange":
        return cls(
            whole_number("seed", seed, 0, 2**64 - 1),
            whole_number("first_event", first_event, 0, 2**62),
            whole_number("events", events, 0, MOST_EVENTS),
        )

    def split(self, events: int) -> Iterator["EventRange"]:
        """Ranges of at most so many events; one, even for no events. A long job may have millions of them."""
        for start in range(0, self.events or 1, events):
            yield EventRange(self.seed, self.first_event + start, min(events, self.events - start))
