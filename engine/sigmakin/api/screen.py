"""A screen: small networks that estimate |me|, and the JSON data in which callers keep them.

The data may come from anybody, so every size and index is checked here, before a kernel follows it.
"""

import base64
import functools
import hashlib
import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sigmakin.errors import InputError

VERSION = 1
TERMS_OF_WIDTH = {16: 8, 64: 32}  # the sizes of network: the units of a hidden layer, and the terms
MOST_NETWORKS, MOST_INPUTS, MOST_LEGS = 64, 320, 16
COUPLING = 0  # in place of the legs of the input that is the strong coupling
SUBPROCESS, CHANNEL, BIASES, ORDER = range(4)  # the columns of `Network.cases`; ORDER is the first of several

_KEYS = {"version", "bridge", "legs", "channels", "typical_weight", "largest_weight", "networks"}
_INTEGER_ARRAYS = ("cases", "alike", "input_legs")


class Network(NamedTuple):
    """The estimate is Σ exp(term). Each term is linear in the inputs, plus a part from two hidden layers.

    An input is log((s + offset)² + spread), where s is the squared sum of some legs' momenta. So it is the
    logarithm of a propagator's squared denominator, and a term is a product of powers of propagators.
    """

    width: int  # of each hidden layer
    margin: float  # |me| is rarely above so many times the estimate
    mean_ratio: float  # of me to the estimate; far from 1 where me has both signs
    lowest_estimate: float  # a lower one is far from all that training saw, and is not believed
    cases: np.ndarray  # a row for each subprocess and channel: its row of `biases`, and where each leg lies
    alike: np.ndarray  # legs that have the same number here are ordered by their transverse momenta
    input_legs: np.ndarray  # as bits
    poles: np.ndarray  # (inputs, 2): offset and spread
    first_layer: np.ndarray  # (inputs, width + terms)
    biases: np.ndarray  # (any, width + terms)
    second_layer: np.ndarray  # (width, width + terms + 1): each unit's weights in, weights out and bias

    @property
    def multiply_adds(self) -> int:
        return self.first_layer.size + self.second_layer.size


@dataclass(frozen=True, eq=False)
class Screen:
    id: str  # the hash of `text`
    text: bytes  # the JSON data, in one fixed spelling
    bridge: str
    legs: int
    channels: bool  # whether it estimates `me` with the share of a row's `channel`
    typical_weight: float  # the mean |weight × me| of the rows that it was trained on
    largest_weight: float  # likewise
    networks: Sequence[Network]  # by falling number of rows

    def check_bridge(self, bridge_id: str) -> None:
        if self.bridge != bridge_id:
            raise InputError(
                f"the screen was trained for the bridge {self.bridge[:80]!r}, and this one is {bridge_id}; "
                "call `train_screen` with the same process, model and parameters"
            )


def screen_data(
    bridge: str,
    legs: int,
    channels: bool,
    typical_weight: float,
    largest_weight: float,
    networks: Sequence[Network],
) -> dict[str, Any]:
    """Arrays become Base64 text, which every JSON library passes on unchanged."""

    def plain(name: str, value: np.ndarray | float) -> str | float:
        if not isinstance(value, np.ndarray):
            return value
        return base64.b64encode(value.astype(_stored_type(name)).tobytes()).decode()

    return {
        "version": VERSION,
        "bridge": bridge,
        "legs": legs,
        "channels": channels,
        "typical_weight": typical_weight,
        "largest_weight": largest_weight,
        "networks": [{name: plain(name, part) for name, part in own._asdict().items()} for own in networks],
    }


def read_screen(data: object) -> Screen:
    """Reading the same data again takes microseconds, since Python remembers the hash of each text."""
    if isinstance(data, Screen):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"screen is {data!r:.40}; give what `train_screen` returned")
    if data.get("version") != VERSION:
        raise InputError(
            f"the screen has format version {data.get('version')!r:.20}, and this sigmakin reads {VERSION}; "
            "upgrade it, or call `train_screen` again"
        )
    _require(data.keys() == _KEYS, f"keys must be {', '.join(sorted(_KEYS))}")
    networks = data["networks"]
    _require(
        isinstance(networks, list | tuple)
        and 0 < len(networks) <= MOST_NETWORKS
        and all(isinstance(each, Mapping) and each.keys() == set(Network._fields) for each in networks),
        f"networks must be 1 to {MOST_NETWORKS}, each with the keys {', '.join(Network._fields)}",
    )
    head = {name: value for name, value in data.items() if name != "networks"}
    return _decode(_frozen(head), tuple(map(_frozen, networks)))


_Frozen = tuple[tuple[str, type, Hashable], ...]  # with the types, since 1, 1.0 and True are equal as keys


def _frozen(fields: Mapping[str, Any]) -> _Frozen:
    for name, value in fields.items():
        _require(isinstance(value, str | int | float), f"{name} must be a number or text")
    return tuple([(name, type(value), value) for name, value in fields.items()])


@functools.lru_cache(maxsize=8)
def _decode(frozen_head: _Frozen, frozen_networks: tuple[_Frozen, ...]) -> Screen:
    head: dict[str, Any] = {name: value for name, _, value in frozen_head}
    given = [{name: value for name, _, value in each} for each in frozen_networks]
    legs = head["legs"]
    _require(type(legs) is int and 3 <= legs <= MOST_LEGS, f"legs must be from 3 to {MOST_LEGS}")
    _require(type(head["bridge"]) is str, "bridge must be the id of a bridge")
    _require(type(head["channels"]) is bool, "channels must be true or false")
    typical, largest = (_number(head, name, 0.0, 1e300) for name in ("typical_weight", "largest_weight"))
    networks = [_network(fields, legs) for fields in given]
    text = json.dumps(head | {"networks": given}, sort_keys=True, separators=(",", ":")).encode()
    identity = hashlib.sha256(text).hexdigest()[:32]
    return Screen(identity, text, head["bridge"], legs, head["channels"], typical, largest, networks)


def _network(fields: Mapping[str, Any], legs: int) -> Network:
    width = fields["width"]
    _require(type(width) is int and width in TERMS_OF_WIDTH, f"width must be one of {list(TERMS_OF_WIDTH)}")
    outputs = width + TERMS_OF_WIDTH[width]
    margin = _number(fields, "margin", 1e-30, 1e30)
    input_legs = _array(fields, "input_legs", -1)
    inputs = len(input_legs)
    _require(inputs <= MOST_INPUTS, f"inputs must be at most {MOST_INPUTS}")
    _require(((input_legs >= 0) & (input_legs < 1 << legs)).all(), "input_legs must name its own legs")
    biases, cases = _array(fields, "biases", -1, outputs), _array(fields, "cases", -1, ORDER + legs)
    _require(
        (cases >= 0).all()
        and (cases[:, BIASES] < len(biases)).all()
        and (np.sort(cases[:, ORDER:]) == np.arange(legs)).all(),
        "cases must point to its own biases and legs",
    )
    return Network(
        width,
        margin,
        _number(fields, "mean_ratio", -1e30, 1e30),
        _number(fields, "lowest_estimate", 0.0, 1e300),
        cases,
        _array(fields, "alike", legs),
        input_legs,
        _array(fields, "poles", inputs, 2),
        _array(fields, "first_layer", inputs, outputs),
        biases,
        _array(fields, "second_layer", width, outputs + 1),
    )


def _number(fields: Mapping[str, Any], name: str, lowest: float, highest: float) -> float:
    value = fields[name]
    is_number = not isinstance(value, str | bool)
    _require(is_number and lowest <= value <= highest, f"{name} must be from {lowest:g} to {highest:g}")
    return float(value)


def _array(fields: Mapping[str, Any], name: str, *shape: int) -> np.ndarray:
    """The first axis may have any length but 0, if that is given as −1."""
    try:
        array = np.frombuffer(base64.b64decode(fields[name], validate=True), _stored_type(name))
    except (TypeError, ValueError) as error:
        raise _fault(f"{name} must be numbers of 32 bits in Base64") from error
    rows, rest = divmod(len(array), math.prod(shape[1:]))
    _require(rows > 0 and not rest and shape[0] in (-1, rows), f"{name} has the wrong size")
    _require(np.isfinite(array).all(), f"{name} must be finite")
    return array.reshape(shape)


def _stored_type(name: str) -> str:
    return "<i4" if name in _INTEGER_ARRAYS else "<f4"


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise _fault(rule)


def _fault(rule: str) -> InputError:
    return InputError(f"the screen's {rule}; pass on what `train_screen` returned, unchanged")
