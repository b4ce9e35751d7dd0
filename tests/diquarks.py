"""Makes the model `diquarks`: the toy UFO, with the vertices of probes.py and sextets.py."""

import shutil

from support import DATA


def diquark_models(folder):
    shutil.copytree(DATA / "models" / "toy", folder / "diquarks")
    for module in (DATA / "reference" / "probes.py", DATA / "color" / "sextets.py"):
        shutil.copy(module, folder / "diquarks")
        with open(folder / "diquarks" / "vertices.py", "a") as vertices:
            vertices.write(f"import {module.stem}\n")
    return folder
