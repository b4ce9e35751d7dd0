import functools
import os
import resource
import select
import signal
import subprocess
import sys

import pytest

from sigmakin.compiler import workers
from sigmakin.compiler.workers import Job, run_jobs
from sigmakin.errors import InputError

MIB = 1 << 20


def job(code, memory=MIB):
    return Job(functools.partial(eval, code, {}), memory)


PID = job("__import__('os').getpid()")


def test_one_core_or_one_job_starts_no_worker():
    assert dict(run_jobs([PID, PID], 1)) == {0: os.getpid(), 1: os.getpid()}
    assert dict(run_jobs([PID], 8)) == {0: os.getpid()}


def test_the_job_of_a_worker_that_dies_is_done_here(caplog):
    dies = job(f"'here' if (os := __import__('os')).getpid() == {os.getpid()} else os._exit(9)")
    results = dict(run_jobs([dies, PID], 2))
    assert results[0] == "here"
    assert results[1] != os.getpid()
    assert "worker of the compiler failed" in caplog.text


@pytest.mark.parametrize(
    ("owner", "name", "value"), [(sys, "executable", "/"), (workers, "_free_memory", int)]
)
def test_without_an_interpreter_or_memory_the_work_is_done_here(monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert set(dict(run_jobs([PID, PID], 2)).values()) == {os.getpid()}


def test_a_refusal_is_raised_and_ends_the_other_workers():
    refused = job("__import__('sigmakin').open_backend('abacus')")
    with pytest.raises(InputError, match="abacus"):
        list(run_jobs([job("__import__('signal').pause()"), refused], 2))


def test_workers_divide_their_parents_limit(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (2000 * MIB, resource.RLIM_INFINITY))
    limit = job("(r := __import__('resource')).getrlimit(r.RLIMIT_DATA)[0]")
    limits = dict(run_jobs([limit, limit], 2)).values()
    assert min(limits) > 0
    assert sum(limits) < 2000 * MIB


def test_workers_of_a_script_without_a_guard_end_when_it_is_killed(tmp_path):
    """Each worker holds a named pipe open, so that reads as ended only when all of them have."""
    os.mkfifo(pipe := tmp_path / "pipe")
    (script := tmp_path / "script.py").write_text(
        "import functools\n"
        "from sigmakin.compiler.workers import Job, run_jobs\n"
        f"code = \"import os, signal; os.write(os.open('{pipe}', os.O_WRONLY), b'x'); signal.pause()\"\n"
        "list(run_jobs([Job(functools.partial(exec, code, {}), 1)] * 2, 2))\n"
    )
    with subprocess.Popen([sys.executable, script]) as parent, open(pipe, "rb", buffering=0) as started:
        assert started.read(1) + started.read(1) == b"xx"
        parent.send_signal(signal.SIGKILL)
        assert select.select([started], [], [], 60)[0]
        assert started.read(1) == b""
