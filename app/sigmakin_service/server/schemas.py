"""The JSON bodies of the API."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

import sigmakin
from sigmakin.errors import InputError
from sigmakin_service.server.problems import invalid_fields

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
EventCount = Annotated[
    int,
    Field(ge=0, lt=1 << 61),
    BeforeValidator(
        lambda given: int(given) if isinstance(given, float) and given.is_integer() else given
    ),  # 1e6
]
Energy = Annotated[
    Positive | None, Field(description="The centre-of-mass energy in GeV. A decay takes none.")
]
MaxWeight = Annotated[
    Positive | None, Field(description="The bound of accept/reject. Default: the batch's largest |w|.")
]
Seed = Annotated[
    Annotated[int, Field(ge=0, lt=1 << 64)] | None,
    Field(description="Keys the random numbers. Default: a fresh one, reported in the summary."),
]
WidthSchemeName = Annotated[
    Literal["fixed", "complex_mass"],
    Field(description="How particles get their widths. It decides which parameters are external."),
]
FirstEvent = Annotated[
    int, Field(ge=0, lt=1 << 62, description="The number of the first row among all events of this seed.")
]


class Input(BaseModel):
    """Refuses unknown names, since a misspelt one would silently mean its default."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_the_known(cls, given: Any) -> Any:
        known = cls.__pydantic_fields__
        if isinstance(given, dict) and not given.keys() <= known.keys():
            names = {"name": ascii(min(given.keys() - known.keys())[:80]), "known": ", ".join(known)}
            raise PydanticCustomError("unknown_name", "unknown name {name}; the names are {known}", names)
        return given


class BridgeRequest(Input):
    """What to compile. Everything here is part of the bridge's id."""

    model_config = ConfigDict(
        strict=True, json_schema_extra={"examples": [{"process": "g g > t t~", "parameters": {"MT": 172.5}}]}
    )

    process: str = Field(max_length=2000, description="MadGraph syntax. Spacing and case do not matter.")
    model: str = Field("sm", max_length=200, description="A name from /v1/models, or NAME-RESTRICTION.")
    param_card: str | None = Field(None, description="SLHA text. Default: the model's values.")
    parameters: dict[str, Annotated[float, Field(allow_inf_nan=False)] | str] = Field(
        {}, description='External parameters by UFO name, applied after the card. A width may be "Auto".'
    )
    precision: Literal["double", "single"] = "double"
    zero_tchannel_width: bool = Field(False, description="True is Fortran MadEvent's convention.")
    numbering: dict[str, Any] | None = Field(
        None, description="The caller's own `helicities`, `color_flows` and `channels` tables."
    )
    labels: dict[str, list[str]] = Field({}, description='Multiparticle labels, such as {"q": ["u", "d"]}.')
    width_scheme: WidthSchemeName = "fixed"

    def spec(self) -> sigmakin.BridgeSpec:
        return sigmakin.BridgeSpec(**dict(self))


class _PhaseSpaceRequest(Input):
    model_config = ConfigDict(strict=True)

    energy: Energy = None
    cuts: dict[str, Any] | None = Field(
        None,
        description="pt_min, pt_max, eta_max, delta_r_min, mass_min and mass_max: a number, or numbers "
        "by particle or pair. mass_window: how many widths a resonance may be off its mass, or `off`.",
        examples=[{"pt_min": {"j": 20}, "delta_r_min": {"j j": 0.4}}],
    )
    subprocess: EventCount | None = Field(None, description="Only this one. Default: the sum of all.")
    beams: list[Any] | dict[str, Any] | None = Field(None, description="The two beams, with their PDF sets.")
    frame: list[int] | None = Field(None, description="The particles in whose rest frame `me` is evaluated.")
    scales: dict[str, Any] | None = Field(None, description="The renormalisation and factorisation scales.")
    merging: dict[str, Any] | None = Field(None, description="How jet multiplicities are merged.")
    variations: dict[str, Any] | None = Field(None, description="Further weights, for other scales and PDFs.")
    bridge: BridgeRequest | None = Field(None, description="For a replica that has never seen the id.")

    def carried(self) -> sigmakin.BridgeSpec | None:
        return self.bridge.spec() if self.bridge else None

    def arguments(self) -> dict[str, Any]:
        """The options that were given. The engine checks them, and supplies the defaults of the others."""
        return {name: value for name, value in self if name != "bridge" and value is not None}


class GenerateRequest(_PhaseSpaceRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"energy": 1500, "events": 10000, "seed": 1}]})

    events: EventCount = Field(description="How many to try.")
    seed: Seed = None
    first_event: EventCount = Field(0, description="The number of the first event among all of this seed.")
    max_weight: Positive | None = Field(
        None, description="Default: the sampler's, or else the largest weight."
    )
    sampler: dict[str, Any] | Literal["flat"] | None = Field(
        None, description="The reply of `adapt`. Default: follow the propagators, without adaptation."
    )


class AdaptRequest(_PhaseSpaceRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"energy": 1500, "events": 10000}]})

    events: EventCount | None = Field(
        None, description="How many to train on. Default: by the number of channels."
    )
    seed: Seed = Field(None, description="Default: 0.")


class SubprocessTables(BaseModel):
    model_config = ConfigDict(extra="allow")

    pdg_ids: list[int]
    masses: list[float]
    colors: list[int] = Field(description="Each particle's colour representation: 1, ±3, ±6 or 8.")
    helicities: list[list[int]] = Field(description="Every combination; `helicity_index` points here.")
    good_helicities: int = Field(description="How many of them can contribute.")
    color_flows: list[list[list[int]]] = Field(
        description="Les Houches (colour, anticolour) tags per particle; `color_index` points here."
    )


class BridgeReply(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str = Field(description="A hash of everything that affects a result, the same on every replica.")
    process: str
    backend: str
    precision: str
    width_scheme: str
    subprocesses: list[SubprocessTables]
    squared_orders: list[dict[str, int]] = Field(
        description="The powers of the coupling orders in each entry of the output `squared_orders`."
    )
    warnings: list[str] = Field(description="Card entries that were overridden.")


class ScreenReply(BaseModel):
    id: str = Field(description="A hash of the screen, the same on every replica.")


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The row, column or token at fault, and what would be accepted.")
    error: str = Field(description="The name of the exception that the Python client raises.")
    request_id: str | None


def parse_bridge(text: bytes) -> sigmakin.BridgeSpec:
    """The creation JSON that a batch carries."""
    try:
        return BridgeRequest.model_validate_json(text).spec()
    except ValidationError as error:
        raise InputError(f"the schema metadata sigmakin.bridge: {invalid_fields(error.errors())}") from None
