"""Les Houches event files (hep-ph/0609017): writing, reading and reweighting."""

from sigmakin.beams.variations import WeightDeclaration, WeightGroup
from sigmakin_service.events.rows import Process
from sigmakin_service.lhe.run import Run
from sigmakin_service.lhe.writer import LheWriter

__all__ = ["LheWriter", "Process", "Run", "WeightDeclaration", "WeightGroup"]
