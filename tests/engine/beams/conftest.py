import shutil

import pytest

from sigmakin.beams.toy import toy_settings, write_toy


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    write_toy(folder := tmp_path_factory.mktemp("sets") / "Toy")
    return folder


@pytest.fixture
def install(toy_files, tmp_path, monkeypatch):
    """Puts a copy of the toy under a name, with other settings, in the only folder that is searched."""
    monkeypatch.setenv("LHAPDF_DATA_PATH", f"{tmp_path}::")

    def install(name, **settings):
        (folder := tmp_path / name).mkdir()
        for path in toy_files.glob("*.dat"):
            shutil.copy(path, folder / path.name.replace("Toy", name))
        lines = [
            f"{key}: {value}\n" for key, value in (toy_settings() | settings).items() if value is not None
        ]
        (folder / f"{name}.info").write_text("".join(lines))
        return folder

    return install
