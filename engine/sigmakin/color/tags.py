"""Colour flows as the tags of a Les Houches event.

A sextet has two colours, and the second stands negated in the place of the anticolour; an antisextet has it
the other way round. A line that ends on a junction has a tag that only one leg carries, and the three tags of
one junction are consecutive, as in MadGraph.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sigmakin.color.flows import Flow, lines, relabel
from sigmakin.color.labels import is_junction, is_second, leg_of, sextets
from sigmakin.color.symmetry import exchanges

_FIRST_TAG = 501  # by convention
# The numbers of colours and of anticolours that a particle of each representation carries.
TAG_COUNTS = {1: (0, 0), 3: (1, 0), -3: (0, 1), 6: (2, 0), -6: (0, 2), 8: (1, 1)}
Tags = Sequence[Sequence[int]]  # the colour and the anticolour of each leg


def les_houches_tags(flow: Flow, legs: int, incoming: int) -> list[list[int]]:
    """The colour and anticolour tags of each leg."""
    flow = _with_madgraphs_first_indices(flow)
    octets = {start for start, _ in flow} & {end for _, end in flow}
    on_junctions = sorted((link for link in flow if is_junction(max(link))), key=max)
    triplets_first = sorted(set(flow) - set(on_junctions), key=lambda link: (link[0] in octets, link[0]))
    tags = [[0, 0] for _ in range(legs)]
    for tag, link in enumerate(on_junctions + triplets_first, start=_FIRST_TAG):
        for side, label in enumerate(link):
            if is_second(label):
                tags[leg_of(label)][1 - side] = -tag
            elif not is_junction(label):
                tags[label][side] = tag
    return [pair[::-1] if leg < incoming else pair for leg, pair in enumerate(tags)]


def _with_madgraphs_first_indices(flow: Flow) -> Flow:
    """Either index of a sextet may be its first. MadGraph takes that of the line with the later gluons."""
    firsts = sextets(label for link in flow for label in link)

    def preference(way: Flow) -> list[tuple[tuple[int, ...], int]]:
        at = {path[side]: (path[1:-1], -path[-1 - side]) for path in lines(way) for side in (0, -1)}
        return [at[first] for first in firsts]

    return max((relabel(flow, names) for names in exchanges(firsts)), key=preference)


def carried(pair: Sequence[int]) -> tuple[list[int], list[int]]:
    """The colours and the anticolours that one leg's two tags stand for."""
    color, anticolor = pair
    return [tag for tag in (color, -anticolor) if tag > 0], [tag for tag in (anticolor, -color) if tag > 0]


def tag_pair(colors: Sequence[int], anticolors: Sequence[int]) -> tuple[int, int]:
    """The two tags of a particle with these colours and anticolours, which undoes `carried`."""
    first, second = (
        [*own[:1], *(-tag for tag in other[1:]), 0][0]
        for own, other in ((colors, anticolors), (anticolors, colors))
    )
    return first, second


def junction_tags(tags: Tags) -> list[list[int]]:
    """The three tags of each junction."""
    uses = Counter(abs(tag) for pair in tags for tag in pair if tag)
    single = sorted(tag for tag, count in uses.items() if count == 1)
    return [single[start : start + 3] for start in range(0, len(single), 3)]


def connections(tags: Tags) -> frozenset[tuple[tuple[int, int], ...]]:
    """What these tags say, whatever their numbers and whichever index of a sextet comes first.

    For each line and each junction, this gives the legs that it touches, and whether at their anticolour.
    """
    same_as = {tag: three[0] for three in junction_tags(tags) for tag in three}
    touched = defaultdict(list)
    for leg, pair in enumerate(tags):
        for side, own in enumerate(carried(pair)):
            for tag in own:
                touched[same_as.get(tag, tag)].append((leg, side))
    return frozenset(map(tuple, touched.values()))
