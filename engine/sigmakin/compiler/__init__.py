"""Turns a process into kernels, and keeps them."""
