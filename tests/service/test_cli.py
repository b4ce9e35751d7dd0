import os
import subprocess
import sys

import pytest

from sigmakin_service.cli import COMMANDS, main
from sigmakin_service.commands.bench import _BENCHMARKS


@pytest.mark.parametrize("words", [*COMMANDS, *(f"bench {name}" for name in _BENCHMARKS)])
def test_every_command_has_its_help(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*words.split(), "--help"])
    assert f"usage: sigmakin {words}" in capsys.readouterr().out


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_is_not_an_error_to_print(unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "sigmakin_service", "check", "e+ e- > mu+ mu-", "--events", "10"]
    environment = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
    finished = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=environment)
    os.close(writing)
    assert (finished.returncode, finished.stderr) == (141, b"")
