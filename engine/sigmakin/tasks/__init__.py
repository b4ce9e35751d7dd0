"""Tasks: the small formulas from which a kernel is put together."""
