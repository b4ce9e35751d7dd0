import shutil

import pytest

from service.link import toy_output as toy
from service.link.toy_output import FOLDER, LIBRARY, edit
from sigmakin.errors import InputError
from sigmakin_service.link.madevent import copy_model, read_output, running_folder, running_subprocess


def read(output):
    return read_output(output)[LIBRARY]["P1_gg_ttx"]


def test_tables_come_in_the_outputs_own_order(output):
    subprocess = read(output)
    spec = subprocess["spec"]
    assert (spec["process"], spec["model"]) == ("g g > t t~ WEIGHTED<=2", "sm")
    assert (subprocess["pdg_ids"], subprocess["diagrams"]) == ([21, 21, 6, -6], toy.DIAGRAMS)
    assert spec["numbering"] == {
        "helicities": [list(row) for row in toy.HELICITIES],
        "color_flows": toy.COLOR_FLOWS,
        "channels": toy.CHANNELS,
    }


def test_files_saved_on_windows_read_the_same(output):
    clean = read(output)
    for path in output.rglob("*.*"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read(output) == clean


def test_tchannel_widths_are_zero_unless_switched_off(output):
    assert not read(output)["spec"]["zero_tchannel_width"]
    (output / "Cards/proc_card_mg5.dat").write_text("generate g g > t t~\n")
    assert read(output)["spec"]["zero_tchannel_width"]


def test_nested_decays_and_only_the_first_flavours(output):
    (output / FOLDER / "matrix1.f").write_text(
        "C     Process: u u~ > t t~ @1\n"
        "C     *   Decay: t > b w+\n"
        "C     *     Decay: w+ > e+\n"
        "C      ve QED<=1\n"
        "C     *   Decay: t~ > b~ w-\n"
        "C     Process: c c~ > t t~ @1\n"
    )
    assert read(output)["spec"]["process"] == "u u~ > t t~ , (t > b w+, (w+ > e+ ve QED<=1)), (t~ > b~ w-)"


def test_parameters_are_those_the_fortran_uses(output):
    assert read(output)["spec"]["parameters"] == {}
    edit(output / "Cards/param_card.dat", "6 172.5\n", "6 172.50001234\n")
    edit(output / "Cards/param_card.dat", "DECAY 6 0", "DECAY 6 1e-9")
    edit(output / "Source/param_card.inc", "WT = 0.000000D+00", "WT = 1.000000D-09")
    assert read(output)["spec"]["parameters"] == {"MT": 172.5, "WT": pytest.approx(172.5e-6)}


@pytest.mark.parametrize("stripped", [False, True])
def test_complex_masses_keep_every_width_as_the_card_has_it(output, stripped):
    (output / "Cards/proc_card_mg5.dat").write_text("set complex_mass_scheme True\ngenerate g g > t t~\n")
    edit(output / "Cards/param_card.dat", "DECAY 6 0", "DECAY 6 1e-9")
    edit(output / "Source/param_card.inc", "WT = 0.000000D+00", "WT = 1.000000D-09")
    linked = read_output(output)[LIBRARY]
    if stripped:
        (output / FOLDER / "matrix1.f").unlink()
    spec = running_subprocess(linked, output / FOLDER)["spec"]
    assert (spec["width_scheme"], spec["zero_tchannel_width"], spec["parameters"]) == (
        "complex_mass",
        False,
        {},
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("Cards/param_card.dat", "DECAY 6 0", "DECAY 6 1.5", "1.5 for mdl_WT .* built with 0; rebuild"),
        ("Cards/param_card.dat", "DECAY 6 0", "DECAY 6 Auto", "Auto"),
        ("Cards/proc_card_mg5.dat", "unitary", "Feynman", "gauge feynman"),
        ("Source/run_card.inc", "PB1 = 0.0D+00", "PB1 = -8.0D+01", "polarises a beam"),
        ("Source/run_card.inc", "PB1 = 0.0D+00", "TMIN_FOR_CHANNEL = -1.0D-02", "tmin_for_channel"),
        (f"{FOLDER}/fbridge.inc", ", HELONLY", "", "SELCOL\\), which is not the bridge"),
        (f"{FOLDER}/coloramps.inc", "(I,3,1)", "(I,4,1)", "do not fit each other"),
        (f"{FOLDER}/leshouche.inc", "21,21", "21,g", "IDUP .* is damaged"),
        (f"{FOLDER}/configs.inc", "IFOREST", "FOREST", "no table IFOREST"),
        (f"{FOLDER}/configs.inc", "FAKE_ID", "FAKE", "get_color.f"),
        (f"{FOLDER}/matrix1.f", "Process", "", "names no process"),
    ],
)
def test_an_output_that_cannot_be_served_is_refused(output, name, old, new, message):
    edit(output / name, old, new)
    with pytest.raises(InputError, match=message):
        read_output(output)


def test_other_folders_are_refused(output):
    with pytest.raises(InputError, match="no SubProcesses"):
        read_output(output / "Cards")
    (output / FOLDER / "auto_dsig2.f").touch()
    with pytest.raises(InputError, match="groups several matrix elements"):
        read_output(output)
    (output / FOLDER / "fbridge.inc").unlink()
    with pytest.raises(
        InputError, match=r"plain `output madevent`.*install cudacpp.*madevent_simd.*reweight"
    ):
        read_output(output)


@pytest.mark.parametrize("command", ["import model heft-full", "import model ../mine/sm", "customize_model"])
def test_any_model_but_the_stock_one_is_copied_and_named_by_its_contents(output, tmp_path, command):
    assert copy_model(output, tmp_path) is None
    edit(output / "Cards/proc_card_mg5.dat", "generate", f"{command}\ngenerate")
    with pytest.raises(InputError, match="has no UFO"):
        read(output)
    (output / "bin/internal/ufomodel").mkdir(parents=True)
    names = set()
    for text in ("# one", "# another"):
        (output / "bin/internal/ufomodel/particles.py").write_text(text)
        name = read(output)["spec"]["model"]
        assert (copy_model(output, tmp_path) / name / "particles.py").read_text() == text
        names.add(name)
    assert len(names) == 2


def test_folders_that_share_a_library_are_told_apart_at_run_time(output):
    other = output / "SubProcesses/P2_gg_ttx"
    shutil.copytree(output / FOLDER, other)
    edit(other / "matrix1.f", "WEIGHTED<=2", "QED=0")
    linked = read_output(output)[LIBRARY]
    description = {"madevent": linked}
    assert running_folder(description, [output, other / "G1"]) == other
    assert running_folder(description, [output / FOLDER / "build.avx2", other]) == output / FOLDER
    assert running_subprocess(linked, other)["spec"]["process"] == "g g > t t~ QED=0"
    assert running_subprocess(linked, output / FOLDER)["spec"]["process"] == "g g > t t~ WEIGHTED<=2"
    with pytest.raises(InputError, match="serves P1_gg_ttx, P2_gg_ttx"):
        running_folder(description, [output])


def test_a_job_outside_every_output_reads_the_cards_of_the_linked_one(output, tmp_path):
    description = {"madevent": read_output(output)[LIBRARY], "output": str(output)}
    assert running_folder(description, [tmp_path]) == output / FOLDER
    shutil.rmtree(output)
    with pytest.raises(InputError, match="cannot read"):
        running_subprocess(description["madevent"], output / FOLDER)


@pytest.mark.parametrize("older", [False, True])
def test_the_made_up_particle_of_a_large_vertex_is_no_propagator(output, older):
    if older:
        toy.make_older(output)
    edit(output / FOLDER / "configs.inc", "I=1,1)/21/", "I=1,1)/7/")
    subprocess = read(output)
    assert subprocess["takes_igraph"] is not older
    assert [len(channel["propagators"]) for channel in subprocess["spec"]["numbering"]["channels"]] == [
        1,
        0,
        1,
    ]


def test_another_bridge_than_the_linked_one_is_refused_at_run_time(output):
    linked = read_output(output)[LIBRARY]
    toy.make_older(output)
    with pytest.raises(InputError, match="in the arguments of the bridge"):
        running_subprocess(linked, output / FOLDER)


@pytest.mark.parametrize("stripped", [False, True])
def test_a_rebuilt_output_needs_no_new_link(output, stripped):
    linked = read_output(output)[LIBRARY]
    edit(output / "Cards/param_card.dat", "6 172.5\n", "6 170\n")
    edit(output / "Source/param_card.inc", "1.725000D+02", "1.700000D+02")
    if stripped:
        (output / FOLDER / "matrix1.f").unlink()
    assert "6 170\n" in running_subprocess(linked, output / FOLDER)["spec"]["param_card"]
