import argparse
from pathlib import Path

import pytest

from sigmakin.errors import InputError
from sigmakin_service import Settings
from sigmakin_service.commands import serve


def parse(*flags):
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    return serve.settings_of(parser.parse_args(flags))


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


def test_a_bad_flag_or_keyword_is_named():
    with pytest.raises(InputError, match=r"--max-rows: '1\.5' is not a positive whole number"):
        parse("--max-rows", "1.5")
    with pytest.raises(InputError, match="max_row: there is no such setting"):
        Settings(max_row=1)
    with pytest.raises(InputError, match=r"^--max-queue-bytes must be at least twice"):
        parse("--max-body-bytes", "2G")


def test_variables_as_people_write_them_are_read_only_on_request(monkeypatch):
    given = {"DEVICES": "0, 2", "ALLOW_ANONYMOUS": "Yes", "LOG_LEVEL": "DEBUG", "TOKEN": "123\n", "PORT": ""}
    for name, value in (given | {"CACHE_BYTES": "2G"}).items():
        monkeypatch.setenv(f"SIGMAKIN_{name}", value)
    settings = Settings.from_environment()
    assert [getattr(settings, name.lower()) for name in given] == [(0, 2), True, "debug", "123", 8000]
    assert Settings().devices == ()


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
    assert [name for name in Settings.model_fields if f"`--{name.replace('_', '-')}" not in manual] == []
