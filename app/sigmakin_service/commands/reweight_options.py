"""The options for new weights that `sigmakin reweight` and `sigmakin run` share."""

from pathlib import Path

from sigmakin_service.commands.options import OptionGroup


def add_reweight_options(group: OptionGroup) -> None:
    group.add_argument(
        "--reweight-card",
        type=Path,
        metavar="FILE",
        help="MadGraph's reweight_card.dat: a weight for each launch",
    )
    group.add_argument(
        "--polynomial",
        type=lambda text: text.replace(",", " ").split(),
        nargs="?",
        const=[],
        metavar="NAME,...",
        help="a weight for each term of the polynomial in these parameters, or in those that the points vary",
    )
