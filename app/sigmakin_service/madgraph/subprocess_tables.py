"""The process and the numbering of one subprocess folder of a MadEvent output."""

import re
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError
from sigmakin_service.madgraph.fortran_source import FortranSource, read_text

TABLE_FILES = (
    "auto_dsig1.f", "coloramps.inc", "config_subproc_map.inc", "configs.inc", "fbridge.inc", "leshouche.inc",
    "matrix1.f",
)  # fmt: skip

_PROCESS_COMMENT = re.compile(r"^C +Process: (.*(?:\nC {5}(?!Process:) *\S.*)*)", re.MULTILINE)
_DECAY_COMMENT = re.compile(r"\nC +\*( +)Decay: ")

# The arguments of FBRIDGESEQUENCE. CUDACPP 1.01.02 added IGRAPH, the configuration that MLM matching chose.
_BRIDGE_ARGUMENTS = re.compile(r"PBRIDGE,MOMENTA,GS,RNDHEL,RNDCOL,CHANID,(IGRAPH,)?MES,SELHEL,SELCOL,HELONLY")


def read_tables(folder: Path) -> dict[str, Any]:
    """Our channels are MadEvent's configurations, and `diagrams` holds the diagram number of each."""
    takes_igraph = _takes_igraph(folder)
    events = FortranSource(folder / "leshouche.inc")
    try:
        pdg_ids = events.table("IDUP")[1, 1]
        diagrams = FortranSource(folder / "config_subproc_map.inc").table("CONFSUB")
        helicities = FortranSource(folder / "auto_dsig1.f").table("NHEL")
        return {
            "process": _process(folder / "matrix1.f"),
            "takes_igraph": takes_igraph,
            "pdg_ids": pdg_ids,
            "diagrams": [diagrams[config,][0] for config in range(1, len(diagrams) + 1)],
            "numbering": {
                "helicities": [helicities[row,] for row in range(1, max(helicities)[0] + 1)],
                "color_flows": _color_flows(events),
                "channels": _channels(folder, len(diagrams), len(pdg_ids)),
            },
        }
    except (KeyError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"the tables in {folder} do not fit each other (at {error}); write the output again"
        ) from error


def _takes_igraph(folder: Path) -> bool:
    """Also refuses a folder whose Fortran does not call a bridge that we know."""
    if not (folder / "fbridge.inc").exists():
        raise InputError(
            f"{folder} comes from a plain `output madevent`, which compiles its matrix elements into the "
            "executable and has no library to replace. In MadGraph 3.6 or later, type `install cudacpp`, "
            "write the process with `output madevent_simd`, and link that folder. Without the plugin, "
            "`sigmakin reweight` works on this output's events, and `sigmakin generate` makes its own"
        )
    if (folder / "auto_dsig2.f").exists():
        raise InputError(
            f"{folder} groups several matrix elements, and its bridge serves one; "
            "write the output with `output madevent_simd`, which gives each a folder"
        )
    source = FortranSource(folder / "fbridge.inc")
    arguments = source.find(r"^SUBROUTINEFBRIDGESEQUENCE\((.*?)\)")
    if arguments and not _BRIDGE_ARGUMENTS.fullmatch(arguments):
        raise InputError(
            f"{source.path} declares FBRIDGESEQUENCE({arguments}), which is not the bridge of CUDACPP "
            "1.00.00 to 1.01.02; write the output with one of those versions"
        )
    return source.mentions("IGRAPH")


def _process(path: Path) -> str:
    """The first process in the file's heading. The others differ by flavours that share its amplitude."""
    found = _PROCESS_COMMENT.search(read_text(path))
    if not found:
        raise InputError(f"{path} names no process; expected a comment `Process: ...` as MadGraph writes it")
    text, *decays = _DECAY_COMMENT.split(found[1])
    depths: list[int] = []  # the indentation of each decay that is still open
    for indent, decay in zip(decays[::2], decays[1::2], strict=True):
        while depths and depths[-1] >= len(indent):
            text += ")"
            depths.pop()
        text += f", ({decay}"
        depths.append(len(indent))
    return " ".join(re.sub(r"\nC|@\d+", " ", text + ")" * len(depths)).split())


def _color_flows(events: FortranSource) -> list[list[list[int]]]:
    tags = events.table("ICOLUP")
    flows = range(1, len(tags) // 2 + 1)
    return [[list(pair) for pair in zip(tags[1, flow, 1], tags[2, flow, 1], strict=True)] for flow in flows]


def _placeholder(configs: FortranSource) -> int:
    """The code of the made-up particle with which MadGraph splits a vertex of four or more legs."""
    if configs.mentions("FAKE_ID"):
        return configs.table("FAKE_ID")[()][0]
    # Before MadGraph 3.6.4 it shows only by its colour, 2, which no real particle has.
    colors = FortranSource(configs.path.with_name("get_color.f"))
    if not (code := colors.find(r"IF\(IPDG\.EQ\.(\d+)\)THEN\nGET_COLOR=2$")):
        raise InputError(
            f"{colors.path} has no particle of colour 2; expected the file as MadGraph 3 writes it"
        )
    return int(code)


def _channels(folder: Path, count: int, particles: int) -> list[dict[str, Any]]:
    source = FortranSource(folder / "configs.inc")
    daughters, s_channel, t_channel = map(source.table, ("IFOREST", "SPROP", "TPRID"))
    placeholder = _placeholder(source)
    allowed = FortranSource(folder / "coloramps.inc").table("ICOLAMP")
    channels = []
    for config in range(1, count + 1):
        legs = {leg: [leg - 1] for leg in range(1, particles + 1)}
        propagators = []
        branch = -1
        while (branch, config) in daughters:
            legs[branch] = sorted(leg for daughter in daughters[branch, config] for leg in legs[daughter])
            pdg_id = s_channel[branch, config][0] or t_channel[branch, config][0]
            # The last branch of a t-channel chain is the other beam.
            if len(legs[branch]) < particles - 1 and abs(pdg_id) != placeholder:
                propagators.append({"legs": legs[branch], "pdg_id": pdg_id})
            branch -= 1
        flows = [flow for flow, leading in enumerate(allowed[config, 1]) if leading]
        channels.append({"propagators": propagators, "color_flows": flows})
    return channels
