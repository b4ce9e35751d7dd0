import os
import shutil
import time

import pytest

from sigmakin.errors import InputError
from sigmakin_service.madgraph.edited_fortran import check_fortran

TEMPLATES = [
    *(f"SubProcesses/{name}.f" for name in ("cuts", "setscales", "reweight")),
    *(f"Source/{name}.f" for name in ("setrun", "dsample", "ranmar", "BIAS/dummy/dummy")),
]
GENERATED = ["SubProcesses/P1_gg_ttx/matrix1_orig.f", "Source/MODEL/couplings1.f", "Cards/proc_card_mg5.dat"]
CODE, DAY = "      x = 1\n      end\n", 86400


def write(path, text, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


@pytest.fixture(params=["dates", "templates", "both"])
def folder(request, tmp_path):
    """As MadGraph left it yesterday, with one witness or both."""
    has_dates = request.param != "templates"
    for name in TEMPLATES:
        write(tmp_path / "mg/Template/LO" / name, CODE)
        write(tmp_path / "out" / name, CODE, 100 * DAY * has_dates)
    for name in GENERATED:
        write(tmp_path / "out" / name, CODE, DAY * has_dates)
    write(tmp_path / "mg/VERSION", f"version = {'2.9.9' if request.param == 'dates' else '3.5.7'}\n")
    write(tmp_path / "out/MGMEVersion.txt", "3.5.7")
    write(tmp_path / "out/Cards/me5_configuration.txt", f"# mg5_path = x\nmg5_path = {tmp_path}/mg \n")
    return tmp_path / "out"


def test_a_folder_in_which_madevent_has_run_passes(folder):
    write(folder / "SubProcesses/P1_gg_ttx/matrix1_optim.f", "      y = 2\n")
    (folder / "SubProcesses/P1_gg_ttx/cuts.f").symlink_to("../cuts.f")
    check_fortran(folder, (warnings := []).append)
    assert not warnings


@pytest.mark.parametrize(
    "name", ["SubProcesses/setscales.f", "SubProcesses/P1_gg_ttx/cuts.f", "Source/BIAS/dummy/dummy.f"]
)
def test_an_edit_is_refused_by_its_name(folder, name):
    write(folder / name, CODE.replace("1", "2"))
    with pytest.raises(InputError, match=rf"edited .*\({name}\)"):
        check_fortran(folder, print)


@pytest.mark.parametrize("folder", ["both"], indirect=True)
def test_a_comment_is_no_edit_but_a_changed_matrix_element_is(folder):
    write(folder / "SubProcesses/cuts.f", "c read on Monday\n" + CODE.upper())
    check_fortran(folder, print)
    write(folder / GENERATED[0], CODE + "      y = 2\n")
    with pytest.raises(InputError, match="matrix1_orig"):
        check_fortran(folder, print)


@pytest.mark.parametrize("folder", ["templates"], indirect=True)
def test_without_a_witness_the_user_is_told(folder):
    shutil.rmtree(folder.parent / "mg")
    check_fortran(folder, (warnings := []).append)
    assert "cannot be seen" in warnings[0]
