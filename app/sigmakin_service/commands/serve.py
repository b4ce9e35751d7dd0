"""`sigmakin serve`"""

import argparse

from sigmakin_service.server.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each flag has a variable: --max-rows is SIGMAKIN_MAX_ROWS. The flag wins."
    Settings.add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings.from_flags(arguments)
    from sigmakin_service.server.runner import serve  # --help and a bad flag need not wait for FastAPI

    serve(settings)
    return 0
