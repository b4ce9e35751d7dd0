"""The service's settings. Each is a flag of `sigmakin serve` and a SIGMAKIN_* variable."""
# ruff: noqa: RUF009 (`_setting` returns a dataclass field)

import argparse
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError
from sigmakin_service.commands.options import backend_name, positive_integer, positive_number

MIB = 1 << 20


def _setting(default: Any, parse: Callable[[str], Any], metavar: str, text: str, shown: bool = True) -> Any:
    return field(default=default, repr=shown, metadata={"parse": parse, "metavar": metavar, "help": text})


def _matching(pattern: str, wanted: str, convert: Callable[[str], Any] = str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not re.fullmatch(pattern, text.strip().lower()):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return convert(text.strip().lower())

    return parse


def _size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*) ?(?:([kmg])i?b?)?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1048576, 256M or 2G")
    return int(match[1]) << {None: 0, "k": 10, "m": 20, "g": 30}[match[2]]


def _port(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port number from 0 to 65535")
    return int(text)


def _processes(text: str) -> tuple[str, ...]:
    return tuple(process.strip() for process in text.split(";") if process.strip())


_switch = _matching("1|0|true|false|yes|no", "true or false", lambda text: text in ("1", "true", "yes"))
_delay = _matching(r"\d+(\.\d*)?", "a number of seconds", float)
_level = _matching("debug|info|warning|error", "debug, info, warning or error")
_devices = _matching(
    r"\d+(, ?\d+)*", "a list of GPU numbers such as 0,1", lambda text: tuple(map(int, text.split(",")))
)


@dataclass(frozen=True)
class Settings:
    host: str = _setting("127.0.0.1", str, "ADDRESS", "the address to listen on")
    port: int = _setting(8000, _port, "PORT", "the port to listen on; 0 picks a free one")
    unix_socket: Path | None = _setting(None, Path, "PATH", "listen on a Unix socket instead")

    backend: str = _setting("auto", backend_name, "{auto,cuda,cpu}", "cuda never falls back to the CPU")
    devices: tuple[int, ...] = _setting((), _devices, "0,1,...", "the GPUs to use, if not all")
    threads: int | None = _setting(None, positive_integer, "N", "CPU threads, if not one per core")
    lanes: int = _setting(2, positive_integer, "N", "launches in flight per bridge and device")
    models: Path | None = _setting(None, Path, "DIR", "the folder that holds UFO models")
    preload: tuple[str, ...] = _setting(
        (), _processes, "PROCESS", "compile this before reporting ready; repeat it or separate with ';'"
    )

    token: str | None = _setting(None, str.strip, "TOKEN", "require this bearer token", shown=False)
    token_file: Path | None = _setting(None, Path, "FILE", "require the bearer token in this file")
    allow_anonymous: bool = _setting(False, _switch, "", "listen beyond loopback without a token")
    tls_cert: Path | None = _setting(None, Path, "FILE", "serve HTTPS with this PEM certificate")
    tls_key: Path | None = _setting(None, Path, "FILE", "the certificate's private key")
    tls_client_ca: Path | None = _setting(None, Path, "FILE", "require client certificates from this CA")

    max_body_bytes: int = _setting(256 * MIB, _size, "SIZE", "a batch's size, also after decompression")
    max_rows: int = _setting(1 << 22, positive_integer, "N", "rows in one batch")
    max_tried_events: int = _setting(1 << 30, positive_integer, "N", "events that one `generate` tries")
    max_json_bytes: int = _setting(2 * MIB, _size, "SIZE", "a JSON body's size, its param card included")
    max_queue_bytes: int = _setting(2048 * MIB, _size, "SIZE", "memory for all admitted requests")
    max_queue_requests: int = _setting(1024, positive_integer, "N", "admitted requests")
    max_bridges: int = _setting(64, positive_integer, "N", "bridges kept loaded")
    max_compilations: int = _setting(4, positive_integer, "N", "compilations at a time")
    compile_memory: int = _setting(12288 * MIB, _size, "SIZE", "memory for one compilation")
    compile_timeout: float = _setting(600.0, positive_number, "SECONDS", "time for one compilation")
    upload_timeout: float = _setting(60.0, positive_number, "SECONDS", "time for a body to arrive")

    drain_delay: float = _setting(0.0, _delay, "SECONDS", "after SIGTERM, keep accepting work this long")
    drain_timeout: float = _setting(30.0, positive_number, "SECONDS", "then wait this long for it to end")
    log_level: str = _setting("info", _level, "LEVEL", "debug also logs every successful request")

    def __post_init__(self) -> None:
        if self.max_queue_bytes < 2 * self.max_body_bytes:  # a compressed batch and its decoded copy
            raise InputError("--max-queue-bytes must be at least twice --max-body-bytes")
        if (self.tls_key or self.tls_client_ca) and not self.tls_cert:
            raise InputError("--tls-key and --tls-client-ca need --tls-cert")
        if self.tls_cert and self.unix_socket:
            raise InputError("a Unix socket is served without TLS; give --unix-socket or --tls-cert")
        if self.token is not None and self.token_file:
            raise InputError("give --token or --token-file, not both")
        if self.models and not Path(self.models).is_dir():
            raise InputError(f"--models: {self.models} is not a folder")

    @classmethod
    def from_environment(cls, **given: Any) -> "Settings":
        """The given values, then SIGMAKIN_* variables, then the defaults."""
        for setting in fields(cls):
            variable = f"SIGMAKIN_{setting.name.upper()}"
            if setting.name not in given and os.environ.get(variable):
                try:
                    given[setting.name] = setting.metadata["parse"](os.environ[variable])
                except argparse.ArgumentTypeError as error:
                    raise InputError(f"{variable}: {error}") from error
        return cls(**given)

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        for setting in fields(cls):
            about = setting.metadata
            options: dict[str, Any] = {"type": about["parse"], "metavar": about["metavar"]}
            if setting.type is bool:
                options = {"action": "store_true"}
            elif setting.name == "preload":
                options["action"] = "extend"
            default: Any = setting.default
            if about["parse"] is _size:
                default = f"{default // MIB}M"
            text = f"{about['help']} (default: {default})" if default else about["help"]
            parser.add_argument(f"--{setting.name.replace('_', '-')}", help=text, **options)

    @classmethod
    def from_flags(cls, arguments: argparse.Namespace) -> "Settings":
        given = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in vars(arguments).items()
            if value is not None and value is not False
        }
        return cls.from_environment(**given)

    def bearer_token(self) -> str | None:
        token = self.token
        if self.token_file:
            token = Path(self.token_file).read_text(encoding="utf-8-sig", errors="replace").strip()
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InputError("the token must be one word of printable ASCII characters, and not empty")
        return token
