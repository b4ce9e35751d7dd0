"""Whole runs from MadGraph's scripts, cards and folders."""
