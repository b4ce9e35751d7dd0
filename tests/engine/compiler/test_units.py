"""A process that is divided into units gives the same numbers, on any number of cores."""

import numpy as np
import pytest

import sigmakin
from sigmakin.compiler import outline, store
from sigmakin.compiler.driver import Compilation
from sigmakin.errors import ComplexityError
from sigmakin.process import diagrams
from sigmakin.runtime import code
from support import assert_close, forget_compiled, random_events, resolve

MIXED = "u p > z j"
LABELS = {"p": ["g", "u~"], "j": ["g", "u"]}


@pytest.fixture
def fresh(tmp_path_factory, monkeypatch):
    """Starts from empty caches at each call, with a unit for each family."""

    def start():
        monkeypatch.setenv("SIGMAKIN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setattr(outline, "_MOST_EFFORT", 0)
        monkeypatch.setattr(outline, "_SMALL_EFFORT", 0)
        forget_compiled(monkeypatch)

    return start


def count_compilations(monkeypatch):
    calls, compile = [], Compilation.compile
    monkeypatch.setattr(Compilation, "compile", lambda *given: calls.append(1) or compile(*given))
    return calls


def test_a_small_process_is_one_unit():
    assert len(store.units_of(resolve("p p > t t~ j"))) == 1


def test_units_give_the_numbers_of_one_module_on_any_number_of_cores(fresh, backend, monkeypatch):
    whole = sigmakin.Bridge(MIXED, labels=LABELS, backend=backend)
    momenta, subprocess = random_events(whole), np.arange(64) % len(whole.subprocesses)
    expected, channels = whole.sequence(momenta, subprocess=subprocess).me, whole.channels()
    binaries = []
    for cores in (1, 2):
        fresh()
        calls = count_compilations(monkeypatch)
        products = store.Products(whole.resolved, backend.target)
        products.prepare(["summed", "channels"], cores)
        assert len(calls) == (2 if cores == 1 else 0)
        binaries.append([unit.compiled.binary.code for unit in products.kernels("summed")])
    assert binaries[0] == binaries[1]
    divided = sigmakin.Bridge(whole.resolved, backend=backend)
    assert_close(divided.sequence(momenta, subprocess=subprocess).me, expected)
    assert (divided.subprocesses, divided.channels()) == (whole.subprocesses, channels)


def test_an_interrupted_compilation_goes_on_where_it_stopped(fresh, backend, monkeypatch):
    fresh()
    resolved, make_all, started = resolve(MIXED, labels=LABELS), store._make_all, []

    def interrupt_the_second(*given):
        started.append(1)
        if len(started) == 2:
            raise KeyboardInterrupt
        return make_all(*given)

    monkeypatch.setattr(store, "_make_all", interrupt_the_second)
    calls = count_compilations(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        store.Products(resolved, backend.target).prepare(["summed"], cores=1)
    assert not store.Products(resolved, backend.target).has("summed")
    store.Products(resolved, backend.target).prepare(["summed"], cores=1)
    assert store.Products(resolved, backend.target).has("summed")
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("process", "is_shared"), [("e+ e- > mu+ mu-", True), ("t > b e+ ve", True), ("e+ ve > e+ ve", False)]
)
def test_conventions_share_kernels_unless_a_t_channel_has_a_width(fresh, backend, process, is_shared):
    fresh()
    kept, dropped = (resolve(process, zero_tchannel_width=choice) for choice in (False, True))
    store.Products(kept, backend.target).kernels("summed")
    assert store.Products(dropped, backend.target).has("summed") == is_shared
    assert kept.id != dropped.id


def test_too_many_channels_are_refused_before_anything_is_compiled(fresh, backend, monkeypatch):
    fresh()
    monkeypatch.setattr(diagrams, "MAX_DIAGRAMS", 1)
    calls = count_compilations(monkeypatch)
    with pytest.raises(ComplexityError, match="channels are limited to 1"):
        sigmakin.precompile(resolve(MIXED, labels=LABELS), backend.target, ["terms", "channels"], cores=1)
    assert not calls


def test_the_members_of_a_family_list_their_own_propagators(backend):
    found = store.Products(resolve("p p > w+ j", model="sm-ckm"), backend.target).diagrams()
    particles = {frozenset(map(abs, own)) for family in found for own in family.particles.values()}
    assert {frozenset(pair) for pair in [(2, 1), (2, 3), (4, 1), (4, 3)]} == particles


def test_a_unit_that_others_would_wait_for_has_a_job_for_each_part(fresh, backend, monkeypatch):
    fresh()
    jobs, run_jobs = [], store.run_jobs
    monkeypatch.setattr(store, "run_jobs", lambda given, cores: jobs.extend(given) or run_jobs(given, 1))
    products, parts = store.Products(resolve("t > b w+"), backend.target), ["summed", "terms", "channels"]
    products.prepare(parts, cores=4)
    assert len(jobs) == 3
    assert all(map(products.has, [*parts, "structure"]))


def test_too_many_channels_in_all_are_not_listed(shared_bridge, monkeypatch):
    bridge = shared_bridge(MIXED, labels=LABELS)
    monkeypatch.setattr(code, "MAX_LISTED_CHANNELS", sum(map(len, bridge.channels())) - 1)
    with pytest.raises(ComplexityError, match="channels in all"):
        bridge.evaluator.code.check_listable()
