import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import sigmakin
from service.wire import fixed_lists
from sigmakin import Sample
from sigmakin.api.results import Request
from sigmakin.errors import BatchError, InputError, ParameterError, ProcessError
from sigmakin_service import Client
from sigmakin_service.client.connection import Address
from sigmakin_service.errors import UnavailableError
from sigmakin_service.local import LocalService


def in_batches(top_events, size):
    momenta, weight, _ = top_events
    for start in range(0, len(weight), size):
        yield {"momenta": momenta[start : start + size], "weight": weight[start : start + size]}


def assert_same_events(sample, expected):
    for name in Sample.FIELDS:
        assert_array_equal(getattr(sample, name), getattr(expected, name), name)


@pytest.fixture(scope="module")
def options(top_events):
    return {"max_weight": np.quantile(top_events[1] * top_events[2], 0.99), "seed": 7}


@pytest.fixture(scope="module")
def whole(remote_tops, top_events, options):
    return remote_tops.unweight(top_events[0], weight=top_events[1], **options)


def test_batches_merge_into_the_sample_of_one_call(remote_tops, top_events, options, whole):
    merged = remote_tops.unweight_all(in_batches(top_events, 701), **options)
    assert_same_events(merged, whole)
    assert vars(merged.summary) == pytest.approx(vars(whole.summary), rel=1e-12)
    w = top_events[1] * top_events[2]
    assert merged.cross_section == pytest.approx(w.mean(), rel=1e-12)
    assert merged.cross_section_error == pytest.approx(w.std(ddof=1) / np.sqrt(len(w)), rel=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_large_reply_has_the_momenta_that_were_sent(remote_tops, top_events, dtype):
    momenta = np.tile(top_events[0], (2, 1, 1)).astype(dtype)
    sample = remote_tops.unweight(momenta.reshape(-1, 16), max_weight=np.median(top_events[2]), seed=1)
    assert 10_000 < len(sample.index) < len(momenta)
    assert_array_equal(sample.momenta, momenta[sample.index].astype(float), strict=True)


def test_a_kill_and_a_restart_change_no_event(top_events, options, whole):
    services = [LocalService()]

    def disturbed():
        for number, batch in enumerate(in_batches(top_events, 500)):
            if number == 9:
                services[0].process.kill()
                services[0].process.wait()
            if number == 10:  # by now a batch is being retried
                services.append(LocalService("--port", services[0].url.rpartition(":")[2]))
            yield batch

    try:
        bridge = Client(services[0].url, retry_for=120).bridge("g g > t t~")
        assert_same_events(bridge.unweight_all(disturbed(), **options, in_flight=12), whole)
        assert len(services) == 2
    finally:
        for service in services:
            service.stop()


def test_threads_get_their_own_answers_although_launches_merge(remote_tops, top_events, options, whole):
    def work(start):
        rows = slice(start, start + 100)
        sample = remote_tops.unweight(
            top_events[0][rows], weight=top_events[1][rows], first_event=start, **options
        )
        return np.column_stack(
            [sample.index + start, sample.weight, sample.helicity_index, sample.color_index]
        )

    with ThreadPoolExecutor(16) as threads:
        rows = np.vstack(list(threads.map(work, range(0, 12_000, 100))))
    assert_array_equal(rows.T, [whole.index, whole.weight, whole.helicity_index, whole.color_index])


@pytest.mark.parametrize("events", [0, 1000])
def test_generation_gives_the_events_of_the_library(remote_tops, events):
    local = sigmakin.Bridge("g g > t t~", backend=remote_tops.describe()["backend"])
    order = {"energy": 1500.0, "cuts": {"pt_min": {"t": 100}}}
    sampler = remote_tops.adapt(events=10_000, **order)
    assert sampler == local.adapt(events=10_000, **order)
    order |= {"events": events, "sampler": sampler, "seed": 5, "first_event": 77}
    assert_same_events(remote_tops.generate(**order), local.generate(**order))


def test_a_refilled_array_is_refused_rather_than_sent_half_overwritten(remote_tops, top_events):
    reused = top_events[0][:10].copy()
    with pytest.raises(BatchError, match="in_flight=1"):
        remote_tops.unweight_all([reused, reused], max_weight=1.0)
    assert remote_tops.unweight_all([reused, reused], max_weight=1.0, in_flight=1).summary.events == 20


def test_arrays_as_callers_have_them(remote_tops, top_events):
    momenta, _, me = top_events
    for given in (momenta[:9:3], momenta[:9:3].tolist(), np.asfortranarray(momenta[:9:3]).astype(">f8")):
        assert_array_equal(remote_tops.sequence(given, weight=[1, 1, 1], gs=None).me, me[:9:3])


def test_errors_are_those_of_the_library(client, remote_tops, top_events):
    momenta = top_events[0][:4]
    with pytest.raises(ProcessError, match="tbar"):
        client.bridge("g g > t tbar")
    with pytest.raises(ParameterError, match="MTOP"):
        client.bridge("g g > t t~", parameters={"MTOP": np.float32(1)})
    with pytest.raises(BatchError, match=r"weight has shape \(3,\)"):
        remote_tops.sequence(momenta, weight=np.ones(3))
    good, bad = remote_tops.run(
        [Request("sequence", momenta), Request("sequence", momenta.transpose(0, 2, 1))]
    )
    assert_array_equal(good.me, top_events[2][:4])
    assert isinstance(bad, BatchError)


def test_auto_widths_and_numpy_numbers_give_the_bridge_of_the_library(client, top_events):
    parameters = {"WT": "Auto", "MT": np.float32(173), "aS": np.float64(0.11)}
    remote = client.bridge("g g > t t~", parameters=parameters)
    local = sigmakin.Bridge("g g > t t~", parameters=parameters, backend=remote.describe()["backend"])
    assert remote.id == local.id == client.bridge("g g > t t~", parameters=parameters).id
    assert_array_equal(remote.sequence(top_events[0][:5]).me, local.sequence(top_events[0][:5]).me)
    with pytest.raises(ParameterError, match="WT must be"):
        client.bridge("g g > t t~", parameters={"WT": "wide"})


def test_momenta_as_pyarrow_and_pandas_read_them_from_parquet(remote_tops, top_events):
    column = pa.chunked_array([fixed_lists(top_events[0][:3]), fixed_lists(top_events[0][3:5])])
    for given in (column, column.to_pandas()):
        assert_array_equal(remote_tops.sequence(given).me, top_events[2][:5])


def test_a_dead_service_is_named(caplog, monkeypatch):
    monkeypatch.setattr("sigmakin_service.client.client._QUIET_SECONDS", 0)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=url):
            Client(url, retry_for=0.2).bridge("g g > t t~")
    (warning,) = caplog.messages
    assert url in warning and "retrying" in warning


def test_urls():
    assert Address.parse("node7:8000") == Address("node7", 8000)
    assert Address.parse(" https://[::1]/me/\n") == Address("::1", 443, True, "/me")
    assert Address.parse("unix:///run/s").unix_socket == "/run/s"
    for bad in ("ftp://node7", "http://node7:x", "http://", "http://me:secret@node7"):
        with pytest.raises(InputError, match="URL"):
            Address.parse(bad)


def test_a_worker_loads_no_web_framework():
    code = "import sys; from sigmakin_service import Client; print({'fastapi', 'uvicorn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
