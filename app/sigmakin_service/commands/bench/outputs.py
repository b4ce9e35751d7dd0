"""`sigmakin bench outputs`: the further outputs of `sequence` against the Born."""

import argparse
import functools

import sigmakin
from sigmakin_service.bench.costs import Call
from sigmakin_service.commands.bench import costs

_PROCESSES = ("g g > t t~ g",)
_OUTPUTS = ("helicity_me", "amp2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--outputs",
        type=costs.comma_separated,
        action="append",
        metavar="NAME,NAME",
        help=f"those of one call; repeat it for more calls [each of {', '.join(_OUTPUTS)}]",
    )
    costs.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    def calls_of(bridge: sigmakin.Bridge) -> dict[str, Call]:
        groups = arguments.outputs or [[name] for name in _OUTPUTS]
        return {",".join(names): functools.partial(bridge.sequence, outputs=names) for names in groups}

    return costs.run(arguments, _PROCESSES, calls_of)
