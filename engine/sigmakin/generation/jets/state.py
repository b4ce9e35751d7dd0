"""What adaptation learns of jets, and its JSON form. Every valid state gives the same cross section."""

import base64
import functools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.backends.interface import Target
from sigmakin.backends.library import compile_module, load_module
from sigmakin.errors import InputError
from sigmakin.generation.integral import Integral
from sigmakin.generation.jet_layout import JetLayout
from sigmakin.generation.jets.kernel import network_shapes, trace_jets
from sigmakin.generation.jets.networks import padded
from sigmakin.generation.jets.tables import jet_tables
from sigmakin.generation.phase_space import Site
from sigmakin.generation.stored import adapted_integral, heading, read_weights, whole_weights
from sigmakin.runtime.pipeline import Role

_STORED = np.dtype("<f2")
_OPERATIONS_PER_NETWORK = 600  # beside its layers


def hidden_units(layout: JetLayout) -> int:
    """Stored samplers depend on this, as they do on the networks' inputs."""
    return 16 + 8 * min(layout.outgoing, 6)


@dataclass(frozen=True)
class JetState:
    """A `PhaseSpace`."""

    integral: Integral
    layout: JetLayout
    subprocesses: np.ndarray  # relative weights
    networks: np.ndarray  # see `NetworkShape`

    @classmethod
    def initial(cls, integral: Integral, layout: JetLayout) -> "JetState":
        """The hidden units have no say yet, so each network gives its prior."""
        parts = []
        for shape in network_shapes(layout)[0]:
            parts += [
                np.array(shape.prior),
                np.zeros(padded(len(shape.prior)) - len(shape.prior) + hidden_units(layout) * shape.row),
            ]
        return cls(
            integral, layout, np.ones(len(integral.subprocesses)), np.concatenate(parts, dtype=np.float32)
        )

    @property
    def operations(self) -> int:
        return len(self.networks) + _OPERATIONS_PER_NETWORK * len(network_shapes(self.layout)[0])

    def tables(self) -> dict[str, np.ndarray]:
        shares = self.subprocesses / self.subprocesses.sum()
        return jet_tables(self.integral) | {"subprocess_shares": shares, "networks": self.networks}

    def add_steps(self, site: Site) -> None:
        if site.with_path:
            site.pipeline.declare("path", (np.float32, (network_shapes(self.layout)[1],)), Role.RESULT)
        library = load_module(
            site.backend, trace_jets, self.layout, hidden_units(self.layout), site.with_path
        )
        site.pipeline.add("phase_space", library.kernel("jets", self.operations), own=site.bindings)
        site.add_cuts()

    def compile_for_training(self, target: Target) -> None:
        """Both kernels at once, since each may take many seconds. `add_steps` finds them in the cache."""
        compile_one = functools.partial(
            compile_module, target, trace_jets, self.layout, hidden_units(self.layout)
        )
        with ThreadPoolExecutor(2, "sigmakin-compile") as threads:
            list(threads.map(compile_one, (False, True)))

    def to_json(self) -> dict[str, Any]:
        networks = base64.b64encode(self.networks.astype(_STORED).tobytes()).decode()
        return heading(self.integral) | {
            "subprocesses": whole_weights(self.subprocesses),
            "networks": networks,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], integral: Integral, layout: JetLayout) -> "JetState":
        adapted_integral(data, integral)
        size = sum(shape.size(hidden_units(layout)) for shape in network_shapes(layout)[0])
        fault = InputError("the sampler's networks are damaged; pass on what `adapt` returned, unchanged")
        try:
            networks = np.frombuffer(base64.b64decode(data.get("networks", ""), validate=True), _STORED)
        except (TypeError, ValueError) as error:
            raise fault from error
        if len(networks) != size or not np.isfinite(networks).all():
            raise fault
        subprocesses = read_weights(data, "subprocesses", (len(integral.subprocesses),))
        return cls(integral, layout, subprocesses, networks.astype(np.float32))
