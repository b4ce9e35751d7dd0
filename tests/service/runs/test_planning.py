"""The expected defaults are those of the run cards that MadGraph5_aMC@NLO 3.5.7 writes."""

import pytest

from sigmakin.errors import InputError
from sigmakin.model.catalog import load_model
from sigmakin_service.madgraph.run_settings import RunSettings
from sigmakin_service.runs.planning import Changes, plan_runs

TOPS = "generate g g > t t~\noutput\nlaunch\n"


@pytest.fixture
def plans(tmp_path):
    def planned(script, warnings=None, **changes):
        (tmp_path / "script").write_text(script)
        return plan_runs(
            tmp_path / "script", Changes(**changes), None, ([] if warnings is None else warnings).append
        )[0]

    return planned


@pytest.fixture
def folder(tmp_path):
    cards, model = tmp_path / "tops" / "Cards", load_model("sm")
    cards.mkdir(parents=True)
    (cards / "proc_card_mg5.dat").write_text("import model sm\ngenerate g g > t t~\noutput tops\n")
    (cards / "run_card.dat").write_text("77 = nevents\n4000 = ebeam1\n")
    (cards / "param_card.dat").write_text(model.card(model.point(None, {"MT": 160})))
    return cards.parent


def card(plan):
    return RunSettings.read(plan.sections["MGRunCard"])


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        (
            "g g > t t~",
            {"lpp1": 1, "ebeam1": 6500, "ptj": 20, "ickkw": 0, "use_syst": True, "maxjetflavor": 4},
        ),
        ("e+ e- > mu+ mu-", {"lpp1": 0, "lpp2": 0, "ebeam2": 500, "use_syst": False}),
        ("u e- > d ve", {"lpp1": 1, "lpp2": 0, "ebeam1": 6500, "ebeam2": 1000}),
        ("u vm~ > mu+ d", {"lpp2": 0, "ebeam2": 1000, "polbeam2": 100}),
        ("g b > t w-", {"maxjetflavor": 5}),
        ("t > b e+ ve", {"ptl": 0, "etal": -1, "use_syst": False}),
        ("u u~ > z; add process u u~ > z g", {"ickkw": 1, "xqcut": 30, "drjj": 0, "asrwgtflavor": 4}),
        ("u u~ > z; add process u u~ > z a", {"ickkw": 0, "xqcut": 0}),
        ("u u~ > d d~ QCD^2==2", {"dynamical_scale_choice": 3, "use_syst": False}),
        ("u d > h u d QCD=0", {"sde_strategy": 2}),
    ],
)
def test_defaults_follow_the_processes(plans, processes, expected):
    (plan,) = plans(f"generate {processes}")
    assert {name: card(plan)[name] for name in expected} == expected


def test_launches_of_one_output_keep_their_changes(plans):
    script = TOPS + "set nevents 5\nlaunch\nset mt scan:[150, 160]\ngenerate u u~ > z z\noutput\nlaunch"
    assert [(each.processes[0].text, each.events, each.scan_point) for each in plans(script)] == [
        ("g g > t t~", 5, {}),
        ("g g > t t~", 5, {"MT": 150}),
        ("g g > t t~", 5, {"MT": 160}),
        ("u u~ > z z", 10_000, {}),
    ]


def test_a_launch_runs_the_output_that_it_names(plans):
    (plan,) = plans("generate g g > t t~\noutput a\ngenerate u u~ > z z\noutput b\nlaunch -n b ./a/ -f")
    assert plan.processes[0].text == "g g > t t~"


def test_output_may_be_left_out(plans):
    found = plans("generate g g > t t~\nlaunch\nset nevents 5\nlaunch\ngenerate u u~ > z z\nlaunch")
    assert [(each.processes[0].text[-1], each.events) for each in found] == [
        ("~", 5),
        ("~", 5),
        ("z", 10_000),
    ]


def test_a_script_comes_after_the_cards_and_before_the_settings(plans, tmp_path):
    (tmp_path / "run").write_text("1 = ptl\n1 = pta\n1 = ptb")
    (plan,) = plans(TOPS + "set pta 2\nset ptb 2", run_card=tmp_path / "run", settings=["ptb=3"])
    assert [card(plan)[name] for name in ("ptl", "pta", "ptb")] == [1, 2, 3]


def test_merging_and_isolation_override_cuts_as_in_madevent(plans):
    (plan,) = plans(TOPS + "set xqcut 15\nset ptgmin 20")
    expected = {"ptj": 15, "mmjj": 15, "drjj": 0, "drjl": 0, "pta": 0, "draj": 0}
    assert {name: plan.options["cuts"]["run_card"][name] for name in expected} == expected


def test_a_folder_and_its_banner_give_the_same_run(plans, folder):
    (plan,), files = plan_runs(folder, Changes(), None, print)
    assert (plan.events, plan.options["beams"][0]["energy"], len(files)) == (77, 4000, 3)
    sections = plan.sections | {"slha": plan.param_card.strip()}
    (again,) = plans("".join(f"<{tag}>\n{text}\n</{tag}>\n" for tag, text in sections.items()))
    assert (again.processes, again.options, again.sections) == (plan.processes, plan.options, plan.sections)
    assert plans("launch tops\nset nevents 3")[0].param_card == plan.param_card


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Cards/madspin_card.dat", "", "MadSpin"),
        ("SubProcesses/dummy_fct.f", "      if (p(0,3).lt.9) dummy_cuts=.false.\n", "dummy_fct.f"),
    ],
)
def test_a_folder_that_madevent_would_treat_further_is_refused(folder, name, text, message):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        plan_runs(folder, Changes(), None, print)


@pytest.mark.parametrize(
    "setting",
    ["time_of_flight 0", "bias_module ptj_bias", "lpp1 2", "dynamical_scale_choice 0", "nb_proton1 82",
     "event_norm bias", "nevents 0", "polbeam1 50", "ktscheme 2", "pdlabel eva",
     "systematics_program syscalc"],
)  # fmt: skip
def test_what_is_not_honoured_is_refused_by_name(plans, setting):
    with pytest.raises(InputError, match=setting.split()[0]):
        plans(TOPS + f"set {setting}")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("set ignore_six_quark_processes u d\n" + TOPS, "ignore_six_quark_processes"),
        ("generate g g > t t~\nadd process g g > t t~", "twice"),
        ("generate g g > t t~\nadd process t > b w+", "a decay and a collision"),
        ("generate g g > t t~\nlaunch -i", "-i of `launch`"),
        ("generate g g > t t~\noutput a\ngenerate u u~ > z z\noutput b", "2 outputs"),
        ("import model sm", "no process"),
        ("10 = nevents\n6500 = ebeam1", "no process"),
    ],
)
def test_refused_scripts(plans, script, message):
    with pytest.raises(InputError, match=message):
        plans(script)


def test_a_decay_takes_alpha_s_from_the_densities_as_in_madevent(plans):
    default, without = plans("generate z > u u~ g\nlaunch\nlaunch\nset lpp 0")
    assert (default.parameters, without.parameters) == ({"aS": 0.13}, {})


def test_an_lhaid_without_effect_is_named(plans):
    plans(TOPS + "set lhaid 261000", warnings := [])
    assert warnings == ["lhaid has no effect unless pdlabel is lhapdf, and it is nn23lo1"]


def test_complex_masses_make_the_w_mass_free_and_keep_all_widths(plans):
    (plan,) = plans("set complex_mass_scheme True\n" + TOPS + "set mw 80\n")
    assert (plan.width_scheme, plan.zero_tchannel_width) == ("complex_mass", False)
    assert 80 in plan.parameters.values()
    (plan,) = plans("set complex_mass_scheme\nset complex_mass_scheme False\n" + TOPS)
    assert (plan.width_scheme, plan.zero_tchannel_width) == ("fixed", True)


def test_a_dollar_is_refused_where_the_folders_madgraph_gives_it_another_meaning(folder):
    def planned(process, version):
        (folder / "Cards/proc_card_mg5.dat").write_text(f"generate u u~ > e+ e- {process}\noutput\n")
        (folder / "MGMEVersion.txt").write_text(version)
        return plan_runs(folder, Changes(), None, print)[0]

    assert planned("$ z", "3.5.12") and planned("$ z", "3.6.5") and planned("$$ z", "3.7.1")
    with pytest.raises(InputError, match="single `\\$`"):
        planned("$z", "3.7.0")
