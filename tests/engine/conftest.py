import functools
import json
import shutil

import pytest

import sigmakin
from support import DATA


@pytest.fixture(scope="session")
def probe_models(tmp_path_factory):
    """A folder with the model `probe`: the toy UFO, and the vertices of probes.py."""
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(DATA / "models" / "toy", folder / "probe")
    shutil.copy(DATA / "reference" / "probes.py", folder / "probe")
    with open(folder / "probe" / "vertices.py", "a") as vertices:
        vertices.write("import probes\n")
    return folder


@pytest.fixture(scope="session")
def shared_bridge(backend, probe_models):
    """Makes each bridge once, since compiling is most of what these tests cost."""

    @functools.cache
    def make(text):
        return sigmakin.Bridge(**json.loads(text), backend=backend, models=probe_models)

    return lambda process, **options: make(json.dumps({"process": process, **options}, sort_keys=True))
