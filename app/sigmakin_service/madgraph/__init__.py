"""Readers of MadGraph's process cards, run cards and param cards, and of the banner that holds them."""
