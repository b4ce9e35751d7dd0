"""`sigmakin demo`: the main job, from momenta to unweighted events, against a service of its own."""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from sigmakin_service.client.bridge import RemoteBridge
from sigmakin_service.client.client import Client
from sigmakin_service.commands import options
from sigmakin_service.local import LocalService

BATCH_EVENTS = 32_768


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--events", type=options.positive_integer, default=1 << 20, help="events to try")
    parser.add_argument("--energy", type=options.positive_number, default=1500.0, help="in GeV")
    options.add_backend_option(parser)


def run(arguments: argparse.Namespace) -> int:
    with LocalService("--backend", arguments.backend) as service, Client(service.url) as client:
        print(f"The service is listening on {service.url}.", flush=True)
        bridge = client.bridge("g g > t t~")  # its cross section is finite without cuts
        print(
            f"Bridge {bridge.id}: {bridge.process} on the {bridge.describe()['backend']} back end.",
            flush=True,
        )

        momenta, weight = bridge.flat_momenta(BATCH_EVENTS, arguments.energy, seed=0)
        bound = bridge.unweight(momenta, weight=weight).summary.max_weight_seen
        start = time.perf_counter()
        sample = bridge.unweight_all(
            _batches(bridge, arguments.events, arguments.energy), max_weight=bound, seed=1
        )
        seconds, summary = time.perf_counter() - start, sample.summary

        print(
            f"Sent {summary.events} events at {arguments.energy:g} GeV in {seconds:.2f} s; "
            f"{summary.accepted} were accepted, {summary.overweight} of them overweight."
        )
        print(f"Cross section: {sample.cross_section:.5g} +- {sample.cross_section_error:.2g} pb\n")
        print(client.counters())
    return 0


def _batches(bridge: RemoteBridge, events: int, energy: float) -> Iterator[dict[str, np.ndarray]]:
    """Stands in for a generator's phase space."""
    for number, start in enumerate(range(0, events, BATCH_EVENTS), 1):
        momenta, weight = bridge.flat_momenta(min(BATCH_EVENTS, events - start), energy, seed=number)
        yield {"momenta": momenta, "weight": weight}
