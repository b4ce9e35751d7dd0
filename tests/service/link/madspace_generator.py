"""Generates g g > t t~ at 1500 GeV on three threads: madspace_generator.py LIBRARY TOP_MASS"""

import json
import sys
from pathlib import Path

import madspace as ms
import numpy as np

library, mass = sys.argv[1], float(sys.argv[2])
context = ms.Context(3)
api = context.load_matrix_element(library, "")
Path("fixed.info").write_text(f"AlphaS_Qs: {[1, 10, 100, 1000, 10000]}\nAlphaS_Vals: {[0.118] * 5}\n")
coupling = ms.AlphaSGrid("fixed.info")
coupling.initialize_globals(context)
element = ms.MatrixElement(api, ms.Integrand.matrix_element_inputs, ms.Integrand.matrix_element_outputs, True)
config = ms.GeneratorConfig()
config.target_count = 2000
channels = []
for diagram in range(api.diagram_count()):  # madspace weights each channel by the library's amp2
    integrand = ms.Integrand(
        ms.PhaseSpaceMapping([0, 0, mass, mass], 1500.0, leptonic=True),
        [ms.DifferentialCrossSection(element, 1500.0, None, ms.CachedScale())],
        running_coupling=ms.RunningCoupling(coupling),
        energy_scale=ms.EnergyScale(4, 91.188),
        channel_indices=[diagram],
    )
    files = f"events{diagram}.npy", f"weights{diagram}.npy"
    channels.append(ms.ChannelEventGenerator([context], integrand, *files, config, 0, str(diagram), None))
generator = ms.EventGenerator([context], channels, seed=1, config=config)
generator.survey()
generator.generate()
generator.combine_to_compact_npy("sample.npy")
status, sample = generator.status(), np.load("sample.npy")
colors = np.unique(sample["color_index"]).tolist()
Path("result.json").write_text(
    json.dumps({"mean": status.mean, "error": status.error, "events": len(sample), "colors": colors})
)
