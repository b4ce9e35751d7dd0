import io
import os
import signal
import subprocess
import sys
import time

import pytest

from sigmakin_service.cli import COMMANDS, main
from sigmakin_service.commands.bench import benchmark_modules


@pytest.mark.parametrize("words", [*COMMANDS, *(f"bench {name}" for name in benchmark_modules())])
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


def test_a_missing_file_is_bad_input(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["reweight", "in.lhe", "--set", "WT=1", "-o", "out.lhe"]) == 2
    assert capsys.readouterr().err == "sigmakin reweight: error: in.lhe: No such file or directory\n"


@pytest.mark.parametrize(
    ("start", "signals", "status"),
    [([], [signal.SIGHUP], 129), (["nohup"], [signal.SIGHUP, signal.SIGTERM], 143)],
)
def test_a_job_ended_by_a_signal_leaves_no_file(tmp_path, start, signals, status):
    words = ["generate", "e+ e- > mu+ mu-", "--energy", "500", "--events", "1e8", "-o", "out.lhe"]
    with subprocess.Popen(
        [*start, sys.executable, "-m", "sigmakin_service", *words],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as job:
        while job.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.02)
        for number in signals:
            job.send_signal(number)
    assert (job.returncode, list(tmp_path.iterdir())) == (status, [])


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("ascii", ("|M|^2", "+-", "alpha \\u4e2d")), ("latin-1", ("|M|²", "±", "alpha"))],
)
def test_characters_that_the_terminal_lacks_are_spelt_out(monkeypatch, encoding, expected):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", terminal)
    assert main(["check", "e+ e- > mu+ mu-", "--events", "10"]) == 0
    print("α 中", flush=True)
    printed = terminal.buffer.getvalue().decode(encoding)
    assert all(text in printed for text in expected)
