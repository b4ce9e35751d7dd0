"""What a library offers its callers: its columns and results, which follow the engine's tables."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.errors import InputError
from sigmakin.observables import OBSERVABLE_OF, OUTPUTS
from sigmakin.runtime.pipeline import Role
from sigmakin.runtime.recipes import needed_parts
from sigmakin_service.export.recording import Recording, sequence_recipe

# Every pipeline takes these, and a call may leave them out. Each set of the others has pipelines of its own.
PLAIN_COLUMNS = ("subprocess", "alpha_s")
# These serve unweighting and MadEvent's channels, or repeat another column.
_LEFT_OUT = ("weight", "gs", "rndacc", "rnddiagram", "channel", "color_channel")
_FURTHER_COLUMNS = [name for name in COLUMNS if name not in (*PLAIN_COLUMNS, *_LEFT_OUT)]


class Status(Enum):
    """What a function returns: the place in this list. Later versions only add to its end."""

    OK = "Success."
    BAD_CALL = "An argument is missing, or the columns and results do not go together."
    BAD_FILE = "The parameter file cannot be read, has been edited, or belongs to another library."
    NO_MEMORY = "Memory could not be allocated."
    NO_SUBPROCESS = "No subprocess, or more than one, has this index or these PDG codes."
    BAD_INDEX = "An event has an index outside its table."
    BAD_VALUE = "An event has a number that is not finite, or outside its column's range."
    OFF_SHELL = "An event has a particle off its mass shell, or with no positive energy."
    NOT_CONSERVED = "An event does not conserve momentum."
    NO_RESULT = "A valid event has NaN as its result. The results of all other events are right."


class EventArray(NamedTuple):
    """A column or a result."""

    name: str
    description: str
    dtype: np.dtype  # of one event

    @property
    def is_index(self) -> bool:
        return self.dtype.base.kind == "i"

    @property
    def width(self) -> int:
        return math.prod(self.dtype.shape)


@dataclass(frozen=True)
class Interface:
    columns: list[EventArray]  # PLAIN_COLUMNS come first
    results: list[EventArray]
    observables: list[list[str]]  # the outputs of each; the last list is empty, and stands for `me`
    left_out: dict[str, str]  # the outputs that this process cannot have, with the reasons

    @classmethod
    def of(cls, recording: Recording, only: Collection[str] | None) -> Self:
        """With `only`, just those outputs and columns beside `me`, and those that the columns need."""
        outputs, columns = _chosen(only)
        recording.load(needed(columns, [[name] for name in outputs] or [[]]))
        left_out = {}
        for name in outputs:
            try:
                recording.pipeline(sequence_recipe(PLAIN_COLUMNS, [name]))
            except InputError as error:
                if only is not None:
                    raise
                left_out[name] = str(error)
        outputs = [name for name in outputs if name not in left_out]
        grouped = itertools.groupby(outputs, OBSERVABLE_OF.get)
        observables = [*(list(names) for _, names in grouped), []]

        results = [EventArray("me", "The squared matrix element.", np.dtype(np.float64))]
        for name in outputs:
            buffers = recording.pipeline(sequence_recipe(PLAIN_COLUMNS, [name])).with_role(Role.RESULT)
            (dtype,) = (buffer.dtype for buffer in buffers.values() if buffer.column == name)
            results.append(EventArray(name, OUTPUTS[name].description, dtype))
        results += [
            EventArray(fills, f"The choice made with `{name}`.", np.dtype(np.int32))
            for name in columns
            if (fills := COLUMNS[name].fills)
        ]
        return cls(list(map(_column, (*PLAIN_COLUMNS, *columns))), results, observables, left_out)

    @property
    def further_columns(self) -> list[str]:
        return [column.name for column in self.columns[len(PLAIN_COLUMNS) :]]


def column_sets(further: list[str]) -> Iterator[list[str]]:
    """The columns of each pipeline, in the order of a number with a bit for each further column."""
    for bits in range(1 << len(further)):
        yield [*PLAIN_COLUMNS, *(name for n, name in enumerate(further) if bits >> n & 1)]


def needed(further: list[str], observables: list[list[str]]) -> set[str]:
    """The parts that any call with some of these columns, and one of these lists of outputs, can ask for."""
    parts: set[str] = set()
    for columns, outputs in itertools.product(column_sets(further), observables):
        try:
            parts |= needed_parts(sequence_recipe(columns, outputs))
        except InputError:
            continue  # the library refuses this call, as a bridge does
    return parts


def _chosen(only: Collection[str] | None) -> tuple[list[str], list[str]]:
    known = [*OUTPUTS, *PLAIN_COLUMNS, *_FURTHER_COLUMNS]
    for name in only or ():
        if name not in known:
            raise InputError(f"a library has no output or column {name!r}; choose from {', '.join(known)}")
    wanted = set(known if only is None else only) - {"me"}
    if wanted & (together := {"spin_leg", "spin_vector"}):
        wanted |= together
    return [name for name in OUTPUTS if name in wanted], [name for name in _FURTHER_COLUMNS if name in wanted]


def _column(name: str) -> EventArray:
    column = COLUMNS[name]
    return EventArray(name, column.description, np.dtype((column.dtype, column.shape)))
