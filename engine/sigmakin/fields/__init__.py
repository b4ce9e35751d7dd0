"""Spinors, polarisation vectors, propagators and vertices, as formulas on numbers or on traced values."""
