"""How the generators act on the legs of a flow, whatever their representations."""

from sigmakin.color.flows import Flow, Tensor
from sigmakin.color.labels import leg_of


def radiate(flow: Flow, leg: int, gluon: int) -> Tensor:
    """Catani and Seymour's colour charge T_leg applied to a flow, with the new octet index labelled `gluon`.

    Every representation is a product of triplets and antitriplets, so its generator is a sum over the colour
    lines that leave the leg, less a sum over those that end on it. The sum over all legs is zero.
    """
    return tuple(
        (tuple(sorted({*flow, (link[0], gluon), (gluon, link[1])} - {link})), sign)
        for link in flow
        for label, sign in zip(link, (1.0, -1.0), strict=True)
        if leg_of(label) == leg
    )
