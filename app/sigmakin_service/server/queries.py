"""The query strings of the API."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from sigmakin.api.results import Invalid
from sigmakin.errors import ParameterError
from sigmakin.observables import OUTPUTS
from sigmakin_service.server.problems import invalid_fields
from sigmakin_service.server.schemas import Energy, FirstEvent, Input, MaxWeight, Seed, WidthSchemeName

_FURTHER_OUTPUTS = [name for name in OUTPUTS if name != "me"]


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


_Names = Annotated[tuple[str, ...], BeforeValidator(_split_names), WithJsonSchema({"type": "string"})]
_POINTS = TypeAdapter(list[dict[str, Any]])  # the engine judges the values


class RowsQuery(Input):
    """Of a verb whose reply has a row for each row of the batch."""

    invalid: Invalid = Field("refuse", description="`nan` gives a bad row NaN, and answers the others.")
    first_row: int = Field(0, ge=0, lt=1 << 62, description="The number by which errors name the first row.")


class SequenceQuery(RowsQuery):
    amp2: bool = Field(False, description="The same as `amp2` among the `outputs`.")
    outputs: _Names = Field(
        default_factory=tuple,
        description=f"Further columns to return, separated by commas: {', '.join(_FURTHER_OUTPUTS)}.",
    )


class ScanQuery(RowsQuery):
    points: str | None = Field(
        None,
        description="A JSON list of objects like a bridge's `parameters`. "
        "A long list goes into the schema metadata `sigmakin.points` instead.",
        examples=['[{"MT": 173, "WT": 1.4}]'],
    )


class NamesQuery(RowsQuery):
    names: _Names = Field(description="External parameters, separated by commas.", examples=["WT"])


class UnweightQuery(Input):
    max_weight: MaxWeight = None
    seed: Seed = None
    first_event: FirstEvent = 0
    screen: Annotated[str, Field(pattern="^[0-9a-f]{32}$")] | None = Field(
        None, description="The id of a screen, which spares most rows their exact value. It needs max_weight."
    )


class TrainScreenQuery(Input):
    seed: int = Field(0, ge=0, lt=1 << 64, description="Keys the training's random numbers.")


class FlatMomentaQuery(Input):
    events: int = Field(ge=0)
    energy: Energy = None
    seed: int = Field(0, ge=0, lt=1 << 64)
    subprocess: int = Field(0, ge=0)


class ModelQuery(Input):
    width_scheme: WidthSchemeName = "fixed"


Query = TypeVar("Query", bound=Input)


def parse_query(kind: type[Query], values: dict[str, str]) -> Query:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


def parse_points(text: bytes) -> list[dict[str, Any]]:
    try:
        return _POINTS.validate_json(text)
    except ValidationError as error:
        raise ParameterError(f"points: {invalid_fields(error.errors())}") from None
