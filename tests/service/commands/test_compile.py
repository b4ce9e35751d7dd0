import os
import subprocess
import sys

import pytest

import sigmakin
from sigmakin_service.cli import main


def command(cache, *words):
    """In a process of its own, since this one keeps kernels in memory."""
    environment = os.environ | {"SIGMAKIN_CACHE_DIR": str(cache)}
    return subprocess.run(
        [sys.executable, "-m", "sigmakin_service", *words], env=environment, capture_output=True, text=True
    )


def test_later_commands_compile_nothing(tmp_path):
    cache = tmp_path / "cache"
    compiled = command(cache, "compile", "--jobs", "2", "--", "e+ e- > mu+ mu-", "sm-no_b_mass:e+ e- > b b~")
    assert "e+ e- > b b~ (sm-no_b_mass)" in compiled.stdout, compiled.stderr
    entries = set(cache.rglob("*"))
    generate = "--energy", "500", "--events", "10", "--pt-min", "5", "-o", str(tmp_path / "out.lhe")
    assert command(cache, "generate", "e+ e- > mu+ mu-", *generate).returncode == 0
    assert command(cache, "check", "e+ e- > b b~", "--model", "sm-no_b_mass", "--events", "1").returncode == 0
    assert set(cache.rglob("*")) == entries


def test_a_cache_that_keeps_nothing_is_a_failure(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sigmakin_service.commands.compile.compile_module", lambda *_: None)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SIGMAKIN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert main(["compile", "e+ e- > mu+ mu-", "--no-zero-tchannel-width"]) == 1
    assert "SIGMAKIN_CACHE_DIR" in capsys.readouterr().err


def test_a_gpu_architecture_needs_no_gpu(capsys):
    pytest.importorskip("cupy")
    assert (
        main(["compile", "e+ e- > mu+ mu-", "--arch", "sm_90", "--diagrams", "--no-zero-tchannel-width"]) == 0
    )
    resolved = sigmakin.resolve(sigmakin.BridgeSpec("e+ e- > mu+ mu-"))
    assert sigmakin.is_compiled(resolved, sigmakin.cuda_target("sm_90"), ["terms", "diagrams"])
    assert main(["compile", "e+ e- > mu+ mu-", "--arch", "hopper"]) == 2
    assert "sm_90" in capsys.readouterr().err
