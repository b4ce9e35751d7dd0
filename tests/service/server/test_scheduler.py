import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from sigmakin.api.results import Request
from sigmakin.errors import BatchError, DeviceError, DeviceMemoryError
from sigmakin_service.server.scheduler import BridgeQueue, Scheduler


class HeldBridge:
    """Notes its launches, and holds them until it is released. A request is known by its seed."""

    operations, backend = 1000, SimpleNamespace(operations_per_second=1e10)

    def __init__(self, faults=None):
        self.launches, self.faults = [], faults or {}
        self.entered, self.released = threading.Semaphore(0), threading.Event()

    def run(self, requests):
        seeds = [request.seed for request in requests]
        self.launches.append(seeds)
        self.entered.release()
        assert self.released.wait(60)
        for seed in seeds:
            if isinstance(self.faults.get(seed), DeviceError | DeviceMemoryError):
                raise self.faults[seed]
        return [self.faults.get(seed, seed) for seed in seeds]


async def submit(scheduler, queue, seed, rows=1000, running_on=None):
    task = asyncio.ensure_future(scheduler.run(queue, Request("unweight", np.empty(0), seed=seed), rows))
    for _ in range(2):  # one round to queue it, and one to start it
        await asyncio.sleep(0)
    if running_on:
        assert running_on.entered.acquire(timeout=60)
    return task


def behind_one_launch(bridge, rows, cancel=()):
    """The outcomes of requests 1, 2, ... that arrive while request 0 runs, and the failures reported."""
    failures = []

    async def scenario():
        scheduler, queue = Scheduler(1, 1, failures.append), BridgeQueue([bridge])
        tasks = [await submit(scheduler, queue, 0, running_on=bridge)]
        tasks += [await submit(scheduler, queue, seed, count) for seed, count in enumerate(rows, 1)]
        for seed in cancel:
            tasks[seed].cancel()
        await asyncio.sleep(0)
        bridge.released.set()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        scheduler.close()
        assert scheduler.waiting == 0
        return [outcome[0] if isinstance(outcome, tuple) else type(outcome) for outcome in outcomes[1:]]

    return asyncio.run(scenario()), failures


def test_small_requests_that_wait_leave_together_and_large_ones_alone():
    bridge = HeldBridge()
    assert behind_one_launch(bridge, [1000, 1000, 1000, 65_536, 1, 0]) == ([1, 2, 3, 4, 5, 6], [])
    assert bridge.launches == [[0], [1, 2, 3], [4], [5, 6]]


def test_work_for_a_client_that_has_gone_is_dropped():
    bridge = HeldBridge()
    assert behind_one_launch(bridge, [1, 1, 1], cancel=[2]) == ([1, asyncio.CancelledError, 3], [])
    assert bridge.launches == [[0], [1, 3]]


@pytest.mark.parametrize("fault", [BatchError("row 3"), DeviceMemoryError("no room")])
def test_a_fault_fails_only_its_own_request(fault):
    assert behind_one_launch(HeldBridge({2: fault}), [1, 1, 1]) == ([1, type(fault), 3], [])


def test_requests_of_one_round_of_the_event_loop_share_a_launch():
    bridge = HeldBridge()
    bridge.released.set()

    async def scenario():
        scheduler, queue = Scheduler(1, 2, print), BridgeQueue([bridge])
        requests = [Request("unweight", np.empty(0), seed=seed) for seed in range(5)]
        await asyncio.gather(*(scheduler.run(queue, request, 10) for request in requests))
        scheduler.close()

    asyncio.run(scenario())
    assert bridge.launches == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("rows", "alone", "on_the_loop"), [(1000, True, True), (1000, False, False), (3000, True, False)]
)
def test_only_a_brief_request_that_is_alone_runs_on_the_event_loop(rows, alone, on_the_loop):
    bridge = HeldBridge()
    bridge.run = lambda _: [threading.current_thread()]
    scheduler, request = Scheduler(1, 1, print), Request("unweight", np.empty(0))
    thread, _ = asyncio.run(scheduler.run(BridgeQueue([bridge]), request, rows, alone))
    scheduler.close()
    assert (thread is threading.current_thread()) == on_the_loop
    assert scheduler.launches == 1


def test_a_lost_device_is_reported():
    fault = DeviceError("fell off the bus")
    assert behind_one_launch(HeldBridge({1: fault}), [1, 1]) == ([DeviceError] * 2, [fault])


def test_a_heavy_bridge_fills_its_lanes_on_every_device_and_a_light_one_still_runs():
    heavy, light = [HeldBridge(), HeldBridge()], [HeldBridge(), HeldBridge()]

    async def scenario():
        scheduler, queue = Scheduler(2, 2, print), BridgeQueue(heavy)
        tasks = [await submit(scheduler, queue, seed, 65_536, heavy[seed % 2]) for seed in range(4)]
        tasks += [await submit(scheduler, queue, seed, 65_536) for seed in range(4, 50)]
        for bridge in light:
            bridge.released.set()
        assert (await (await submit(scheduler, BridgeQueue(light), 99)))[0] == 99
        assert [bridge.launches for bridge in heavy] == [[[0], [2]], [[1], [3]]]
        for bridge in heavy:
            bridge.released.set()
        assert [seed for seed, _ in await asyncio.gather(*tasks)] == list(range(50))
        scheduler.close()

    asyncio.run(scenario())
