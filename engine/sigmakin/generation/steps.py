"""The former place of `sigmakin.api.steps`."""

from sigmakin.api.steps import Progress, Result, Steps, finish

__all__ = ["Progress", "Result", "Steps", "finish"]
