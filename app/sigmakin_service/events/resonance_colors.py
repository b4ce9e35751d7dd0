"""The colour tags of an event's resonances."""

from collections.abc import Sequence

import numpy as np

from sigmakin.color.tags import TAG_COUNTS
from sigmakin.process.currents import members
from sigmakin_service.events.candidates import DiagramLine
from sigmakin_service.events.junctions import event_tags


def resonance_colors(
    lines: Sequence[DiagramLine], flows: np.ndarray, incoming: int
) -> tuple[np.ndarray, np.ndarray]:
    """In each colour flow, the (colour, anticolour) tags of each line, and whether they suit it.

    A resonance carries the tags that its decay products do not close among themselves. Where junctions are
    involved, its tags depend on the event's other resonances, and `JunctionTagger` replaces them.
    """
    tags = np.zeros((len(flows), len(lines), 2), int)
    suits = np.ones(tags.shape[:2], bool)
    with_junctions = has_junctions(flows)
    for column, (legs, particle) in enumerate(lines):
        products = flows[:, members(legs)]
        # A sextet's second tag stands negated on the other side.
        sides = np.concatenate([products, -products[..., ::-1]], axis=1).clip(0)
        excess = []
        for side, count in enumerate(TAG_COUNTS[particle.color]):
            own, opposite = sides[..., side], sides[..., 1 - side]
            is_open = (own != 0) & (own[:, :, None] != opposite[:, None, :]).all(axis=2)
            highest = np.sort(own * is_open, axis=1)[:, ::-1]
            for index, (place, sign) in enumerate([(side, 1), (1 - side, -1)][:count]):
                tags[:, column, place] = sign * highest[:, index]
            excess.append(is_open.sum(axis=1) - count)
        suits[:, column] = ~np.any(excess, axis=0)
        for flow in np.flatnonzero(with_junctions | (excess[0] != excess[1])):
            suits[flow, column] = bool(event_tags(flows[flow].tolist(), incoming, [(legs, particle.color)]))
    return tags, suits


def has_junctions(flows: np.ndarray) -> np.ndarray:
    """For each flow, whether it has a tag that only one leg carries."""
    ordered = np.sort(np.abs(flows).reshape(len(flows), -1), axis=1)
    return np.any(ordered[:, ::2] != ordered[:, 1::2], axis=1)
