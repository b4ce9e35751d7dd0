"""Phase space as a cascade of two-body splittings that follows the diagrams. It suits any process."""

from sigmakin.generation.cascade.state import trace_cascade

__all__ = ["trace_cascade"]
