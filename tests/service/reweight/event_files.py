"""Small LHE files, as MadEvent lays them out. Every event has the weight 2."""

import re

import numpy as np

from sigmakin.model.catalog import load_model

CARD = load_model().card(load_model().point())


def particle(pdg, status, momentum, spin=9):
    energy, *p = momentum
    return f"{pdg} {status} 0 0 0 0 {' '.join(f'{x:.9e}' for x in (*p, energy))} 0. 0. {spin}."


def event(lines, extra=""):
    return "\n".join(["<event>", f"{len(lines)} 1 2.0 91.0 0.0078 0.118", *lines, extra + "</event>"])


def events_of(bridge, momenta, helicity=None, random=None):
    """With `random`, the final particles of each are shuffled."""
    subprocess = bridge.subprocesses[0]
    incoming, legs = len(bridge.process.partition(">")[0].split()), len(subprocess.pdg_ids)
    for row, p in enumerate(momenta):
        spins = [9] * legs if helicity is None else subprocess.helicities[helicity[row]]
        lines = [
            particle(subprocess.pdg_ids[n], -1 if n < incoming else 1, p[n], spins[n]) for n in range(legs)
        ]
        yield event([*lines[:incoming], *(random.permutation if random else list)(lines[incoming:])])


def document(events, commands="generate p p > z > l+ l-", header="", card=CARD):
    return "\n".join(
        [
            '<LesHouchesEvents version="1.0">\n<header>',
            f"<MG5ProcCard>\ndefine p = u d u~ d~\n{commands}\n</MG5ProcCard>\n<slha>\n{card}</slha>{header}",
            "</header>\n<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n2.0 0.1 2.0 1\n</init>",
            *events,
            "</LesHouchesEvents>\n",
        ]
    )


def ratios(path):
    assert not isinstance(path, str), path
    events = path.read_text().split("<event>")[1:]
    return np.array([[*map(float, re.findall(r"<wgt.*?>(.*?)<", text))] for text in events]) / 2
