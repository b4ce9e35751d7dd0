"""Compiled C and Fortran programs against real libraries."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sigmakin
from service.link import toy_output as toy
from service.link.fbridge_batch import CALLER, RESULTS, as_bytes, check_results, make_batch
from service.link.toy_output import FOLDER, edit
from sigmakin_service.cli import main
from sigmakin_service.link.library import NATIVE

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    root = tmp_path_factory.mktemp("link")
    output = toy.write_output(root / "toy.mad")
    folder = root / 'it\'s "linked"'
    assert main(["link", str(output), "-o", str(folder)]) == 0
    flags = ["-Wall", "-Werror", "-pthread", "-I", NATIVE, "-L", folder, "-lmg5amc_gg_ttx_cpp"]
    subprocess.run(["cc", CALLER, *flags, "-o", folder / "caller"], check=True)
    return folder


@pytest.fixture
def call(libraries, output, execute):
    def run(batch, **variables):
        stdin = as_bytes(batch)
        command = [libraries / "caller", output / "results"]
        return execute(command, cwd=output / FOLDER, stdin=stdin, LD_LIBRARY_PATH=str(libraries), **variables)

    return run


def test_a_c_caller_gets_its_own_numbering_and_the_counters(call, output):
    batch = make_batch()
    done = call(batch)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("helicities 16 of 16\nsigmakin counters for g g > t t~")
    assert re.search(r"^sigma_kin .* \d+ ", done.stdout, re.MULTILINE)
    check_results(batch, output / "results")


def test_a_service_gives_the_same(call, output, service):
    batch = make_batch()
    done = call(batch, SIGMAKIN_URL=service.url)
    assert (done.returncode, done.stderr) == (0, "")
    assert "sigma_kin" in done.stdout
    check_results(batch, output / "results")


def test_complex_masses_of_the_output_are_honoured(call, output):
    edit(output / "Cards/proc_card_mg5.dat", "gauge unitary", "complex_mass_scheme True")
    card = output / "Cards/param_card.dat"
    # As MadGraph writes the card in this scheme.
    edit(card, "  2 1.16639e-5\n", "")
    edit(card, "BLOCK YUKAWA\n  5 4.7\n  6 173\n  15 1.777\n", "")
    edit(card, "  25 125\n", "  24 80.419\n  25 125\n")
    edit(card, "DECAY 6 0", "DECAY 6 1.5")
    edit(output / "Source/param_card.inc", "WT = 0.000000D+00", "WT = 1.500000D+00")
    done = call(batch := make_batch())
    assert done.returncode == 0, done.stderr
    me = np.fromfile(output / "results", RESULTS)[0]["me"]
    for scheme in ("complex_mass", "fixed"):
        parameters = {"MT": toy.TOP_MASS, "WT": 1.5}
        bridge = sigmakin.Bridge("g g > t t~", parameters=parameters, width_scheme=scheme, backend="cpu")
        expected = bridge.sequence(batch["momenta"], gs=batch["gs"]).me
        assert np.allclose(me, expected, rtol=1e-11, atol=0) == (scheme == "complex_mass")


def assert_stopped(done, message):
    assert done.returncode == 1
    assert re.fullmatch(rf"sigmakin: error: .*{message}.*\n", done.stderr), done.stderr


def test_a_changed_mass_stops_the_program(call, output):
    assert_stopped(call(make_batch(mass=171)), "shell")
    edit(output / "Cards/param_card.dat", "6 172.5\n", "6 171\n")
    assert_stopped(call(make_batch()), "171 for mdl_MT .* built with 172.5")


def test_tables_changed_since_the_link_stop_the_program(call, output):
    edit(output / FOLDER / "config_subproc_map.inc", "/4/", "/3/")
    assert_stopped(call(make_batch()), "differ from those that were linked, in diagrams")


def test_a_diagram_with_no_configuration_stops_the_program(call):
    batch = make_batch()
    batch["diagram"][9] = 3
    assert_stopped(call(batch), "event 10 names diagram 3")


def test_a_dead_service_stops_the_program(call):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert_stopped(
            call(make_batch(), SIGMAKIN_URL=f"http://{address}", SIGMAKIN_RETRY_SECONDS="0.2"), address
        )


@pytest.mark.parametrize("name", ["SIGMAKIN_THREADS", "SIGMAKIN_BACKEND"])
def test_a_bad_variable_is_named(call, name):
    assert_stopped(call(make_batch(), **{name: "1.5"}), f"{name}: .*'1.5'")


def test_a_missing_or_dying_python_stops_the_program(call, tmp_path):
    assert_stopped(call(make_batch(), SIGMAKIN_PYTHON=str(tmp_path / "none")), "SIGMAKIN_PYTHON")
    assert_stopped(call(make_batch(), SIGMAKIN_PYTHON="false"), "companion Python process has ended")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("configs.inc", "I=1,1)/21/", "I=1,1)/23/"), ("leshouche.inc", "21,21,6,-6", "21,21,-6,6")],
)
def test_tables_of_another_process_are_not_linked(output, tmp_path, capsys, name, old, new):
    edit(output / FOLDER / name, old, new)
    assert main(["link", str(output), "-o", str(tmp_path / "out")]) == 2
    assert "P1_gg_ttx: " in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))
    assert not (output / "lib").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fbridge", "p p > t t~", "-o", "lib.so"], "subprocesses"),
        (["--umami", "g g > t t~", "-o", "folder"], "does not name a library"),
        (["--umami", "e+ e- > mu+ mu- $z", "-o", "lib.so"], "has a single '$'"),
        (["--umami", "g g > t t~"], "name the library"),
        (["--umami", "g g > t t~", "--undo"], "--undo takes a MadEvent output"),
        (["toy.mad/Cards", "--undo"], "no SubProcesses"),
        (["toy.mad", "--set", "MT=170", "-o", "folder"], "its own model and card"),
        (["toy.mad", "--width-scheme", "complex_mass"], "its own model and card"),
        (["toy.mad", "-o", "toy.mad/lib"], "MadEvent's own libraries"),
    ],
)
def test_a_bad_command_is_refused(output, monkeypatch, capsys, words, message):
    monkeypatch.chdir(output.parent)
    assert main(["link", *words]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_the_fortran_example_finds_the_analytic_cross_section(tmp_path, execute):
    assert main(["link", "--fbridge", "g g > t t~", "--set", "WT=0", "-o", str(tmp_path / "libggtt.so")]) == 0
    sources = ["sigmakin.f90", EXAMPLES / "fortran_worker.f90"]
    subprocess.run(["gfortran", *sources, "-L.", "-lggtt", "-Wl,-rpath,$ORIGIN"], cwd=tmp_path, check=True)
    done = execute([tmp_path / "a.out"])
    assert done.returncode == 0, done.stderr
    value, error = map(float, re.search(r"cross section +(\S+) \+- (\S+)", done.stdout).groups())
    assert value == pytest.approx(toy.analytic_cross_section(1500, 173, 0.118), abs=4 * error)
    assert error < 0.01 * value
    assert float(re.search(r"colour flow (\S+)", done.stdout)[1]) == pytest.approx(0.5, abs=0.02)
