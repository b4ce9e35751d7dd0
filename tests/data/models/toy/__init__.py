"""A small UFO model for the tests. It is no theory of anything: each vertex exercises one feature."""

import coupling_orders
import couplings
import function_library
import lorentz
import object_library
import parameters
import particles
import vertices

__all__ = [
    "coupling_orders",
    "couplings",
    "function_library",
    "lorentz",
    "object_library",
    "parameters",
    "particles",
    "vertices",
]

all_particles = object_library.all_particles
all_parameters = object_library.all_parameters
all_vertices = object_library.all_vertices
all_couplings = object_library.all_couplings
all_lorentz = object_library.all_lorentz
all_orders = object_library.all_orders
all_functions = object_library.all_functions
gauge = [0]
