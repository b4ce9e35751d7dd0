"""Tree-level matrix elements, compiled for GPUs and CPUs."""
