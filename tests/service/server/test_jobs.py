"""Long jobs share the device, show in the metrics, stop with their clients and change no result."""

import asyncio
import itertools
import json
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sigmakin
from service.wire import batch, connect, eventually, head, metric
from sigmakin import Sample
from sigmakin.api.steps import Progress
from sigmakin.errors import BatchError
from sigmakin_service import Client, Settings
from sigmakin_service.errors import OverloadedError, TooLargeError
from sigmakin_service.server import jobs, long_batches
from sigmakin_service.server.bodies import Admission, Ticket
from sigmakin_service.server.scheduler import BridgeQueue, Scheduler


def post(connection, path, order):
    body = json.dumps(order).encode()
    connection.sendall(head(path, len(body), "Content-Type: application/json\r\n") + body)


@pytest.fixture(scope="module")
def sliced(stock_server):
    """A service for which a batch of over 1,024 rows is a long one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_batches, "STEP_SECONDS", 0)
        patch.setattr(jobs, "SLICE_SECONDS", 0)
        with stock_server() as url:
            yield url


@pytest.fixture(scope="module")
def sliced_tops(sliced):
    return Client(sliced).bridge("g g > t t~")


@pytest.mark.parametrize("server", ["own", "stock"])
def test_rows_pass_between_long_jobs_which_stop_with_their_clients(
    server, service, sliced, remote_tops, top_events
):
    url = service.url if server == "own" else sliced
    bridge = Client(url).bridge("g g > t t~")
    gone = metric(url, "sigmakin_requests_total", status="499")
    with ExitStack() as stack:
        adapt, generate = {"events": 1 << 24}, {"events": 1 << 30, "max_weight": 1e9}
        for verb, order in [("adapt", adapt)] * 10 + [("generate", generate)] * 2:
            post(
                stack.enter_context(connect(url)), f"/v1/bridges/{bridge.id}/{verb}", order | {"energy": 1500}
            )
        eventually(lambda: metric(url, "sigmakin_long_jobs") == 12)
        eventually(lambda: metric(url, "sigmakin_queue_waiting") >= 10)
        assert_array_equal(bridge.sequence(top_events[0][:1]).me, top_events[2][:1])
        assert metric(url, "sigmakin_long_jobs") == metric(url, "sigmakin_queue_requests") == 12
    eventually(lambda: metric(url, "sigmakin_queue_requests") == 0)
    assert metric(url, "sigmakin_requests_total", status="499") == gone + 12
    assert metric(url, "sigmakin_long_jobs") == metric(url, "sigmakin_queue_waiting") == 0


def test_training_a_screen_stops_with_its_client(service, remote_tops, top_events):
    body = batch(momenta=np.tile(top_events[0], (16, 1, 1)))
    gone = metric(service.url, "sigmakin_requests_total", route="train_screen", status="499")
    with connect(service.url) as connection:
        connection.sendall(head(f"/v1/bridges/{remote_tops.id}/train_screen", len(body)) + body)
        eventually(lambda: metric(service.url, "sigmakin_long_jobs") == 1)
    eventually(lambda: metric(service.url, "sigmakin_queue_requests") == 0)
    assert metric(service.url, "sigmakin_requests_total", route="train_screen", status="499") == gone + 1
    assert metric(service.url, "sigmakin_long_jobs") == 0


def test_a_long_screened_batch_gives_the_rows_of_one_call(sliced_tops, remote_tops, top_events):
    momenta, _, me = top_events
    options = {"max_weight": 4 * me.mean(), "seed": 2, "screen": remote_tops.train_screen(momenta[:500])}
    whole, in_steps = (bridge.unweight(momenta, **options) for bridge in (remote_tops, sliced_tops))
    np.testing.assert_equal(in_steps.columns(), whole.columns())
    assert vars(in_steps.summary) == pytest.approx(vars(whole.summary), rel=1e-12)


def test_adapt_is_held_to_the_limit_on_events(sliced_tops):
    with pytest.raises(TooLargeError, match="train on fewer"):
        sliced_tops.adapt(energy=1500, events=(1 << 30) + 1)


def test_a_long_sequence_gives_the_rows_of_one_call(sliced, sliced_tops, remote_tops, top_events):
    momenta = top_events[0][:3000]
    columns = dict(zip(("rndhel", "rndcol"), np.random.default_rng(1).random((2, 3000)), strict=True))
    launches = metric(sliced, "sigmakin_launches_total")
    found, expected = (bridge.sequence(momenta, **columns) for bridge in (sliced_tops, remote_tops))
    assert metric(sliced, "sigmakin_launches_total") >= launches + 3
    for name in ("me", "helicity_index", "color_index"):
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize("rows", [1025, 12_000])
@pytest.mark.parametrize("max_weight", [None, 20.0])
@pytest.mark.parametrize("factor", [None, 0, (1, -1, 0)])
def test_a_long_unweighting_gives_the_sample_of_one_call(
    sliced_tops, remote_tops, top_events, rows, max_weight, factor
):
    momenta, weight, _ = top_events
    weight = None if factor is None else weight[:rows] * np.resize(factor, rows)
    options = {"weight": weight, "max_weight": max_weight, "seed": 3, "first_event": 5}
    found, expected = (bridge.unweight(momenta[:rows], **options) for bridge in (sliced_tops, remote_tops))
    for name in Sample.FIELDS:
        assert_array_equal(getattr(found, name), getattr(expected, name), name, strict=True)
    assert vars(found.summary) == pytest.approx(vars(expected.summary), rel=1e-10)


def test_a_bad_row_of_a_long_batch_is_named_as_the_client_counts(sliced_tops, top_events):
    momenta = top_events[0][:3000].copy()
    momenta[2500, 2, 0] *= 2
    with pytest.raises(BatchError, match="row 2500"):
        sliced_tops.sequence(momenta)


def test_a_long_batch_stops_with_its_client(sliced, sliced_tops, top_events, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    calls, run = [], sigmakin.Bridge.run

    def held(bridge, requests):
        calls.append(len(requests[0].momenta))
        entered.set()
        released.wait(60)
        return run(bridge, requests)

    monkeypatch.setattr(sigmakin.Bridge, "run", held)
    body = batch(top_events[0])
    with connect(sliced) as connection:
        connection.sendall(head(f"/v1/bridges/{sliced_tops.id}/sequence", len(body)) + body)
        assert entered.wait(60)
    eventually(lambda: metric(sliced, "sigmakin_long_jobs") == 0)
    released.set()
    sliced_tops.sequence(top_events[0][:1])
    assert calls == [1024, 1]


def run_jobs(*starts, queue_bytes=1000):
    """The outcomes of jobs that run side by side on two make-believe devices."""
    devices = [SimpleNamespace(operations_per_second=1e9, call=lambda work, *a: work(*a)) for _ in range(2)]
    queue = BridgeQueue([SimpleNamespace(backend=device, operations=1) for device in devices])

    async def scenario():
        scheduler = Scheduler(2, 1, print)
        runner = jobs.LongJobs(Settings(lanes=1, max_body_bytes=500), scheduler, 2, lambda: None)
        with Ticket(Admission(1, queue_bytes)) as ticket:
            running = (runner.run(queue, start, ticket) for start in starts)
            outcomes = await asyncio.gather(*running, return_exceptions=True)
        scheduler.close()
        return outcomes

    return asyncio.run(scenario()), queue


def test_jobs_spread_over_the_devices():
    def job(bridge):
        yield from [Progress()] * 3
        return bridge

    outcomes, queue = run_jobs(job, job, job)
    assert [id(bridge) for bridge, _ in outcomes] == [id(queue.replicas[n]) for n in (0, 1, 0)]


@pytest.mark.parametrize(
    ("field", "error"), [("held_bytes", OverloadedError), ("result_bytes", TooLargeError)]
)
def test_a_job_that_outgrows_a_limit_is_closed(field, error):
    closed = []

    def endless(_):
        try:
            yield from (Progress(**{field: size}) for size in itertools.count())
        finally:
            closed.append(True)

    (outcome,), _ = run_jobs(endless)
    assert isinstance(outcome, error)
    assert closed
