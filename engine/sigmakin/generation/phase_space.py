"""What a sampler needs of a way to draw momenta. There are three: flat, a cascade, and jets."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from sigmakin.backends.interface import Backend
from sigmakin.runtime.pipeline import Binding, Pipeline


class Site(NamedTuple):
    """Where the steps go."""

    pipeline: Pipeline
    backend: Backend
    bindings: Mapping[str, Binding]  # the tables, and `subprocess` as a place in the integral's list
    add_cuts: Callable[[], None]
    with_path: bool  # whether the results are to hold, for training, how each event was drawn


class PhaseSpace(Protocol):
    @property
    def operations(self) -> int:
        """For one event, roughly. It only sets the sizes of launches and chunks."""

    def tables(self) -> dict[str, np.ndarray]:
        """What its kernels read, and `subprocess_shares`, the probability of each subprocess."""

    def add_steps(self, site: Site) -> None:
        """They fill `momenta`, in the rest frame of the collision, and `weight`, and apply the cuts.

        If the energy varies, they also fill `fractions` and `rapidity`, and the weight holds dx / x.
        """
