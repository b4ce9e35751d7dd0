"""Runs independent pieces of the compiler's work on several cores.

Each job gets a fresh interpreter. A fork would copy the caller's CUDA context, and the other methods of
`multiprocessing` import the caller's main script again, which a script without a guard does not survive. A
worker that ends also gives all its memory back.
"""

import contextlib
import gc
import logging
import math
import os
import pickle
import resource
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO, Generic, NamedTuple, TypeVar, cast

from sigmakin.backends import open_backend
from sigmakin.cache import engine_digest
from sigmakin.errors import InputError

Result = TypeVar("Result")
_WORKERS_SHARE = 0.875  # of the memory; the rest is for their parent, which collects the results
_logger = logging.getLogger("sigmakin")


class Job(NamedTuple, Generic[Result]):
    work: Callable[[], Result]  # this and its result must pickle
    memory: int  # the bytes that it is expected to need


class _Worker(NamedTuple):
    number: int  # of its job
    memory: float  # that is set aside for it
    process: "subprocess.Popen[bytes]"


def available_cores() -> int:
    """As many as the CPU back end has threads, which follows the container's quota and SIGMAKIN_THREADS."""
    return open_backend("cpu").properties()["threads"]


def run_jobs(jobs: Sequence[Job[Result]], cores: int) -> Generator[tuple[int, Result], None, None]:
    """Each job's number and result, as they finish. Jobs start in order, so the longest should come first.

    A job whose worker fails, for lack of memory perhaps, runs again in this process once all workers have
    ended. It then has all the memory, and a fault of the compiler is raised with its traceback.
    """
    left = dict(enumerate(jobs))
    cores = min(cores, len(jobs))
    if cores > 1 and sys.executable and not getattr(sys, "frozen", False):
        with contextlib.closing(_Pool(cores)) as pool:
            for number, result in pool.run(jobs):
                del left[number]
                yield number, result
    for count, (number, job) in enumerate(left.items()):
        if count:
            gc.collect()  # the last job's currents refer to each other, and the collector is off meanwhile
        yield number, job.work()


class _Pool:
    """The workers that are running: no more than there are cores, or than fit into the memory.

    If this process has a limit on its data, as the service's compiler has, the workers divide it among them.
    """

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._running: dict[int, _Worker] = {}  # by the file descriptor from which its result is read
        limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
        self._is_capped = limit != resource.RLIM_INFINITY
        self._memory = _WORKERS_SHARE * min(_free_memory(), limit if self._is_capped else math.inf)

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        waiting = {number: job for number, job in enumerate(jobs) if job.memory <= self._memory}
        while waiting or self._running:
            for number, job in list(waiting.items()):
                memory = max(job.memory, self._memory // self._cores) if self._is_capped else job.memory
                taken = sum(worker.memory for worker in self._running.values())
                if len(self._running) < self._cores and taken + memory <= self._memory:
                    del waiting[number]
                    with _failure_is_noted():
                        self._start(number, job, memory)
            for pipe in wait(list(self._running)) if self._running else ():
                yield from self._collect(cast(int, pipe))

    def close(self) -> None:
        for pipe in list(self._running):
            self._stop(pipe)

    def _start(self, number: int, job: Job[Result], memory: float) -> None:
        limit = int(memory) if self._is_capped else 0
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, engine_digest(), str(limit)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
                "OPENBLAS_NUM_THREADS": "1",
            },
        )
        assert process.stdin and process.stdout
        self._running[process.stdout.fileno()] = _Worker(number, memory, process)
        # As bytes, so that the worker empties the pipe before it imports the compiler.
        pickle.dump(pickle.dumps(job.work, pickle.HIGHEST_PROTOCOL), process.stdin)
        process.stdin.flush()

    def _collect(self, pipe: int) -> Iterator[tuple[int, Result]]:
        """The result of a worker that has ended, unless it failed."""
        outcomes = []
        with _failure_is_noted():
            outcomes.append(pickle.load(cast(IO[bytes], self._running[pipe].process.stdout)))
        number = self._stop(pipe)
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                raise outcome
            yield number, outcome

    def _stop(self, pipe: int) -> int:
        number, _, process = self._running.pop(pipe)
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
        return number


@contextlib.contextmanager
def _failure_is_noted() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pickle.UnpicklingError):
        _logger.warning("a worker of the compiler failed, perhaps for lack of memory; its work is done again")


def _free_memory() -> float:
    """The bytes that the machine has available, or the limit of the container if that is less."""
    free = [math.inf]
    with contextlib.suppress(OSError, KeyError):
        sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        free.append(int(sizes["MemAvailable:"]) << 10)
    with contextlib.suppress(OSError, ValueError):
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(free)


def _work(digest: str, limit: int) -> None:
    """A worker's life: it reads a job from standard input, and writes the result to standard output."""
    if digest != engine_digest():  # another version has been installed since the parent started
        return
    gc.disable()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a tool chain prints must not pass for the result
    if limit:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        outcome = pickle.loads(work)()
    except InputError as error:
        outcome = error
    pickle.dump(outcome, results, pickle.HIGHEST_PROTOCOL)
    results.close()


def _end_with_parent() -> None:
    """The parent holds standard input open for as long as it lives, however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    _work(sys.argv[1], int(sys.argv[2]))
    os._exit(0)  # freeing a compilation object by object takes seconds
