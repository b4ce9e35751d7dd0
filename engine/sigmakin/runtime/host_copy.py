"""Copies wide results on the host. One thread is far slower than the bus, since it also maps new pages."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sigmakin.compiler.workers import available_cores

_BYTES_PER_THREAD = 2 << 20  # for less, starting a thread takes a noticeable share
_MOST_THREADS = 8


def copy_rows(destination: np.ndarray, source: np.ndarray) -> None:
    threads = min(source.nbytes // _BYTES_PER_THREAD, _MOST_THREADS)
    if threads < 2 or (threads := min(threads, available_cores())) < 2:
        destination[...] = source
        return
    with ThreadPoolExecutor(threads, "sigmakin-copy") as pool:
        list(pool.map(np.copyto, np.array_split(destination, threads), np.array_split(source, threads)))
