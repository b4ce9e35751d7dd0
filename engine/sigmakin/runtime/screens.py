"""A screen on a device, and the steps that it adds to a pipeline."""

import math
from typing import NamedTuple

import numpy as np

from sigmakin.api.counters import Counters
from sigmakin.api.screen import CHANNEL, SUBPROCESS, Network, Screen
from sigmakin.backends.interface import Kernel
from sigmakin.backends.library import load_module
from sigmakin.errors import BatchError, InputError
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.kernels.lookup import encode_slots
from sigmakin.runtime.kernels.network import network_kernel, network_tables
from sigmakin.runtime.kernels.screening import FLOOR_SHARE, HIGHEST_BOUND, screening_kernels
from sigmakin.runtime.pipeline import Binding, Pipeline, Stripe, Table

# Launches are sized for one of these shares of evaluated rows. With a misplaced screen all rows may be
# evaluated, so the lowest share bounds how much longer than planned a launch can take.
LOWEST_SHARE = 1 / 64
_SHARES = (LOWEST_SHARE, 1 / 16, 1 / 4, 1.0)


class _LoadedNetwork(NamedTuple):
    kernel: Kernel
    tables: dict[str, Binding]


class LoadedScreen:
    """If the screen has channels, the code's must be loaded."""

    def __init__(self, screen: Screen, code: LoadedCode, counters: Counters, is_double: bool) -> None:
        self.screen, self._code, self._counters, self.is_double = screen, code, counters, is_double
        backend, networks = code.backend, screen.networks
        cases = _checked_cases(screen, code)
        library = load_module(backend, screening_kernels)
        self.kernels = {name: library.kernel(name) for name in library.names}
        self._networks = [self._load(network) for network in networks]
        self._cases = cases
        self._case_numbers: dict[bool, Table] = {}
        # A mean ratio above the margin would let a wrong estimate add more than max_weight to the sum.
        numbers = [
            (own.margin, np.clip(own.mean_ratio, -own.margin, own.margin), own.lowest_estimate)
            for own in networks
        ]
        limits = FLOOR_SHARE * screen.typical_weight, HIGHEST_BOUND * screen.largest_weight
        counts = [len(network.cases) for network in networks]
        self._tables: dict[str, Binding] = {
            "cases": self._upload(cases),
            "network_of_case": self._upload(np.repeat(np.arange(len(networks), dtype=np.int32), counts)),
            "screen_numbers": self._upload(np.array([*limits, *np.ravel(numbers)])),
        }
        self.margin = networks[0].margin  # the first network has most of the rows
        self._operations = max(network.multiply_adds for network in networks)

    def for_bound(self, max_weight: float) -> "Screening":
        expected = self.margin * self.screen.typical_weight / max_weight
        share = next((share for share in _SHARES if expected <= 2 * share), 1.0)
        return Screening(self, self._operations + math.ceil(share * self._code.operations))

    def add_steps(self, pipeline: Pipeline, has_channels: bool) -> None:
        """Afterwards only the rows that are to be evaluated have a `family`."""
        if self.screen.channels and not has_channels:
            raise BatchError("the screen was trained with the column channel; give it here too")
        for name in ("estimate", "evaluation_probability", "contribution"):
            pipeline.declare(name, np.float64)
        for name in ("case", "network"):
            pipeline.declare(name, np.int32)
        pipeline.declare("network_rows", (np.int32, (len(self._networks),)))
        tables = self._tables | {"case_numbers": self._numbers_of_cases(has_channels)}
        pipeline.add("screen", self.kernels["assign"], own=tables)
        tallies = pipeline.new_tallies(len(self._networks))
        lists: dict[str, Binding] = {"family": "network", "family_rows": "network_rows", "counts": tallies[0]}
        pipeline.add("screen", self._code.batch_kernels["sort_by_family"], Header.ROWS, lists)
        for number, (network, tally) in enumerate(zip(self._networks, tallies, strict=True)):
            own = tables | network.tables | {"rows": Stripe("network_rows", number)}
            pipeline.add("screen", network.kernel, tally, own)
        pipeline.add("screen", self.kernels["sift"], own=tables)

    def _numbers_of_cases(self, has_channels: bool) -> Table:
        """By subprocess and channel. A screen without channels estimates the whole `me` for each of them."""
        if has_channels not in self._case_numbers:
            width, cases = self._code.width("amp2") if has_channels else 1, self._cases
            entries = np.column_stack([cases[:, CHANNEL], np.arange(len(cases))])
            lists = [
                entries[cases[:, SUBPROCESS] == n] for n in range(len(self._code.structure.subprocesses))
            ]
            table = encode_slots(lists, width)
            if not self.screen.channels:
                table[1:] = table[1::width].repeat(width)
            self._case_numbers[has_channels] = self._upload(table)
        return self._case_numbers[has_channels]

    def _load(self, network: Network) -> _LoadedNetwork:
        structure = self._code.structure
        library = load_module(self._code.backend, network_kernel, structure.legs, network.width)
        tables = network_tables(network, structure.incoming)
        kernel = library.kernel("estimate", network.multiply_adds)
        return _LoadedNetwork(kernel, {name: self._upload(table) for name, table in tables.items()})

    def _upload(self, array: np.ndarray) -> Table:
        return Table.upload(array, self._code.backend, self._counters)


class Screening(NamedTuple):
    """A screen as it is used with some bound."""

    loaded: LoadedScreen
    operations: int  # for the average row, roughly


def _checked_cases(screen: Screen, code: LoadedCode) -> np.ndarray:
    cases = np.concatenate([network.cases for network in screen.networks], dtype=np.int32)
    if (
        screen.legs != code.structure.legs
        or cases[:, SUBPROCESS].max() >= len(code.structure.subprocesses)
        or cases[:, CHANNEL].max() >= (code.width("amp2") if screen.channels else 1)
    ):
        raise InputError(
            "the screen names a leg, subprocess or channel that the bridge lacks; "
            "pass on what `train_screen` returned, unchanged"
        )
    return cases
