import numpy as np
import pytest

import sigmakin
from service.export.loaded import LoadedLibrary
from sigmakin_service.cli import main
from support import random_events


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exported")


@pytest.fixture(scope="session")
def mixed(folder):
    """Several subprocesses in several families, with every output."""
    path = folder / "libzj.so"
    labels = ["--define", "x=g u~ d~", "--define", "q=u d", "--define", "y=g u d"]
    assert main(["export", "x q > z y", *labels, "--simd-bits", "128", "-o", str(path)]) == 0
    return LoadedLibrary(path)


@pytest.fixture(scope="session")
def mixed_bridge():
    labels = {"x": ["g", "u~", "d~"], "q": ["u", "d"], "y": ["g", "u", "d"]}
    return sigmakin.Bridge("x q > z y", labels=labels, backend="cpu")


@pytest.fixture(scope="session")
def mixed_events(mixed_bridge):
    rng = np.random.default_rng(5)
    columns = {
        "subprocess": rng.integers(len(mixed_bridge.subprocesses), size=21),
        "alpha_s": rng.uniform(0.08, 0.2, 21),
    }
    return random_events(mixed_bridge, 21), columns


@pytest.fixture(scope="session")
def tops(folder):
    """One subprocess that runs in stages, for every instruction set."""
    path = folder / "libttg.so"
    assert main(["export", "g g > t t~ g", "--only", "me", "-o", str(path)]) == 0
    return LoadedLibrary(path)


@pytest.fixture(scope="session")
def tops_bridge():
    return sigmakin.Bridge("g g > t t~ g", backend="cpu")
