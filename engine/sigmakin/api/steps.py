"""Long jobs as Python generators, which pause after each short step and return their result at the end.

The library runs a job through with `finish`. The service runs a few steps at a time, between other callers'
work, and closes the generator if its client leaves. A job never knows how long its pauses were, so its result
cannot depend on them. Consecutive steps may run on different threads.

The first step checks the input and builds tables, and takes as long as the process needs. Each later step
takes a fraction of a second.
"""

from collections.abc import Generator
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Progress(NamedTuple):
    """What a job says of itself when it pauses, so that its caller can bound it."""

    held_bytes: int = 0  # host memory that grows with the size of the job
    result_bytes: int = 0  # how large the result will be, judging by the steps so far


Steps = Generator[Progress, None, Result]


def finish(steps: Steps[Result]) -> Result:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
