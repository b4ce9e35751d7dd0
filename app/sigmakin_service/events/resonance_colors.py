"""The colour tags of an event's resonances."""

from collections.abc import Sequence

import numpy as np

from sigmakin.process.currents import members
from sigmakin_service.events.candidates import DiagramLine


def resonance_colors(lines: Sequence[DiagramLine], flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each colour flow, the (colour, anticolour) tags of each line, and whether they suit it.

    A resonance carries the tags that its decay products do not close among themselves.
    """
    tags = np.zeros((len(flows), len(lines), 2), int)
    suits = np.ones(tags.shape[:2], bool)
    for column, (legs, particle) in enumerate(lines):
        products = flows[:, members(legs)]
        for side, representations in enumerate([(3, 8), (-3, 8)]):
            own, opposite = products[..., side], products[..., 1 - side]
            is_open = (own != 0) & (own[:, :, None] != opposite[:, None, :]).all(axis=2)
            tags[:, column, side] = (own * is_open).sum(axis=1)
            suits[:, column] &= is_open.sum(axis=1) == (particle.color in representations)
    return tags, suits
