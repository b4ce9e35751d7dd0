"""Les Houches event files (hep-ph/0609017): writing, reading and reweighting."""

from sigmakin_service.lhe.run import Run
from sigmakin_service.lhe.writer import LheWriter

__all__ = ["LheWriter", "Run"]
