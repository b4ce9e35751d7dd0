"""`sigmakin serve`"""

import argparse

from sigmakin_service.server.runner import serve
from sigmakin_service.server.settings import MIB, Settings, flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags' values stay text, for `Settings` to read as it reads the variables."""
    parser.epilog = "Each flag has a variable: --max-rows is SIGMAKIN_MAX_ROWS. The flag wins."
    for name, field in Settings.model_fields.items():
        default = f"{field.default // MIB}M" if field.title == "SIZE" else field.default
        text = f"{field.description} (default: {default})" if default else field.description
        if field.annotation is bool:
            parser.add_argument(flag(name), action="store_true", default=None, help=text)
        else:
            action = "append" if name == "preload" else "store"
            parser.add_argument(flag(name), action=action, metavar=field.title, help=text)


def settings_of(arguments: argparse.Namespace) -> Settings:
    given = {name: value for name in Settings.model_fields if (value := getattr(arguments, name)) is not None}
    if "preload" in given:
        given["preload"] = ";".join(given["preload"])
    return Settings.from_environment(**given)


def run(arguments: argparse.Namespace) -> int:
    serve(settings_of(arguments))
    return 0
