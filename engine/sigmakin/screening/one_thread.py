"""Keeps NumPy's matrix products on one thread while networks are trained.

They are too small to gain from more. Where cores are shared, the threads of a BLAS library wait for each
other so long that training takes a hundred times longer.
"""

import contextlib
import threading

from threadpoolctl import ThreadpoolController

from sigmakin.api.steps import Result, Steps

_turn = threading.Lock()  # the limit holds for the whole process, so two jobs must not set it at once


def on_one_thread(steps: Steps[Result]) -> Steps[Result]:
    """The same job. Between its steps, the caller's own setting holds."""
    libraries = ThreadpoolController()
    with contextlib.closing(steps):
        while True:
            with _turn, libraries.limit(limits=1, user_api="blas"):
                try:
                    progress = next(steps)
                except StopIteration as end:
                    return end.value
            yield progress
