import os
from pathlib import Path

import pytest

import sigmakin

# Kept between runs, so that only the first run after a change to the engine compiles.
os.environ.setdefault("SIGMAKIN_CACHE_DIR", str(Path(__file__).parent.parent / ".pytest_cache/sigmakin"))


@pytest.fixture(scope="session")
def backend():
    """The GPU where there is one, unless SIGMAKIN_BACKEND says otherwise."""
    return sigmakin.open_backend(os.environ.get("SIGMAKIN_BACKEND", "auto"))
