"""The kernel that gives each event its α_s, and multiplies its weight by x·f of each beam."""

from collections.abc import Sequence

import numpy as np

from sigmakin.beams.coupling import LARGEST, alpha_s
from sigmakin.beams.density import ABSENT, DensityPoint
from sigmakin.beams.leptons import photon_flux, structure_function
from sigmakin.generation.collider.beams import Beam, Content
from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, apply, is_finite, select


def density_tables(beams: Sequence[Beam], initial_states: Sequence[Sequence[int]]) -> dict[str, np.ndarray]:
    """`initial_states` has the incoming particles of every subprocess of the bridge."""
    columns = [
        [
            beam.pdf.column(pdg, beam.particle) if beam.pdf and beam.particle else ABSENT
            for beam, pdg in zip(beams, own, strict=False)
        ]
        for own in initial_states
    ]
    return {
        "pdf": next((beam.pdf.table for beam in beams if beam.pdf), np.zeros(1)),
        "pdf_columns": np.array(columns, np.int32),
        "beam_contents": np.array([[beam.content, beam.flux_mass] for beam in beams], float),
    }


def trace_densities(contents: tuple[Content, ...]) -> Function:
    """Phase space supplies dx / x. Its `complements` are 1 − x, where x is too close to 1 to tell."""
    tracer = Tracer()
    row, weight = tracer.index, tracer.buffer("weight", writable=True)
    with tracer.when(abs(weight[row]) > 0):
        coupling = alpha_s(tracer.buffer("coupling"), tracer.buffer("mu_r")[row])
        tracer.buffer("alpha_s", writable=True)[row] = apply("min", coupling, LARGEST)  # by the Landau pole
        with tracer.loop(2) as beam:
            x, q = (tracer.buffer(name)[2 * row + beam] for name in ("fractions", "mu_f"))
            for content in contents:
                with tracer.when(tracer.buffer("beam_contents")[2 * beam].equals(int(content))):
                    if content == Content.PARTONS:
                        subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
                        column = tracer.buffer("pdf_columns", "i32")[2 * subprocess + beam]
                        xf = DensityPoint(tracer.buffer("pdf"), x, q).xf(column)
                    elif content == Content.RADIATING:
                        xf = x * structure_function(
                            tracer, x, tracer.buffer("complements")[2 * row + beam], q
                        )
                    else:
                        xf = x * photon_flux(x, q, tracer.buffer("beam_contents")[2 * beam + 1])
                    product = weight[row] * xf
                    weight[row] = select(is_finite(product), product, 0.0)  # 1 − x may have underflowed
    return tracer.finish("densities")
