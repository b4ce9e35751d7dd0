"""The labels that colour lines start and end on.

A label below 100 is an external leg, or OPEN. A sextet has two triplet indices, and so a second label. The
tensor ε is a junction: it has three labels, on each of which one line ends. Its conjugate starts three lines.
"""

from collections.abc import Iterable, Mapping

Links = dict[int, int]  # maps each label to the next on its line

OPEN = 99  # the index of a current that the next vertex contracts
SECOND = 1000  # is added to a sextet's label to get that of its second index
JUNCTION = 3000  # the labels of the junction number n are JUNCTION + 3 n + (0, 1, 2)


def is_second(label: int) -> bool:
    return SECOND <= label < JUNCTION


def is_junction(label: int) -> bool:
    return label >= JUNCTION


def leg_of(label: int) -> int:
    """Both indices of a sextet belong to one leg. Any other label stays as it is."""
    return label - SECOND if is_second(label) else label


def junction_labels(number: int) -> range:
    return range(JUNCTION + 3 * number, JUNCTION + 3 * number + 3)


def junctions(labels: Iterable[int]) -> list[range]:
    """The labels of each junction that has some among these."""
    return [
        junction_labels(n)
        for n in sorted({(label - JUNCTION) // 3 for label in labels if is_junction(label)})
    ]


def sextets(labels: Iterable[int]) -> list[int]:
    """The first label of each sextet and antisextet that has its second among these."""
    return sorted(label - SECOND for label in labels if is_second(label))


def with_seconds(names: Mapping[int, int]) -> dict[int, int]:
    """A renaming of legs, in which a sextet's second index follows its first."""
    return {old + SECOND: new + SECOND for old, new in names.items() if old < SECOND} | dict(names)


def renamed(links: Iterable[tuple[int, int]], names: Mapping[int, int]) -> Links:
    return {names.get(start, start): names.get(end, end) for start, end in links}
