"""Times the compiler's stages."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """A stage that runs inside another is not counted towards the outer one. For one thread."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # in the order in which the stages first ended
        self._inner = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before, self._inner, start = self._inner, 0.0, time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self.seconds[name] += elapsed - self._inner
            self._inner = before + elapsed
