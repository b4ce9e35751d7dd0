"""`sigmakin pdf`: list the installed sets of parton densities, or install one from LHAPDF's site."""

import argparse
from pathlib import Path

from sigmakin.beams import catalog, toy
from sigmakin.beams.sets import installed_sets, load_set
from sigmakin_service.commands.pdf_download import SITE, install, usual_folder
from sigmakin_service.text_table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="pdf_action", metavar="ACTION", required=True)
    actions.add_parser("list", help="show the installed sets, and where they are looked for")
    installing = actions.add_parser("install", help="fetch sets from LHAPDF's site")
    installing.add_argument(
        "names", nargs="+", metavar="NAME", help="a set's name, an LHAPDF id, or a label such as nn23lo1"
    )
    installing.add_argument(
        "--folder",
        type=Path,
        help="by default the first of LHAPDF_DATA_PATH that can be written, or sigmakin's own",
    )
    installing.add_argument("--source", default=SITE, metavar="URL", help=f"a mirror of {SITE}")
    installing.add_argument("--replace", action="store_true", help="fetch a set again that is installed")


def run(arguments: argparse.Namespace) -> int:
    if arguments.pdf_action == "list":
        _list()
        return 0
    folder = arguments.folder or usual_folder()
    for name in arguments.names:
        place, is_new = install(name, folder, arguments.source, replace=arguments.replace)
        print(f"{place.name} is {'now' if is_new else 'already'} in {place.parent}")
    if folder.resolve() not in map(Path.resolve, catalog.search_path()):
        print(f"add {folder} to LHAPDF_DATA_PATH, or its sets will not be found")
    return 0


def _list() -> None:
    rows = [
        [
            each.name,
            str(each.id or ""),
            str(each.size),
            str(each.folder.parent if each.folder else "built in"),
        ]
        for each in [*installed_sets(), load_set(toy.NAME)]
    ]
    print(format_table([["set", "id", "members", "folder"], *rows], align="<>><"))
    print(f"\nsearched: {', '.join(map(str, catalog.search_path()))}")
