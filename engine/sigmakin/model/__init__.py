"""Particles, vertices and parameters: the built-in Standard Model, UFO folders and SLHA cards."""
