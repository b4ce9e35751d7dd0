import os
import subprocess

import pytest

from service.link.toy_output import write_output


@pytest.fixture
def output(tmp_path):
    return write_output(tmp_path / "toy.mad")


@pytest.fixture(scope="session")
def execute():
    """Runs a generator with no service unless one is given."""

    def run(command, *, cwd=None, stdin=b"", **variables):
        environment = os.environ | {"SIGMAKIN_URL": "", "SIGMAKIN_BACKEND": "cpu"} | variables
        done = subprocess.run(
            command, cwd=cwd, input=stdin, env=environment, capture_output=True, timeout=120
        )
        return subprocess.CompletedProcess(
            command, done.returncode, done.stdout.decode(), done.stderr.decode()
        )

    return run
