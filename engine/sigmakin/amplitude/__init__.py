"""Lowers currents to tasks on real numbers, and tasks to straight-line code or to stages."""
