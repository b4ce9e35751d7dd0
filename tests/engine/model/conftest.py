import shutil
from pathlib import Path

import pytest

from sigmakin.model.catalog import load_model

MODELS = Path(__file__).parents[2] / "data" / "models"


@pytest.fixture(scope="session")
def sm():
    return load_model("sm", None)


@pytest.fixture
def models():
    return MODELS


@pytest.fixture
def toy():
    return load_model("toy", MODELS)


@pytest.fixture
def edited_toy(tmp_path):
    """Loads a private copy of the toy model after replacing text in its files."""
    shutil.copytree(MODELS / "toy", tmp_path / "toy")

    def load(*edits, name="toy"):
        for file, old, new in edits:
            path = tmp_path / "toy" / file
            text = path.read_text() if path.exists() else ""
            assert old in text
            path.write_text(text.replace(old, new) if old else text + new)
        return load_model(name, tmp_path)

    return load
