"""The child of `compiler`: reads one order from standard input, and writes its result or its refusal."""

import os
import pickle
import resource
import sys
import threading
import time

from sigmakin.errors import SigmakinError


def main(memory: int, parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    verdict = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a tool chain prints must not pass for the verdict
    os.nice(5)
    work, arguments = pickle.load(sys.stdin.buffer)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if hard_limit == resource.RLIM_INFINITY or memory < hard_limit:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard_limit))
    try:
        outcome = work(*arguments)
    except SigmakinError as error:
        outcome = error
    pickle.dump(outcome, verdict)
    verdict.close()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)  # freeing a large compilation object by object takes seconds
