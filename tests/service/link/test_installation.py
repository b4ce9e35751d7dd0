"""A linked output runs on sigmakin however it is built, cleaned or moved, until the link is undone."""

import shutil
import subprocess

import pytest

from service.link import toy_output as toy
from service.link.fbridge_batch import CALLER, as_bytes, check_results, make_batch
from service.link.toy_output import FOLDER, LIBRARY, edit
from sigmakin_service.cli import main
from sigmakin_service.link.library import NATIVE

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

RPATH, RUNPATH = "-Wl,--disable-new-dtags", "-Wl,--enable-new-dtags"
ON_CUDACPP = 42  # the exit status of the library that stands for CUDACPP's
ROUTINES = ("create", "delete", "getngoodhel", "sequence", "sequence_nomultichannel")
STAND_IN = "#include <stdlib.h>\n" + "".join(
    f"void fbridge{r}_() {{ exit({ON_CUDACPP}); }}\n" for r in ROUTINES
)

# It has the variables of MadEvent's makefile, cleans as that does, and ends without a line break.
MAKEFILE = f"""\
LIBDIR = ../../lib/
BACKEND = cpp
CUDACPP_BACKENDLIB = mg5amc_gg_ttx_$(BACKEND)
BUILD = $(if $(USEBUILDDIR),build.avx2,.)
UP = $(if $(USEBUILDDIR),../)
all:
\tmkdir -p $(BUILD) $(LIBDIR)$(BUILD)
\t$(CC) -shared -fPIC stand_in.c -o $(LIBDIR)$(BUILD)/libmg5amc_gg_ttx_$(BACKEND).so
\t$(CC) $(CFLAGS) -pthread -I'{NATIVE}' '{CALLER}' -o $(BUILD)/madevent_$(BACKEND) -L$(LIBDIR) \\
\t  -L$(LIBDIR)$(BUILD) -l$(CUDACPP_BACKENDLIB) -Wl,-rpath,'$$ORIGIN/$(UP)$(LIBDIR)$(BUILD)' $(LDFLAGS)
\tln -sf $(BUILD)/madevent_$(BACKEND) madevent
clean:
\trm -rf madevent* build.* $(LIBDIR)lib*.so $(LIBDIR)build.*"""


@pytest.fixture
def output(output):
    (output / "SubProcesses/makefile").write_text(MAKEFILE)
    (output / FOLDER / "makefile").symlink_to("../makefile")
    (output / FOLDER / "stand_in.c").write_text(STAND_IN)
    return output


@pytest.fixture
def madevent(execute, tmp_path):
    """Runs it as a read-only gridpack does: in another folder, with its own lib/ on LD_LIBRARY_PATH."""

    def run(output, batch=None, on_path=False):
        command = [output / FOLDER / "madevent", tmp_path / "results"]
        path = str(output / "lib") if on_path else ""
        return execute(command, cwd=tmp_path, stdin=as_bytes(batch or make_batch()), LD_LIBRARY_PATH=path)

    return run


def make(output, *words):
    subprocess.run(["make", "-s", *words], cwd=output / FOLDER, check=True)


def link(output, *words):
    assert main(["link", str(output), *words]) == 0


def files(output):
    found = (path for path in output.rglob("*") if not path.is_dir())
    return {p: (p.is_symlink(), p.read_bytes(), p.stat().st_mode, p.stat().st_mtime_ns) for p in found}


def assert_on_sigmakin(done):
    assert (done.returncode, done.stderr) == (0, "")
    assert "sigmakin counters" in done.stdout


@pytest.mark.parametrize(
    "words", [[f"LDFLAGS={RPATH}"], [f"LDFLAGS={RUNPATH}", "USEBUILDDIR=1", "BACKEND=cuda"]]
)
def test_the_link_holds_for_what_is_built_before_and_after_it(output, madevent, words):
    make(output, *words)
    assert madevent(output).returncode == ON_CUDACPP
    link(output)
    assert_on_sigmakin(madevent(output))
    make(output, "clean")
    make(output, *words)
    assert_on_sigmakin(madevent(output))
    link(output, "--undo")
    assert madevent(output).returncode == ON_CUDACPP


def test_undoing_restores_every_file(output, capsys):
    make(output, "USEBUILDDIR=1")
    make(output)
    before = files(output)
    link(output)
    once = (output / "SubProcesses/makefile").read_text()
    link(output)
    assert (output / "SubProcesses/makefile").read_text() == once != MAKEFILE
    assert files(output)[output / "lib" / LIBRARY] == before[output / "lib" / LIBRARY]
    link(output, "--undo")
    assert files(output) == before
    link(output, "--undo")
    assert "was not linked" in capsys.readouterr().out


def test_undoing_keeps_later_edits_of_the_makefile(output):
    link(output)
    with (output / FOLDER / "makefile").open("a") as makefile:
        makefile.write("\nMINE = 1\n")
    link(output, "--undo")
    assert (output / FOLDER / "makefile").read_text() == MAKEFILE + "\nMINE = 1\n"


def test_a_gridpack_of_an_older_cudacpp_uses_its_own_card_or_does_not_start(output, madevent, tmp_path):
    toy.make_older(output)
    edit(output / "Cards/param_card.dat", "6 172.5\n", "6 160\n")
    edit(output / "Source/param_card.inc", "1.725000D+02", "1.600000D+02")
    link(output)
    edit(output / "Cards/param_card.dat", "6 160\n", "6 172.5\n")
    edit(output / "Source/param_card.inc", "1.600000D+02", "1.725000D+02")
    make(output, f"LDFLAGS={RUNPATH}", "CFLAGS=-DWITHOUT_IGRAPH")
    gridpack = output.rename(tmp_path / "madevent")
    batch = make_batch()
    batch["configuration"][:] = 0  # this bridge has no such argument
    assert_on_sigmakin(madevent(gridpack, batch, on_path=True))
    check_results(batch, tmp_path / "results")

    (gridpack / "lib/sigmakin__gg_ttx_cpp.so").unlink()
    done = madevent(gridpack, on_path=True)
    assert done.returncode not in (0, ON_CUDACPP)
    assert "sigmakin__gg_ttx_cpp.so" in done.stderr


def test_a_makefile_that_would_drop_the_link_is_refused(output, capsys):
    edit(output / FOLDER / "makefile", "-l$(CUDACPP_BACKENDLIB)", "-lmg5amc_gg_ttx_cpp")
    before = files(output)
    assert main(["link", str(output)]) == 2
    assert "a rebuild would leave sigmakin out" in capsys.readouterr().err
    assert files(output) == before
