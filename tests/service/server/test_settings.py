import argparse
from dataclasses import fields
from pathlib import Path

import pytest

from sigmakin.errors import InputError
from sigmakin_service import Settings


def parse(*flags):
    parser = argparse.ArgumentParser()
    Settings.add_flags(parser)
    return Settings.from_flags(parser.parse_args(flags))


def test_a_flag_beats_its_variable_which_beats_the_default(monkeypatch):
    for name, value in {
        "PORT": "1",
        "MAX_ROWS": "1e3",
        "MAX_BODY_BYTES": "4MiB",
        "PRELOAD": "a > b; c > d",
    }.items():
        monkeypatch.setenv(f"SIGMAKIN_{name}", value)
    settings = parse("--port", "0")
    assert (settings.port, settings.max_rows, settings.max_body_bytes) == (0, 1000, 4 << 20)
    assert (settings.host, settings.preload) == ("127.0.0.1", ("a > b", "c > d"))
    assert parse("--preload", "e > f", "--preload", "g > h").preload == ("e > f", "g > h")


@pytest.mark.parametrize("name", ["PORT", "BACKEND", "ALLOW_ANONYMOUS", "MAX_JSON_BYTES", "UPLOAD_TIMEOUT"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(f"SIGMAKIN_{name}", "-1")
    with pytest.raises(InputError, match=f"SIGMAKIN_{name}: '-1' is not"):
        parse()


def test_a_token_file_as_editors_save_it(tmp_path):
    path = tmp_path / "token"
    path.write_bytes(b"\xef\xbb\xbfsecret\r\n")
    assert Settings(token_file=path).bearer_token() == "secret"
    path.write_text("\n")
    with pytest.raises(InputError, match="not empty"):
        Settings(token_file=path).bearer_token()
    assert "secret" not in repr(Settings(token="secret"))


def test_every_flag_is_documented():
    manual = (Path(__file__).parents[3] / "docs" / "operations.md").read_text(encoding="utf-8")
    assert [each.name for each in fields(Settings) if f"`--{each.name.replace('_', '-')}" not in manual] == []
