"""Cuts: their JSON form, their limits for each leg and pair, and the kernels that apply them."""

from sigmakin.generation.cuts.kernel import trace_cuts
from sigmakin.generation.cuts.named import LEG_CUTS, MASS_WINDOW, PAIR_CUTS

__all__ = ["LEG_CUTS", "MASS_WINDOW", "PAIR_CUTS", "trace_cuts"]
