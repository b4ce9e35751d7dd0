"""The folder `samplers` holds what `adapt` returned in each format version, with its arguments.

A sampler holds a digest of the bridge's id, so these tests also fail if the id of a released bridge changes.
"""

import json
from pathlib import Path

import pytest

import sigmakin
from estimates import assert_agrees, estimate
from sigmakin.errors import InputError
from sigmakin.generation.generate import adapt, generate


def stored(name, backend):
    case = json.loads((Path(__file__).parent / "samplers" / f"{name}.json").read_text())
    return (
        sigmakin.Bridge(case["process"], backend=backend, **case["options"]),
        case["settings"],
        case["sampler"],
    )


@pytest.mark.parametrize("name", ["cuts", "subprocesses", "decay", "chain", "closed_decay"])
def test_a_sampler_of_version_1_gives_the_result_that_it_gave(backend, name):
    bridge, settings, sampler = stored(name, backend)
    assert "version" not in sampler
    settings["cuts"] = settings.get("cuts", {}) | {"mass_window": "off"}
    found = estimate(bridge, 50_000, sampler=sampler, **settings)
    assert_agrees(found, sampler["cross_section"], sampler["error"])
    summary = generate(bridge, events=20_000, sampler=sampler, seed=1, **settings).summary
    assert summary.accepted / 20_000 == pytest.approx(sampler["efficiency"], rel=0.1)


@pytest.mark.parametrize("name", ["chain", "closed_decay"])
def test_a_sampler_of_version_1_keeps_to_the_default_window(backend, name):
    bridge, settings, sampler = stored(name, backend)
    expected = estimate(bridge, 100_000, seed=2, **settings)
    assert_agrees(estimate(bridge, 100_000, sampler=sampler, **settings), *expected)


def test_the_networks_of_version_3_keep_their_meaning(backend):
    bridge, settings, sampler = stored("jets", backend)
    summary = generate(bridge, events=10_000, seed=1, sampler=sampler, **settings).summary
    assert summary.accepted / 10_000 == pytest.approx(sampler["efficiency"], abs=0.02)
    assert summary.sum_weights / 10_000 == pytest.approx(sampler["cross_section"], rel=0.02)


def test_a_new_sampler_has_a_version_and_knows_its_window(backend):
    bridge, settings, _ = stored("chain", backend)
    sampler = adapt(bridge, events=10_000, **settings)
    assert sampler["version"] == 2
    with pytest.raises(InputError, match="not adapted to this"):
        generate(bridge, events=1, sampler=sampler, cuts={"mass_window": 5}, **settings)
    with pytest.raises(InputError, match="format version 4"):
        generate(bridge, events=1, sampler=sampler | {"version": 4}, **settings)
