"""Work that runs on several threads, and whose results are used in the order in which it was given."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

Made = TypeVar("Made")


class InOrder(Generic[Made]):
    """`use` runs on the caller's thread. At most `ahead` results wait for it, which bounds the memory."""

    def __init__(self, threads: Executor, use: Callable[[Made], object], ahead: int) -> None:
        self._threads, self._use, self._ahead = threads, use, ahead
        self._waiting: deque[Future[Made]] = deque()

    def submit(self, work: Callable[[], Made]) -> None:
        self._waiting.append(self._threads.submit(work))
        while self._waiting and (len(self._waiting) > self._ahead or self._waiting[0].done()):
            self._use(self._waiting.popleft().result())

    def finish(self) -> None:
        while self._waiting:
            self._use(self._waiting.popleft().result())
