"""Weights for other parameter points, added to the events of an LHE file."""
