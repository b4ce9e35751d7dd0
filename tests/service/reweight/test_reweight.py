import gzip
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

import sigmakin
from service.reweight.event_files import document, event, particle, ratios
from sigmakin.model.catalog import load_model

MZ, WZ = 91.188, 2.441404
ENERGIES = np.linspace(85, 97, 12)


def z_events(extra=""):
    """Mixed flavours and beam orders, shuffled, with eight digits, and every other one with its Z."""
    random = np.random.default_rng(5)
    for row, energy in enumerate(ENERGIES):
        quark, lepton = random.choice([1, 2, -1, -2]), random.choice([11, 13])
        direction = random.normal(size=3)
        direction /= np.linalg.norm(direction)
        lines = [particle(sign * quark, -1, energy / 2 * np.array([1, 0, 0, sign])) for sign in (1, -1)]
        rest = [particle(sign * lepton, 1, energy / 2 * np.array([1, *sign * direction])) for sign in (1, -1)]
        rest += [particle(23, 2, [energy, 0, 0, 0])] * (row % 2)
        yield event([*lines, *random.permutation(rest)], extra)


CLEAN = document(z_events())


def breit_wigner_ratio(mass, width):
    return ((mass**2 - MZ**2) ** 2 + (MZ * WZ) ** 2) / ((mass**2 - MZ**2) ** 2 + (MZ * width) ** 2)


def test_weights_follow_the_breit_wigner_for_points_and_cards(reweight, tmp_path):
    card = tmp_path / "a<b>&é.dat"
    card.write_text(load_model().card(load_model().point(None, {"WZ": 1.5})))
    options = "--point", f"WZ={WZ}", "--point", "WZ = 3, MH=120", "--param-card", str(card)
    path = reweight(gzip.compress(CLEAN.encode()), *options, name="in.lhe.gz", output="out.lhe.gz")
    events = pylhe.LHEFile.fromfile(path).events
    found = np.array([[each.weights[f"rwgt_{n}"] / 2 for n in (1, 2, 3)] for each in events])
    assert (found[:, 0] == 1).all()
    np.testing.assert_allclose(
        found[:, 1:], breit_wigner_ratio(ENERGIES[:, None], np.array([3, 1.5])), rtol=1e-5
    )


def test_everything_else_stays_as_it_was(reweight):
    text = document(z_events("# a comment\n<scales a='1'></scales>\n")).replace('"1.0"', '"3.0"')
    assert re.sub(r"(?s)<(initrwgt|rwgt)>.*?</\1>\n", "", reweight(text).read_text()) == text


def test_a_second_pass_adds_to_the_first(reweight):
    path = reweight(reweight(CLEAN).read_text(), "--set", "WZ=2")
    assert [*next(iter(pylhe.LHEFile.fromfile(path).events)).weights] == ["rwgt_1", "rwgt_2"]
    np.testing.assert_allclose(
        ratios(path), breit_wigner_ratio(ENERGIES[:, None], np.array([3, 2])), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("in_header", "in_init", "declared"),
    [
        (
            "",
            '<weightinfo name="rwgt_1" mur="2"/>',
            r'(?s)<init>.*"rwgt_1".*<weightinfo name="rwgt_2">WZ=3<.*</init>',
        ),
        ("<initrwgt><weight id='a'/></initrwgt>", "", r"""(?s)id='a'.*<weight id="rwgt_1">.*</initrwgt>"""),
        ("", "", r'(?s)<weight id="unnamed_1">.*<weight id="rwgt_1">'),
    ],
)
def test_compact_weights_are_continued_in_the_files_own_style(reweight, in_header, in_init, declared):
    text = document(z_events("<weights>7</weights>\n"), header=in_header).replace(
        "</init>", in_init + "</init>"
    )
    text = reweight(text).read_text()
    assert re.search(declared, text)
    assert ("<initrwgt>" in text) == (not in_init)
    found = [float(value) / 2 for value in re.findall(r"<weights>7 (.*)</weights>", text)]
    np.testing.assert_allclose(found, breit_wigner_ratio(ENERGIES, 3), rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n").replace(" ", "\t"),
        lambda text: re.sub(r"(\d)e([+-])", r"\1D\2", text),
        lambda text: re.sub(r"(?s)<event>.*</event>", lambda m: m[0].replace(" ", " , "), text),
        lambda text: text.replace("\n4 1", "\n+4 +1").replace(" 0 0 0 0 ", " 4*0 "),
        lambda text: text.replace(" 9.\n", " 9. ! pt < 5\n").replace("0.118\n", "0.118 1 2 3\n"),
        lambda text: text.replace(" 0. 0. 9.", "\n 0. 0. 9./"),
        lambda text: text.replace(
            "generate p p > z > l+ l-", "generate u u~ > z > l+ l-; add process d~ d > z > l- l+"
        ),
    ],
)
def test_other_spellings_give_the_same_weights(reweight, change):
    np.testing.assert_allclose(ratios(reweight(change(CLEAN))), ratios(reweight(CLEAN)), rtol=1e-10)


def test_a_file_with_no_header_needs_its_process_and_parameters(reweight):
    bare = re.sub(r"(?s)<header>.*</header>", "", CLEAN)
    options = ["--set", "WZ=3", "--process", "p p > z > l+ l-", "--define", "p=u d u~ d~"]
    assert "give one, as in --process" in reweight(bare)
    assert "--old-card FILE or --old-defaults" in reweight(bare, *options)
    path = reweight(bare, *options, "--old-defaults")
    assert pylhe.LHEFile.fromfile(path).header is not None
    np.testing.assert_allclose(ratios(path)[:, 0], breit_wigner_ratio(ENERGIES, 3), rtol=1e-5)


def test_identical_particles_of_a_decay_chain_may_come_in_any_order(reweight):
    process = "h > z z, z > e+ e-"
    bridge = sigmakin.Bridge(process, backend="cpu")
    momenta = bridge.flat_momenta(8, 125.0, seed=1)[0].reshape(8, 5, 4)
    pdg_ids = np.array(bridge.subprocesses[0].pdg_ids)
    assert pdg_ids.tolist() == [25, -11, 11, -11, 11]
    old = [bridge.sequence(momenta[:, order]).me for order in ([0, 1, 2, 3, 4], [0, 3, 2, 1, 4])]
    wider = sigmakin.Bridge(process, parameters={"WZ": 3}, backend="cpu")
    new = [wider.sequence(momenta[:, order]).me for order in ([0, 1, 2, 3, 4], [0, 3, 2, 1, 4])]
    random = np.random.default_rng(2)
    events = [
        event([particle(pdg_ids[leg], 1 if leg else -1, p[leg]) for leg in [0, *1 + random.permutation(4)]])
        for p in momenta
    ]
    found = ratios(reweight(document(events, f"generate {process}")))
    np.testing.assert_allclose(found[:, 0], sum(new) / sum(old), rtol=1e-5)


def damaged(pattern, replacement):
    events = list(z_events())
    events[6] = re.sub(pattern, replacement, events[6], count=1)
    return document(events)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (damaged(r" 9\.", ""), "event 7, line 2"),
        (damaged(r"2\.0", "NaN"), "event 7, line 1"),
        (damaged(r" 0 0 0 0", ",0,,0,0"), "event 7, line 2"),
        (damaged(r"\n4 1", "\n0 1"), "event 7 starts with '0'"),
        (document([*z_events("<weights>7</weights>"), *z_events()]), "event 13 has 0 numbers in <weights>"),
        (damaged(r"0\.0+e", "****"), "event 7, line 2"),
        (damaged(r"\n4 1", "\n5 1"), "event 7 starts with '5' and has 4 more lines"),
        (damaged("</event>", ""), "event 7 has no </event>"),
        (damaged("<event>", ""), "event 7 has a </event> but no <event>"),
        (damaged(r"\n-?1[13] 1", "\n22 1"), "event 7, "),
        (damaged(r"\S+ 0\. 0\. 9", "50 0. 0. 9"), "in event 7, particle"),
        (damaged(r"\S+ \S+ 0\. 0\. 9", "50 50 0. 0. 9"), "event 7 misses momentum conservation"),
        (CLEAN[:-100], "cut short in event 12"),
        (CLEAN.removesuffix("</LesHouchesEvents>\n"), "cut short after event 12"),
        (CLEAN * 2, "event 13 follows </LesHouchesEvents>"),
        (CLEAN[:500], "no </init>"),
        ("", "does not start with <LesHouchesEvents>"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_damage_is_reported_with_its_place(reweight, text, message):
    assert message in reweight(text)


def test_a_cut_gzip_file_is_refused(reweight):
    assert "gzip data is damaged or cut short" in reweight(
        gzip.compress(CLEAN.encode())[:-4], name="in.lhe.gz"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "aS=0.13"], "each event keeps the α_s"),
        (["--set", "WZ=2", "--set", "WZ=3"], "its own --point"),
        (["--set", "WX=2"], "WX=2: model sm has no parameter"),
        (["--model", "sm"], "no new parameter point"),
        (
            ["--old-process", "z > e+ e-", "--set", "MZ=91"],
            "MZ=91 changes the mass of the external particle 23",
        ),
    ],
)
def test_changes_that_cannot_be_weighted_are_refused(reweight, options, message):
    assert message in reweight(CLEAN, *options)


def test_the_input_is_never_overwritten(reweight, tmp_path):
    (tmp_path / "link.lhe").symlink_to("in.lhe")
    assert "would overwrite the input" in reweight(CLEAN, output="link.lhe")
    assert (tmp_path / "in.lhe").read_text() == CLEAN


def test_a_parquet_output_holds_the_events_and_every_weight(reweight):
    first = reweight(CLEAN)
    events = list(pylhe.LHEFile.fromfile(first).events)
    table = pq.read_table(reweight(first.read_text(), "--set", "WZ=2", output="out.parquet"))
    np.testing.assert_allclose(table["rwgt_2"], 2 * breit_wigner_ratio(ENERGIES, 2), rtol=1e-5)
    for row, each in zip(table.to_pylist(), events, strict=True):
        assert (row["weight"], row["earlier_weights"]) == (2, [each.weights["rwgt_1"]])
        assert row["momenta"] == [[p.e, p.px, p.py, p.pz] for p in each.particles]
        assert [*zip(row["pdg_ids"], row["status"], strict=True)] == [
            (p.id, p.status) for p in each.particles
        ]
    record = json.loads(table.schema.metadata[b"sigmakin.reweight"])
    assert (record["version"], record["weights"], record["earlier_weights"]) == (
        1,
        {"rwgt_2": "WZ=2"},
        ["rwgt_1"],
    )


def test_a_file_without_events_gives_an_empty_table(reweight):
    assert pq.read_table(reweight(document([]), output="out.parquet")).num_rows == 0


def test_other_formats_are_refused_by_name(reweight):
    assert "cannot write" in reweight(CLEAN, output="out.root")
    assert "cannot reweight the Parquet file" in reweight(b"PAR1", name="in.parquet")


def test_a_weight_that_few_events_carry_gets_a_warning(reweight, capsys):
    events = list(z_events())
    text = document([events[0], *events[6:] * 10])
    reweight(text, "--point", "WZ=2.5", "--point", "MZ=85,WZ=0.1")
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "effective" in line]
    assert "rwgt_2 (MZ=85 WZ=0.1) has only 1 effective events of 61" in warning


def test_a_service_gives_the_same_weights(reweight, service):
    remote = ratios(reweight(CLEAN, "--set", "WZ=3", "--url", service.url))
    np.testing.assert_allclose(remote[:, 0], breit_wigner_ratio(ENERGIES, 3), rtol=1e-5)


def test_a_card_may_come_from_an_event_file_but_not_its_alpha_s(reweight, tmp_path, capsys):
    card = load_model().card(load_model().point(None, {"WZ": 3, "aS": 0.13}))
    (tmp_path / "other.lhe.gz").write_bytes(gzip.compress(document(z_events(), card=card).encode()))
    found = ratios(reweight(CLEAN, "--param-card", tmp_path / "other.lhe.gz"))[:, 0]
    np.testing.assert_allclose(found, breit_wigner_ratio(ENERGIES, 3), rtol=1e-5)
    assert "another aS" in capsys.readouterr().err
