"""Processes that cannot be compiled are refused with their cause."""

import pytest

from sigmakin.errors import ComplexityError, InputError, ParameterError, ProcessError


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("e+ e- > mu+ mu- 7a", "11 particles; the limit is 10"),
        ("g g > 7g", "9 coloured particles; the limit is 8"),
        ("e+ e- > 4z, z > e+ e- a a", "18 particles after its decays; the limit is 14"),
        ("u u~ > 8z", "26244 helicity combinations; the limit is 20000"),
        ("p p > 3z, z > j j j j", "limit is 4000 subprocesses"),
    ],
)
def test_a_process_past_a_limit(shared_bridge, process, message):
    with pytest.raises(ComplexityError, match=message):
        shared_bridge(process)


@pytest.mark.parametrize(
    ("process", "model", "message"),
    [
        ("e+ e- > mu+ e-", "sm", "no tree-level diagram"),
        ("g g > h", "sm", "no tree-level diagram"),
        ("u u~ > t t~ QED^2==1", "sm", "no tree-level diagram"),
        ("e+{R} e-{R} > mu+ mu-", "sm", "vanishes"),
        ("e+ e- > w+{R} w-, w+ > e+ ve", "sm", "polarisation of a particle that decays"),
        ("e+ e- > w+{0R} w-, w+ > e+ ve", "sm", "polarisation of a particle that decays"),
        ("e+ e- > a{T} z, a > e+ e-", "sm", "polarisation of a particle that decays"),
        ("g g > t t~, t{R} > b w+", "sm", "belongs where it is produced"),
        ("u u~ > z{0} 2z{T}, z > l+ l-", "sm", "three or more z of different polarisations"),
        ("e+ e- > z h, z > e+ e-, z > e+ e- a", "sm", "different numbers of particles"),
    ],
)
def test_a_process_without_a_value(shared_bridge, process, model, message):
    with pytest.raises(ProcessError, match=message):
        shared_bridge(process, model=model)


def test_a_massive_vector_cannot_lose_its_mass(shared_bridge):
    with pytest.raises(ParameterError, match="Mx is 0"):
        shared_bridge("e+ e- > x+ x-", model="probe", parameters={"Mx": 0})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"process": 5}, "process must be text"),
        ({"precision": "half"}, "choose double or single"),
        ({"param_card": 5}, "param_card must be the card's text"),
        ({"model": 5}, "model must be"),
        ({"parameters": [1]}, "parameters must be a mapping"),
        ({"labels": ["q"]}, "labels must be a mapping"),
        ({"zero_tchannel_width": "false"}, "zero_tchannel_width must be true or false"),
    ],
)
def test_an_option_of_the_wrong_kind(shared_bridge, options, message):
    with pytest.raises(InputError, match=message):
        shared_bridge(**{"process": "g g > t t~"} | options)
