import functools
import json
import shutil

import pytest

import sigmakin
from support import DATA


@pytest.fixture(scope="session")
def extended_probe(probe_models, tmp_path_factory):
    """Makes a folder with a model of that name: `probe`, and the vertices that some code adds."""

    def make(name, code):
        folder = tmp_path_factory.mktemp("models")
        shutil.copytree(probe_models / "probe", folder / name)
        (folder / name / "more.py").write_text(code)
        with open(folder / name / "vertices.py", "a") as vertices:
            vertices.write("import more\n")
        return folder

    return make


@pytest.fixture(scope="session")
def exotic_models(extended_probe):
    return extended_probe("exotic", (DATA / "reference" / "exotic.py").read_text())


@pytest.fixture(scope="session")
def exotic_bridge(backend, exotic_models):
    @functools.cache
    def make(text):
        return sigmakin.Bridge(**json.loads(text), backend=backend, models=exotic_models)

    return lambda process, **options: make(json.dumps({"process": process, "model": "exotic", **options}))
