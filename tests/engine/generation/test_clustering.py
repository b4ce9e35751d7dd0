"""Clustering, merging and `$`, on given events.

`clustered_events.json` holds events with the scales that MadEvent (MadGraph5_aMC@NLO 3.5.7) gave them at
13.6 TeV. Its momenta are those of all final legs but the last, in the partonic centre-of-mass frame.
"""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sigmakin.backends.library import load_module
from sigmakin.beams.evaluate import alpha_s, xf
from sigmakin.beams.sets import load_pdf
from sigmakin.errors import InputError
from sigmakin.generation.clustering import steps
from sigmakin.generation.clustering.density_matrices import MATRIX_WORDS
from sigmakin.generation.clustering.durham import durham_limits
from sigmakin.generation.clustering.graph import AMPLITUDE, VETOED, subprocess_graphs
from sigmakin.generation.clustering.merging import Merging
from sigmakin.generation.clustering.steps import Clustering, ClusteringSetup
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.pipeline import Pipeline, Role
from sigmakin.runtime.recipes import Action, Recipe
from support import dot, random_events, resolve, scattering

REFERENCE = json.loads(Path(__file__).with_name("clustered_events.json").read_text())
Z_JET, Z_JETS, ENERGY, TOY = "g u > e+ e- u", "g u > e+ e- u g", 13600.0, load_pdf("toy")
_STARTS = {"weight": (1.0, 1), "mu_r": (0.0, 1), "mu_f": (0.0, 2), "scale": (0.0, 1), "strong_power": (0, 1)}


def _trace_start():
    tracer = Tracer()
    for name, (value, width) in _STARTS.items():
        for column in range(width):
            storage = "i32" if isinstance(value, int) else "f64"
            tracer.buffer(name, storage, writable=True)[tracer.index * width + column] = value
    return Module([tracer.finish("start")])


def cluster(bridge, setup, momenta):
    """Every buffer that the steps fill, by name. `momenta` are in the partonic centre-of-mass frame."""
    pipeline, rows = Pipeline(), len(momenta)
    inputs = {"momenta": momenta, "fractions": np.full((rows, 2), 0.1)}
    for name, array in inputs.items():
        pipeline.declare(name, (array.dtype, array.shape[1:]), Role.INPUT)
    for name, (value, width) in _STARTS.items():
        dtype = np.int32 if isinstance(value, int) else np.float64
        pipeline.declare(name, (dtype, (width,) * (width > 1)), Role.RESULT)
    pipeline.add("phase_space", load_module(bridge.backend, _trace_start).kernel("start"))
    pipeline.share({"event_numbers": None})
    clustering = Clustering(bridge, setup)
    clustering.add_to(pipeline)
    for name in {
        *clustering.outputs,
        "emissions",
        "density_matrices",
        "clustering_integers",
    } & pipeline.buffers.keys():
        pipeline.buffers[name] = pipeline.buffers[name]._replace(role=Role.RESULT)
    pipeline = bridge.evaluator.build(Recipe(Action.SEQUENCE, frozenset({"weight"})), pipeline)
    batch = Batch(pipeline, rows, {name: np.ascontiguousarray(a) for name, a in inputs.items()}, False, 1)
    bridge.evaluator.executor.run([batch])
    return batch.results


def protons(merging=None, **changes):
    beams = {"has_densities": (True, True), "pdfs": (TOY, TOY), "beam_ids": (2212, 2212)}
    setup = ClusteringSetup(Merging.parse(merging), ENERGY, True, coupling=TOY.coupling, **beams)
    return setup._replace(**changes)


def completed(bridge, final_momenta):
    space = np.vstack([final_momenta, -np.sum(final_momenta, axis=0)])
    energies = np.sqrt((space**2).sum(1) + np.square(bridge.subprocesses[0].masses[2:]))
    beams = energies.sum() / 2 * np.array([[1, 0, 0, 1], [1, 0, 0, -1]])
    return np.vstack([beams, np.column_stack([energies, space])])


def pt(momenta):
    return np.hypot(momenta[..., 1], momenta[..., 2])


@pytest.mark.parametrize("process", REFERENCE)
def test_some_channel_gives_madevents_scales(bridge_of, process):
    bridge, setup = bridge_of(process), protons(REFERENCE[process]["merging"])
    for event in REFERENCE[process]["events"]:
        results = cluster(bridge, setup, np.tile(completed(bridge, event["final_momenta"]), (512, 1, 1)))
        agrees = results["weight"] > 0
        if scales := event.get("emission_scales"):
            results["emission_scales"] = results["emissions"][:, 3 : 3 + len(scales)]
        if scales is not None:
            agrees &= results["strong_power"] == -len(scales)
        for name in event.keys() & results.keys():
            # MadEvent writes seven digits, and leaves its tie-breaking factor of 1 + 1e-6 in some scales.
            agrees &= np.isclose(results[name], event[name], rtol=1e-5).reshape(512, -1).all(1)
        assert agrees.any(), event


def test_channels_are_drawn_by_their_squared_diagrams(bridge_of):
    """The quark is a jet unless the channel has it as an s-channel before it emits the leptons."""
    bridge = bridge_of(Z_JET)
    event = completed(bridge, [[-20.0, 30.0, 45.0], [-15.0, -35.0, -5.0]])
    squares = bridge.sequence(event[None], outputs=["amp2"]).outputs["amp2"][0]
    sides = [[line["legs"] for line in channel["propagators"]] for channel in bridge.channels()[0]]
    expected = squares[[[0, 1] in own or [2, 3, 4] in own for own in sides]].sum() / squares.sum()
    scales = cluster(bridge, protons({"ickkw": 1}), np.tile(event, (20_000, 1, 1)))["clustering_scales"][:, 2]
    assert set(scales.round(6)) == {ENERGY, pt(event[4]).round(6)}
    assert 0.05 < expected < 0.95
    assert (scales == ENERGY).mean() == pytest.approx(expected, abs=0.015)


def test_the_s_channel_of_a_massive_vector_and_a_jet_is_as_frequent_as_in_madevent(bridge_of):
    """Its longitudinal vectors do not count, so it vanishes where the quark is thrown straight back."""
    bridge = bridge_of("u g > z u")
    events = np.repeat(scattering(bridge.subprocesses[0].masses, 200.0, [0.1, 3.04]), 2000, axis=0)
    backward, forward = np.isclose(cluster(bridge, protons(), events)["mu_r"], 200.0).reshape(2, -1).mean(1)
    squares = bridge.sequence(events[-1:], outputs=["amp2"]).outputs["amp2"][0]
    assert backward < 0.002
    assert forward == pytest.approx(squares.min() / squares.sum(), abs=0.04)


@pytest.mark.parametrize("most_listed", [0, 100])
def test_a_dollar_vetoes_the_share_of_the_resonant_diagrams(bridge_of, monkeypatch, most_listed):
    monkeypatch.setattr(steps, "MOST_LISTED_DIAGRAMS", most_listed)
    bridge = bridge_of(f"{Z_JET} $ z")
    events = random_events(bridge, 4000, 200.0)
    leptons = events[:, 2] + events[:, 3]
    is_near = abs(np.sqrt(dot(leptons, leptons)) - 91.188) < 10 * 2.441404
    squares = bridge.sequence(events, outputs=["amp2"]).outputs["amp2"]
    has_z = [any(line["pdg_id"] == 23 for line in own["propagators"]) for own in bridge.channels()[0]]
    kept = 1 - squares[is_near][:, has_z].sum(1) / squares[is_near].sum(1)
    weights = cluster(bridge, protons(is_clustered=False, widths=10.0), events)["weight"]
    assert (weights[~is_near] == 1).all() and is_near.sum() > 30
    np.testing.assert_allclose(weights[is_near], kept, rtol=1e-9)
    second = protons({"sde_strategy": 2}, is_clustered=False, widths=10.0)
    weights = cluster(bridge, second, events)["weight"]
    photon = 1 / dot(leptons, leptons) ** 2
    resonant = 1 / ((dot(leptons, leptons) - 91.188**2) ** 2 + (91.188 * 2.441404) ** 2)
    np.testing.assert_allclose(weights, np.where(is_near, photon / (photon + resonant), 1), rtol=1e-6)


def test_a_dollar_acts_only_in_the_step_that_it_follows():
    def vetoed(process):
        (graph,) = subprocess_graphs(resolve(process))
        return {row.products for row in graph.rows if row.role == VETOED}

    assert vetoed("e+ e- > z h $ z, h > mu+ mu- ve ve~") == {0b1111100}
    assert vetoed("e+ e- > z h, h > mu+ mu- ve ve~ $ z") == {0b0011000, 0b1100000}


def test_generate_applies_a_dollar(bridge_of):
    def cross_section(process, energy):
        return bridge_of(process).generate(energy=energy, events=4096, seed=1).summary.sum_weights

    plain, vetoing = "e+ e- > ve ve~ / w+", "e+ e- > ve ve~ / w+ $ z"
    assert cross_section(vetoing, 100.0) == 0
    assert cross_section(vetoing, 130.0) == cross_section(plain, 130.0) > 0


def words(column):
    """Undoes the tiles of `Words`."""
    return column.reshape(len(column) // 32, -1, 32).transpose(0, 2, 1).reshape(column.shape)


def check_density_matrices(bridge, draws=8192):
    """Against the kernels that square each diagram: the square of each that is drawn, and how often it is."""
    event, (graph,) = random_events(bridge, 1, 3000.0), subprocess_graphs(bridge.resolved)
    squares = bridge.sequence(event, outputs=["amp2"]).outputs["amp2"][0]
    found = cluster(bridge, protons(), np.repeat(event, draws, axis=0))
    expected = Counter()
    channels = graph.diagrams(bridge.evaluator.code.numberings[0].channels)
    for diagram, square in zip(channels, squares, strict=True):
        expected[frozenset(diagram)] += square
    diagrams = words(found["clustering_integers"])[:, : len(graph.legs) - 1]
    drawn = list(map(frozenset, diagrams.tolist()))
    own = words(found["density_matrices"])[np.arange(draws), MATRIX_WORDS * diagrams[:, AMPLITUDE]]
    np.testing.assert_allclose(own, [expected[each] for each in drawn], rtol=1e-8)
    counts, means = Counter(drawn), draws * np.array(list(expected.values())) / squares.sum()
    assert (abs([counts[each] for each in expected] - means) < 5 * np.sqrt(means + 1)).all()


def test_density_matrices_give_each_diagram_its_share(bridge_of, monkeypatch):
    monkeypatch.setattr(steps, "MOST_LISTED_DIAGRAMS", 0)
    check_density_matrices(bridge_of(Z_JETS))
    check_density_matrices(bridge_of("g g > t t~ g"))


def test_both_ways_to_square_diagrams_veto_alike_in_a_sum_of_subprocesses(bridge_of, monkeypatch):
    bridge, proton = bridge_of("g p > e+ e- j $ z"), {"particle": "p", "energy": 500, "pdf": "toy"}
    options = {"beams": [proton] * 2, "cuts": {"run_card": {"ptj": 20, "mmll": 70, "mmllmax": 110}}}
    listed = bridge.generate(events=2000, seed=1, max_weight=1e-300, **options)
    monkeypatch.setattr(steps, "MOST_LISTED_DIAGRAMS", 0)
    summed = bridge.generate(
        events=2000, seed=1, max_weight=2e-300, **options
    )  # another bound, a new sampler
    np.testing.assert_allclose(summed.weight, listed.weight, rtol=1e-9)
    assert len(set(listed.subprocess)) == 8


def test_too_many_diagrams_to_square_are_refused_with_a_polarised_resonance(bridge_of, monkeypatch):
    bridge = bridge_of("u g > z{0} u, z > e+ e-")
    events = random_events(bridge, 8, 400.0)
    monkeypatch.setattr(steps, "MOST_SQUARED_DIAGRAMS", 1)
    with pytest.raises(InputError, match="Set sde_strategy = 2, or use another scale"):
        cluster(bridge, protons(), events)
    assert (cluster(bridge, protons({"sde_strategy": 2}), events)["mu_r"] > 0).all()


@pytest.mark.parametrize("process", [Z_JETS, "g g > t t~ g"])
def test_the_currents_hold_each_channel_once(bridge_of, process):
    bridge = bridge_of(process)
    (graph,), count = subprocess_graphs(bridge.resolved), len(bridge.channels()[0])
    assert graph.diagram_count == count
    assert len(set(graph.diagrams(bridge.evaluator.code.numberings[0].channels))) == count


@pytest.mark.parametrize("pdfwgt", [True, False])
def test_the_mlm_weight_of_one_emission(bridge_of, backend, pdfwgt):
    """The gluon beam emits the quark, and an antiquark goes on to make the leptons."""
    bridge = bridge_of(Z_JET)
    event = completed(bridge, [[-20.0, 30.0, -45.0], [-15.0, -35.0, -5.0]])
    setup = protons({"ickkw": 1, "alpsfact": 1.5, "pdfwgt": pdfwgt})
    results = cluster(bridge, setup, np.tile(event, (64, 1, 1)))
    row = np.flatnonzero(results["strong_power"])[0]
    leptons, emission = event[2] + event[3], pt(event[4])
    mass, x = np.sqrt(dot(leptons, leptons)), 0.1 * dot(leptons, leptons) / (2 * event[0, 0]) ** 2
    central = np.hypot(mass, emission)
    expected = np.divide(*alpha_s(TOY.coupling, [1.5 * emission, central], backend))
    expected *= np.divide(*xf(TOY, -2, x, [central, emission], backend)) if pdfwgt else 1
    assert results["weight"][row] == pytest.approx(expected, rel=1e-10)
    assert results["mu_f"][row] == pytest.approx([emission if pdfwgt else central, central])
    assert results["clustering_steps"][row, 0] == pytest.approx([emission, 1, 5, 2, -1])


def test_xqcut_spares_only_what_is_no_jet(bridge_of):
    bridge = bridge_of(Z_JETS)
    events = random_events(bridge, 2000, 300.0)
    free, cut = (cluster(bridge, protons({"ickkw": 1, "xqcut": least}), events) for least in (0, 30))
    assert 0.1 < (cut["weight"] > 0).mean() < 0.9
    assert (cut["clustering_scales"][cut["weight"] > 0] >= 30).all()
    is_hard = (free["clustering_steps"][:, :-1, 0] >= 30).all(1)
    np.testing.assert_array_equal(cut["weight"][is_hard], free["weight"][is_hard])


def test_scales_follow_the_factor_and_not_the_azimuth(bridge_of):
    bridge = bridge_of("g g > t t~ g")
    events = random_events(bridge, 500)
    plain = cluster(bridge, protons(), events)
    turned = cluster(bridge, protons(scale_factor=2.0), events[..., [0, 2, 1, 3]] * [1, -1, 1, 1])
    for name in ("mu_r", "mu_f", "scale"):
        np.testing.assert_allclose(turned[name], 2 * plain[name], rtol=1e-9)


@pytest.mark.parametrize("has_beam_axis", [True, False])
def test_ktdurham(bridge_of, has_beam_axis):
    bridge, merging = bridge_of(Z_JETS), {"ktdurham": 40, "dparameter": 1.5}
    events = random_events(bridge, 2000, 400.0)
    setup = protons(merging, is_clustered=False, has_densities=(has_beam_axis,) * 2)
    jets, passes = events[:, 4:], cluster(bridge, setup, events)["weight"] > 0
    mass_squared = 2 * dot(jets[:, 0], jets[:, 1])
    if has_beam_axis:
        rapidity = np.diff(np.arctanh(jets[..., 3] / jets[..., 0]))[:, 0]
        azimuth = np.angle(np.divide(*(jets[..., 1] + 1j * jets[..., 2]).T))
        kt = pt(jets).min(1) * np.minimum(1, np.hypot(rapidity, azimuth) / 1.5)
    else:
        kt = np.sqrt(mass_squared * jets[..., 0].min(1) / jets[..., 0].max(1))
    np.testing.assert_array_equal(passes, kt >= 40)
    limits = durham_limits(setup.merging, [-11, 11, 2, 21], 0, has_beam_axis)
    assert limits.legs == 0b1100 and 0.05 < passes.mean() < 0.95
    assert pt(jets[passes]).min() >= limits.pt_min and mass_squared[passes].min() >= limits.mass_min**2


def test_ktdurham_spares_decay_products_and_lone_top_quarks():
    merging = Merging.parse({"ktdurham": 30})
    assert durham_limits(merging, [6, -6], 0, True).legs == 0
    assert durham_limits(merging, [6, -6, 21], 0, True).legs == 0b111
    assert durham_limits(merging, [2, -1, 21], 0b011, True).legs == 0b100


@pytest.mark.parametrize(
    ("merging", "message"),
    [
        ("mlm", "must be a mapping"),
        ({"qcut": 20}, "unknown key 'qcut'"),
        ({"ickkw": 3}, "ickkw is 3"),
        ({"xqcut": float("nan")}, "finite number"),
        ({"alpsfact": 0}, "above 0"),
        ({"pdfwgt": "T"}, "true or false"),
        ({"pdgs_for_merging_cut": "21"}, "list of PDG codes"),
        ({"ptlund": 10}, "ptlund is not supported"),
    ],
)
def test_refusals_name_their_cause(merging, message):
    with pytest.raises(InputError, match=message):
        Merging.parse(merging)
