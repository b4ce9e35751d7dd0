"""Whole runs from MadGraph's scripts, cards and folders."""

from sigmakin_service.runs.driver import RunOptions, each_preparation, each_run, prepare, run
from sigmakin_service.runs.report import Preparation, RunReport

__all__ = ["Preparation", "RunOptions", "RunReport", "each_preparation", "each_run", "prepare", "run"]
