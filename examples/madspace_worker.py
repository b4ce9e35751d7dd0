"""Unweighted p p > t t~ j events at the LHC: madspace for phase space and PDFs, sigmakin for the rest.

    pip install madspace
    python madspace_worker.py PDFSET/PDFSET_0000.dat -o ttj.lhe.gz [--url http://127.0.0.1:8000]

The PDF is a member of an LHAPDF set, with the set's .info file beside it. LHAPDF itself is not needed.
"""

import argparse
from pathlib import Path

import madspace
import numpy as np

import sigmakin
from sigmakin_service import Client
from sigmakin_service.lhe import LheWriter, Run

PROCESS = "p p > t t~ j"
ENERGY = 13000.0  # GeV
JET_PT, JET_ETA = 20.0, 5.0
PROTON, GLUON = 2212, 21
PB_GEV2 = 3.893793721e8  # (ħc)²
BATCH, WARM_UP_BATCHES, BINS = 16384, 8, 32


class Collisions:
    """Phase-space points from an adaptive grid, each with a subprocess drawn by its parton luminosity."""

    def __init__(self, pdf: Path, subprocesses: list, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        pdg_ids = [GLUON, GLUON, 6, -6, GLUON]
        jet, observable = [[GLUON]], madspace.Observable
        cuts = [
            madspace.CutItem(observable(pdg_ids, observable.obs_pt, jet), min=JET_PT),
            madspace.CutItem(observable(pdg_ids, observable.obs_eta_abs, jet), max=JET_ETA),
        ]
        self.phase_space = madspace.PhaseSpaceMapping(
            list(subprocesses[0].masses),
            ENERGY,
            mode=madspace.PhaseSpaceMapping.propagator,
            cuts=madspace.Cuts(cuts),
        )
        self.edges = np.tile(np.linspace(0, 1, BINS + 1), (self.phase_space.random_dim(), 1))
        self.scale = madspace.EnergyScale(len(pdg_ids), madspace.EnergyScale.half_transverse_mass)
        densities = madspace.PdfGrid(str(pdf))
        couplings = madspace.AlphaSGrid(str(pdf.with_name(pdf.name.rpartition("_")[0] + ".info")))
        for grid in (densities, couplings):
            grid.initialize_globals(madspace.default_context())
        partons, beams = np.unique([each.pdg_ids[:2] for each in subprocesses], return_inverse=True)
        self.first, self.second = beams.reshape(-1, 2).T
        self.pdf = madspace.PartonDensity(densities, partons.tolist())
        self.alpha_s = madspace.RunningCoupling(couplings)

    def draw(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """The momenta, scales and columns of the points that pass the cuts, out of BATCH."""
        axes = np.arange(len(self.edges))
        bins = self.random.integers(BINS, size=(BATCH, len(axes)))
        widths = np.diff(self.edges)[axes, bins]
        points = self.phase_space.map_forward(
            [self.edges[axes, bins] + widths * self.random.random(bins.shape)]
        )
        passed = points.det > 0
        momenta, x1, x2, jacobian = (values[passed] for values in points)
        jacobian *= (BINS * widths[passed]).prod(axis=1)
        self.bins = bins[passed]
        scale = self.scale(momenta).ren_scale
        luminosity = self.pdf(x1, scale)[:, self.first] * self.pdf(x2, scale)[:, self.second]
        shares = np.abs(luminosity).cumsum(axis=1)
        subprocess = (shares < self.random.random((len(shares), 1)) * shares[:, -1:]).sum(axis=1)
        sign = np.sign(luminosity[np.arange(len(shares)), subprocess])
        flux = PB_GEV2 / (2 * (x1 * x2 * ENERGY) ** 2)  # one x1 x2 more, because the PDFs are x f(x)
        weight = jacobian * flux * sign * shares[:, -1]
        return momenta, scale, {"weight": weight, "subprocess": subprocess, "alpha_s": self.alpha_s(scale)}

    def adapt(self, weights: np.ndarray) -> None:
        """A damped VEGAS step: move the edges towards equal shares of the last batch's weight."""
        for edges, bins in zip(self.edges, self.bins.T, strict=True):
            shares = np.append(0, np.sqrt(np.bincount(bins, np.abs(weights), BINS)).cumsum())
            edges[1:-1] = np.interp(np.arange(1, BINS) / BINS, shares / shares[-1], edges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdf", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--events", type=int, default=1000, help="stop at the batch that reaches this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--url", help="a sigmakin service; without it, evaluate in this process")
    arguments = parser.parse_args()

    bridge = Client(arguments.url).bridge(PROCESS) if arguments.url else sigmakin.Bridge(PROCESS)
    collisions = Collisions(arguments.pdf, bridge.subprocesses, arguments.seed)
    for _ in range(WARM_UP_BATCHES):
        momenta, _, columns = collisions.draw()
        weights = columns["weight"] * bridge.sequence(momenta, **columns).me
        collisions.adapt(weights)
    max_weight = float(np.quantile(np.abs(weights), 0.9995))  # heavier events keep their weight

    run = Run.of(sigmakin.resolve(sigmakin.BridgeSpec(PROCESS)), (PROTON, PROTON), (ENERGY / 2, ENERGY / 2))
    tried, total, squares = 0, 0.0, 0.0
    with LheWriter(arguments.output, run, bridge.subprocesses) as lhe:
        while not tried or lhe.events < arguments.events:
            momenta, scale, columns = collisions.draw()
            sample = bridge.unweight(
                momenta, max_weight=max_weight, seed=arguments.seed, first_event=tried, **columns
            )
            lhe.write(sample, scale=scale[sample.index], alpha_s=columns["alpha_s"][sample.index])
            tried += BATCH
            total += sample.summary.sum_weights
            squares += sample.summary.sum_weights_squared
        mean, error = total / tried, np.sqrt(squares - total**2 / tried) / tried
        lhe.set_cross_section(mean, error)
    print(f"{mean:.2f} +- {error:.2f} pb; {lhe.events} events of {tried} tried are in {arguments.output}")


if __name__ == "__main__":
    main()
