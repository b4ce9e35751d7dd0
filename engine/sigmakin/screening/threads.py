"""How training uses the host's cores: each network has a thread, and each matrix product stays on its own.

The products are too small to gain from more. Where cores are shared, the threads of a BLAS library wait for
each other so long that training takes a hundred times longer.
"""

import contextlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from sigmakin.api.steps import Progress, Result, Steps
from sigmakin.compiler.workers import available_cores

_MOST_THREADS = 8  # more would only wait for Python's lock
_TURN_SECONDS = 0.1

_turn = threading.Lock()  # the limit holds for the whole process, so two jobs must not set it at once


def training_threads() -> int:
    return min(available_cores(), _MOST_THREADS)


def on_one_thread(steps: Steps[Result]) -> Steps[Result]:
    """The same job, with one thread for each product. Between its steps, the caller's own setting holds."""
    libraries = ThreadpoolController()
    with contextlib.closing(steps):
        while True:
            with _turn, libraries.limit(limits=1, user_api="blas"):
                try:
                    progress = next(steps)
                except StopIteration as end:
                    return end.value
            yield progress


def side_by_side(jobs: Sequence[Steps[Result]]) -> Steps[list[Result]]:
    """Independent jobs as one. They start in their order, and none runs while this one pauses."""
    results: dict[int, Result] = {}
    waiting, lock = list(range(len(jobs))), threading.Lock()

    def take_turn(deadline: float) -> tuple[int | None, Progress]:
        """Returns the job that it leaves unfinished."""
        while True:
            with lock:
                if not waiting:
                    return None, Progress()
                number = waiting.pop(0)
            try:
                while True:
                    progress = next(jobs[number])
                    if time.monotonic() > deadline:
                        return number, progress
            except StopIteration as end:
                results[number] = end.value

    with ThreadPoolExecutor(count := training_threads(), "sigmakin-fit") as threads:
        while waiting:
            turns = list(threads.map(take_turn, [time.monotonic() + _TURN_SECONDS] * count))
            waiting[:0] = sorted(number for number, _ in turns if number is not None)
            yield Progress(sum(progress.held_bytes for _, progress in turns))
    return [results[number] for number in range(len(jobs))]
