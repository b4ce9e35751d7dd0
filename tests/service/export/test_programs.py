"""Programs in C and Fortran, which run on a copy of the libraries with no Python in reach."""

import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sigmakin_service.cli import main
from support import ROOT, assert_close, random_events

HERE = Path(__file__).parent
LINKING = ["-L.", "-lttg", "-lzj", "-Wl,-rpath,$ORIGIN", "-o", "caller"]


@pytest.fixture
def run(folder, tops, mixed, tmp_path):
    """Builds a program beside the libraries, and runs it without any variable: no PATH, no HOME, no cache."""

    def build_and_run(command, stdin):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        subprocess.run([*command, *LINKING], cwd=tmp_path, check=True)
        done = subprocess.run(
            ["./caller"], cwd=tmp_path, input=stdin, env={}, capture_output=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode().splitlines()

    return build_and_run


def numbers(line):
    return np.array(line.split(), float)


def test_c_threads_share_two_libraries(run, tops_bridge, mixed_bridge):
    events = random_events(tops_bridge, 8), random_events(mixed_bridge, 8)
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pthread", "-I.", HERE / "caller.c"]
    printed = np.array(list(map(numbers, run(command, b"".join(each.tobytes() for each in events)))))
    assert_close(printed[:, 0], tops_bridge.sequence(events[0], alpha_s=0.1).me)
    assert_close(printed[:, 1], mixed_bridge.sequence(events[1], alpha_s=0.1, subprocess=np.arange(8) % 4).me)


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_fortran_counts_from_1_and_may_trap_exceptions(run, tops_bridge, mixed_bridge):
    top_event, events = random_events(tops_bridge, 1), random_events(mixed_bridge, 3)
    flags = ["-std=f2018", "-Wall", "-Werror", "-fcheck=all", "-ffpe-trap=invalid,zero,overflow"]
    text = " ".join(map(repr, [*top_event.ravel().tolist(), *events.ravel().tolist()]))
    me, found, terms, batch, tables, spins, message = run(
        ["gfortran", *flags, "libttg.f90", "libzj.f90", HERE / "caller.f90"], text.encode() + b"\n"
    )
    assert_close(numbers(me), tops_bridge.sequence(top_event, alpha_s=0.1).me)
    number = [each.pdg_ids for each in mixed_bridge.subprocesses].index([21, 1, 23, 1])
    assert numbers(found).tolist() == [number + 1, 1, 2, 4, 3]
    expected = mixed_bridge.sequence(events[:1], subprocess=number, outputs=["helicity_me"])
    np.testing.assert_allclose(numbers(terms), expected.helicity_me[0], atol=1e-13 * expected.me[0], rtol=0)
    expected = mixed_bridge.sequence(events, subprocess=[0, 1, 3], rndhel=[0.1, 0.5, 0.9])
    assert_close(numbers(batch), [*expected.me, *expected.helicity_index + 1])
    own = mixed_bridge.subprocesses[number]
    assert_close(numbers(tables), [*own.masses, len(own.helicities), *own.helicities[1]])
    tensor = mixed_bridge.sequence(events[:1], subprocess=number, outputs=["spin_correlated"]).spin_correlated
    assert_close(numbers(spins), [tensor[0, 0, 2, 2], tensor[0, 0, 2, 2], 8, 3, 1, 3, 2])
    assert message.strip().startswith("event 1: subprocess is not valid")


def test_a_library_needs_only_libc_and_shows_only_its_own_names(tops):
    def read(*options):
        return subprocess.run(["readelf", "-W", *options, tops.path], capture_output=True, text=True).stdout

    assert all(
        re.match(r"libc\.|libm\.|libpthread|ld-", name)
        for name in re.findall(r"library: \[(.*)\]", read("-d"))
    )
    symbols = re.findall(r"GLOBAL +\w+ +(\w+) (\w+)", read("--dyn-syms"))
    assert {name[:4] for section, name in symbols if section != "UND"} == {"ttg_"}
    assert not [
        name for _, name in symbols if re.search("fork|exec|spawn|system|popen|dlopen|socket|create", name)
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "libme.a"], "does not name a library"),
        (["-o", "libgg-tt.so"], "'gg-tt' cannot start the names"),
        (["-o", "libme.so", "--only", "me,colour"], "no output or column 'colour'"),
    ],
)
def test_bad_options_are_refused_and_leave_no_file(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "g g > t t~", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_the_programs_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / "docs/export.md").read_text(), re.DOTALL | re.MULTILINE
    )
    for kind, text in blocks:
        if kind in ("c", "fortran"):
            Path("main.c" if kind == "c" else "main.f90").write_text(text)
    printed = []
    for line in next(text for kind, text in blocks if kind == "console").splitlines():
        if line.startswith("$ sigmakin "):
            assert main([*shlex.split(line)[2:], "--only", "me", "--simd-bits", "128"]) == 0
        elif line.startswith("$ "):
            printed += subprocess.run(line[2:], shell=True, check=True, capture_output=True).stdout.split()
        else:
            assert_close(float(printed.pop()), float(line), 1e-12)
    assert not printed


def test_a_source_of_the_users_is_not_replaced(tmp_path, capsys):
    (tmp_path / "me.f90").write_text("program mine\nend\n")
    assert main(["export", "g g > t t~", "-o", str(tmp_path / "me.so")]) == 2
    assert "me.f90 exists and is another kind of file" in capsys.readouterr().err
    assert (tmp_path / "me.f90").read_text() == "program mine\nend\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86-64")
def test_the_oldest_kernels_have_no_newer_instruction_whatever_cc_says(tops, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -march=haswell -mavx2 -O3")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)  # an earlier export is replaced
    path = tmp_path / tops.path.name
    assert main(["export", "g g > t t~ g", "--only", "me", "--simd-bits", "128", "-o", str(path)]) == 0
    listing = subprocess.run(["objdump", "-d", "--no-show-raw-insn", path], capture_output=True, text=True)
    instructions = set(re.findall(r"^ +\w+:\t(\w+)", listing.stdout, re.MULTILINE))
    assert "mulsd" in instructions
    assert not [name for name in instructions if re.match("v|blend|round|pextr[bdq]|sh[lr]x|movddup", name)]
