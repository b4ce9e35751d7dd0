import pytest

from sigmakin_service.cli import main
from sigmakin_service.lhe import reader


@pytest.fixture
def reweight(tmp_path, capsys, monkeypatch):
    """Gives the output's path, or the error's text."""
    monkeypatch.setattr(reader, "BLOCK_BYTES", 1500)

    def run(text, *options, name="in.lhe", output="out.lhe"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        before = set(tmp_path.iterdir())
        arguments = [str(tmp_path / name), "-o", str(tmp_path / output), "--backend", "cpu"]
        if main(["reweight", *arguments, *map(str, options or ["--set", "WZ=3"])]) == 0:
            return tmp_path / output
        assert set(tmp_path.iterdir()) == before
        return capsys.readouterr().err

    return run
