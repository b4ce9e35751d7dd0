"""The former place of `sigmakin.generation.integral`."""

from sigmakin.generation.integral import pose

__all__ = ["pose"]
