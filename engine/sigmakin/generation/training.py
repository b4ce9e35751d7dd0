"""The former place of `suggest_max_weight`."""

from sigmakin.generation.generate import suggest_max_weight

__all__ = ["suggest_max_weight"]
