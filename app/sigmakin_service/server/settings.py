"""The service's settings. Each is a flag of `sigmakin serve` and a SIGMAKIN_* variable."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from sigmakin.errors import InputError

MIB = 1 << 20


def _from_text(parse: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda given: parse(given.strip()) if isinstance(given, str) else given)


def _size(text: str) -> int:
    """Not pydantic's ByteSize, for which 1M is a million."""
    if not (match := re.fullmatch(r"(\d+) ?(?:([kmg])i?b?)?", text.lower())):
        raise ValueError(text)
    return int(match[1]) << {None: 0, "k": 10, "m": 20, "g": 30}[match[2]]


def _processes(text: str) -> list[str]:
    return [process.strip() for process in text.split(";") if process.strip()]


PositiveCount = Annotated[int, Field(gt=0), _from_text(float)]  # often written as 1e6
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Timeout = Annotated[Seconds, Field(gt=0)]
ByteSize = Annotated[int, Field(gt=0), _from_text(_size)]
Port = Annotated[int, Field(ge=0, lt=65536)]
Devices = Annotated[tuple[Annotated[int, Field(ge=0)], ...], NoDecode, _from_text(lambda t: t.split(","))]
Processes = Annotated[tuple[str, ...], NoDecode, _from_text(_processes)]
Level = Annotated[Literal["debug", "info", "warning", "error"], _from_text(str.lower)]
Token = Annotated[str, StringConstraints(strip_whitespace=True)]
Switch = Annotated[bool, _from_text(str.lower)]

# What a setting accepts, by its title: the word that stands for its value in `--help`.
_ACCEPTED = {
    "N": "a positive whole number",
    "SIZE": "a size such as 1048576, 256M or 2G",
    "SECONDS": "a positive number of seconds",
    "PORT": "a port number from 0 to 65535",
    "0,1,...": "a list of GPU numbers such as 0,1",
    "{auto,cuda,cpu}": "one of auto, cuda, cpu",
    "LEVEL": "debug, info, warning or error",
    "": "true or false",
}


def _setting(default: Any, metavar: str, text: str, shown: bool = True) -> Any:
    return Field(default, title=metavar, description=text, repr=shown)


class Settings(BaseSettings):
    """The constructor reads no variables; `from_environment` does."""

    model_config = SettingsConfigDict(env_prefix="SIGMAKIN_", env_ignore_empty=True, frozen=True)

    host: str = _setting("127.0.0.1", "ADDRESS", "the address to listen on")
    port: Port = _setting(8000, "PORT", "the port to listen on; 0 picks a free one")
    unix_socket: Path | None = _setting(None, "PATH", "listen on a Unix socket instead")

    backend: Literal["auto", "cuda", "cpu"] = _setting(
        "auto", "{auto,cuda,cpu}", "cuda never falls back to the CPU"
    )
    devices: Devices = _setting((), "0,1,...", "the GPUs to use, if not all")
    threads: PositiveCount | None = _setting(None, "N", "CPU threads, if not one per core")
    lanes: PositiveCount = _setting(2, "N", "launches in flight per bridge and device")
    models: Path | None = _setting(None, "DIR", "the folder that holds UFO models")
    preload: Processes = _setting(
        (), "PROCESS", "compile this before reporting ready; repeat it or separate with ';'"
    )

    token: Token | None = _setting(None, "TOKEN", "require this bearer token", shown=False)
    token_file: Path | None = _setting(None, "FILE", "require the bearer token in this file")
    allow_anonymous: Switch = _setting(False, "", "listen beyond loopback without a token")
    tls_cert: Path | None = _setting(None, "FILE", "serve HTTPS with this PEM certificate")
    tls_key: Path | None = _setting(None, "FILE", "the certificate's private key")
    tls_client_ca: Path | None = _setting(None, "FILE", "require client certificates from this CA")

    max_body_bytes: ByteSize = _setting(256 * MIB, "SIZE", "a batch's size, also after decompression")
    max_rows: PositiveCount = _setting(1 << 22, "N", "rows in one batch")
    max_tried_events: PositiveCount = _setting(1 << 30, "N", "events that one `generate` or `adapt` tries")
    max_json_bytes: ByteSize = _setting(8 * MIB, "SIZE", "a JSON body's size, with its card or screen")
    max_queue_bytes: ByteSize = _setting(2048 * MIB, "SIZE", "memory for all admitted requests")
    max_queue_requests: PositiveCount = _setting(1024, "N", "admitted requests")
    max_bridges: PositiveCount = _setting(64, "N", "bridges kept loaded")
    max_compilations: PositiveCount = _setting(4, "N", "compilations at a time")
    compile_memory: ByteSize = _setting(12288 * MIB, "SIZE", "memory for one compilation")
    compile_timeout: Timeout = _setting(600.0, "SECONDS", "time for one compilation")
    upload_timeout: Timeout = _setting(60.0, "SECONDS", "time for a body to arrive")

    drain_delay: Seconds = _setting(0.0, "SECONDS", "after SIGTERM, keep accepting work this long")
    drain_timeout: Timeout = _setting(30.0, "SECONDS", "then wait this long for it to end")
    log_level: Level = _setting("info", "LEVEL", "debug also logs every successful request")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:
                raise fault["ctx"]["error"] from None
            name = str(fault["loc"][0])
            raise _BadSetting(name, values.get(name), Settings.model_fields.get(name)) from None

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @classmethod
    def from_environment(cls, **given: Any) -> "Settings":
        """The given values, then SIGMAKIN_* variables, then the defaults."""
        try:
            return cls(**EnvSettingsSource(cls)() | given)
        except _BadSetting as error:
            source = flag(error.name) if error.name in given else f"SIGMAKIN_{error.name.upper()}"
            raise InputError(f"{source}: {error.complaint}") from None

    @model_validator(mode="after")
    def _check_combinations(self) -> "Settings":
        if self.max_queue_bytes < 2 * self.max_body_bytes:  # a compressed batch and its decoded copy
            raise InputError("--max-queue-bytes must be at least twice --max-body-bytes")
        if (self.tls_key or self.tls_client_ca) and not self.tls_cert:
            raise InputError("--tls-key and --tls-client-ca need --tls-cert")
        if self.tls_cert and self.unix_socket:
            raise InputError("a Unix socket is served without TLS; give --unix-socket or --tls-cert")
        if self.token is not None and self.token_file:
            raise InputError("give --token or --token-file, not both")
        if self.models and not self.models.is_dir():
            raise InputError(f"--models: {self.models} is not a folder")
        return self

    def bearer_token(self) -> str | None:
        token = self.token
        if self.token_file:
            token = self.token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise InputError("the token must be one word of printable ASCII characters, and not empty")
        return token


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class _BadSetting(InputError):
    def __init__(self, name: str, value: object, field: FieldInfo | None) -> None:
        self.name, self.complaint = name, "there is no such setting"
        if field:
            shown = repr(value) if field.repr else "the value"
            self.complaint = f"{shown} is not {_ACCEPTED.get(field.title or '', 'text')}"
        super().__init__(f"{name}: {self.complaint}")
