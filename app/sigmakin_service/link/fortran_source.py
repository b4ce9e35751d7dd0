"""Moved to `sigmakin_service.madgraph.fortran_source`."""

from sigmakin_service.madgraph.fortran_source import FortranSource, read_text

__all__ = ["FortranSource", "read_text"]
