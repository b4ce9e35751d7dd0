"""The pipeline of `project`."""

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.backends.library import load_module
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.kernels.projection import OPERATIONS_PER_PARTICLE, projection_kernels
from sigmakin.runtime.pipeline import Pipeline, Role
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.recipes import Recipe

PROJECTION_COLUMNS = ("subprocess", "weight")


def projection_pipeline(code: LoadedCode, point: LoadedPoint, recipe: Recipe, given_legs: int) -> Pipeline:
    legs, shape = code.structure.legs, (given_legs, 4)
    library = load_module(code.backend, projection_kernels, legs, code.structure.incoming, given_legs)
    pipeline = Pipeline(4 * given_legs)
    pipeline.operations = OPERATIONS_PER_PARTICLE * legs
    pipeline.header[Header.SUBPROCESSES] = len(point.subprocesses)
    pipeline.share({**dict.fromkeys(PROJECTION_COLUMNS), **point.mass_tables})
    for name in sorted(recipe.columns):
        pipeline.declare(name, COLUMNS[name].dtype, Role.INPUT)
    if recipe.momentum_type == "float64":
        pipeline.declare("momenta", (np.float64, shape), Role.INPUT)
    else:
        pipeline.declare("float32_momenta", (np.float32, shape), Role.INPUT, column="momenta")
        pipeline.declare("momenta", (np.float64, shape))
        pipeline.add("layout", library.kernel("widen"), Header.COMPONENTS)
    pipeline.declare("family", np.int32)
    pipeline.declare("projected", (np.float64, (legs, 4)), Role.RESULT, column="momenta")
    pipeline.add("phase_space", library.kernel("project", pipeline.operations))
    return pipeline
