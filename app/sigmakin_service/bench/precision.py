"""The relative error of single precision, against double precision on the same momenta."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import sigmakin
from sigmakin_service.bench.regions import Regions

QUANTILES = {"median": 0.5, "90%": 0.9, "99%": 0.99, "99.9%": 0.999, "largest": 1.0}


def measure_errors(
    double: sigmakin.Bridge, single: sigmakin.Bridge, energy: float | None, events: int, scales: list[float]
) -> Iterator[dict[str, Any]]:
    """For each region of phase space, of the bridges' first subprocess."""
    masses, incoming = double.subprocesses[0].masses, double.structure.incoming
    regions = Regions(double.backend, masses, incoming, energy, events)
    for name, scale, momenta in regions.all(scales):
        exact, rounded = (bridge.sequence(momenta, subprocess=0).me for bridge in (double, single))
        is_normal, is_kept = (np.isfinite(me) & (me != 0) for me in (exact, rounded))
        errors = np.abs(rounded[is_normal & is_kept] / exact[is_normal & is_kept] - 1)
        yield {
            "process": double.process,
            "region": name,
            "scale": scale,
            "relative_error": {
                label: float(np.quantile(errors, share)) for label, share in QUANTILES.items() if len(errors)
            },
            "lost": int((is_normal & ~is_kept).sum()),
        }
