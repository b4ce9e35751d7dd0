"""`sigmakin bench parameters`: `polynomial`, `scan` and `gradient` against a single point."""

import argparse
import functools

import numpy as np

import sigmakin
from sigmakin.api.parameter_results import Point
from sigmakin.api.results import PARAMETER_VERBS
from sigmakin.errors import ParameterError
from sigmakin_service.bench.costs import Call
from sigmakin_service.commands.bench import costs
from sigmakin_service.commands.options import positive_integer

_PROCESSES = ("g g > t t~ g",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--names",
        type=costs.comma_separated,
        required=True,
        metavar="NAME,NAME",
        help="the parameters to vary",
    )
    parser.add_argument(
        "--calls",
        type=_calls,
        default=PARAMETER_VERBS,
        metavar="CALL,CALL",
        help=f"[{','.join(PARAMETER_VERBS)}]",
    )
    parser.add_argument(
        "--points", type=positive_integer, metavar="N", help="of the scan [as many as a quadratic has terms]"
    )
    costs.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    names = arguments.names

    def calls_of(bridge: sigmakin.Bridge) -> dict[str, Call]:
        points = _random_points(bridge, names, arguments.points or (len(names) + 1) * (len(names) + 2) // 2)
        return {
            call: functools.partial(
                getattr(bridge, call), **({"points": points} if call == "scan" else {"names": names})
            )
            for call in arguments.calls
        }

    return costs.run(arguments, _PROCESSES, calls_of)


def _random_points(bridge: sigmakin.Bridge, names: list[str], count: int) -> list[Point]:
    """Within 10% of the bridge's values, or within 0.1 of a value that is 0."""
    external = {name.lower(): value for name, value in bridge.resolved.point.external.items()}
    if unknown := [name for name in names if name.lower() not in external]:
        raise ParameterError(
            f"--names: {unknown[0]!r} is no external parameter of {bridge.resolved.model.name}"
        )
    values = np.array([external[name.lower()] for name in names], float)
    shifts = np.random.default_rng(1).uniform(-0.1, 0.1, (count, len(names))) * np.where(values, values, 1)
    return [dict(zip(names, point.tolist(), strict=True)) for point in values + shifts]


def _calls(text: str) -> list[str]:
    names = costs.comma_separated(text)
    if unknown := [name for name in names if name not in PARAMETER_VERBS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(PARAMETER_VERBS)}")
    return names
