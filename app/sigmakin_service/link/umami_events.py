"""What UMAMI's inputs and outputs mean, in terms of a bridge's `sequence`."""

from collections.abc import Collection

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import BatchError
from sigmakin_service.link.bridges import Columns, sequence

# Both in the order of the interface's keys.
INPUTS = (
    "momenta", "alpha_s", "subprocess", "rndcol", "rndhel", "rnddiagram", "helicity", "diagram", "channel",
)  # fmt: skip
OUTPUTS = ("me", "amp2", "color_index", "helicity_index", "diagram_index")
INDEX_INPUTS = ("subprocess", "helicity", "diagram", "channel")

_NOT_GIVEN = -1  # as a helicity it asks for the sum, and as a diagram for a random choice
_NO_RANDOM_NUMBER = 0.5  # stands in for one that the caller left out, as in MadGraph7's own libraries


class UmamiEvaluator:
    def __init__(self, bridge: BridgeLike) -> None:
        self._bridge = bridge
        self._diagram_counts = np.array([len(table) for table in bridge.channels()])
        self._helicity_counts = np.array([len(each.helicities) for each in bridge.subprocesses])

    def evaluate(self, inputs: Columns, wanted: Collection[str], signed: bool) -> Columns:
        """The outputs that are `wanted`. For `signed`, see `_signed_sum`."""
        events = len(inputs["momenta"])
        not_given = np.full(events, _NOT_GIVEN, np.int32)
        randoms = dict.fromkeys(("rndcol", "rndhel", "rnddiagram"), np.full(events, _NO_RANDOM_NUMBER))
        randoms |= {name: inputs[name] for name in randoms.keys() & inputs.keys()}
        # What is left over determines the matrix element.
        columns = {"subprocess": np.zeros(events, np.int32)}
        columns |= {name: column for name, column in inputs.items() if name not in (*randoms, "diagram")}

        # The colour flow must be one of the diagram's, so the diagram comes first.
        outputs: Columns = {}
        diagram = inputs.get("diagram", not_given if "rnddiagram" in inputs else inputs.get("channel"))
        if "diagram_index" in wanted or ("color_index" in wanted and diagram is not None):
            diagram = not_given if diagram is None else diagram
            self._check_diagrams(diagram, columns["subprocess"])
            if (diagram == _NOT_GIVEN).any():
                outputs = sequence(
                    self._bridge, columns | {"rnddiagram": randoms["rnddiagram"]}, "amp2" in wanted
                )
            outputs["diagram_index"] = np.where(
                diagram == _NOT_GIVEN, outputs.get("diagram_index", 0), diagram
            )

        signed = signed and "rndhel" in inputs
        choices = {"rndhel": randoms["rndhel"]} if "helicity_index" in wanted or signed else {}
        if "color_index" in wanted:
            choices["rndcol"] = randoms["rndcol"]
            if "diagram_index" in outputs:  # a row with no finite result has none
                choices["color_channel"] = np.maximum(outputs["diagram_index"], 0)
        if choices or "me" not in outputs:
            outputs |= sequence(self._bridge, columns | choices, "amp2" in wanted and "amp2" not in outputs)

        helicity = inputs.get("helicity", not_given)
        is_summed = helicity == _NOT_GIVEN
        if "helicity_index" in outputs:
            outputs["helicity_index"] = np.where(is_summed, outputs["helicity_index"], helicity)
        if signed and is_summed.any():
            outputs["me"] = np.where(
                is_summed, self._signed_sum(columns, outputs["helicity_index"]), outputs["me"]
            )
        return {name: _as_umami_has_it(name, outputs[name]) for name in wanted}

    def _check_diagrams(self, diagram: np.ndarray, subprocess: np.ndarray) -> None:
        counts = self._diagram_counts.take(subprocess, mode="clip")  # the bridge refuses a bad subprocess
        if (bad := (diagram < _NOT_GIVEN) | (diagram >= counts)).any():
            row = int(bad.argmax())
            raise BatchError(f"row {row} names diagram {diagram[row]}; give an index below {counts[row]}")

    def _signed_sum(self, columns: Columns, chosen: np.ndarray) -> np.ndarray:
        """MadEvent's weight for an interference: Σ|term| over helicities, with the chosen term's sign.

        A helicity is chosen by |term|. With this weight each helicity gets its own term on average, which
        the plain sum gives only if all terms have one sign.
        """
        counts = self._helicity_counts[columns["subprocess"]]
        total, sign = np.zeros(len(chosen)), np.ones(len(chosen))
        for helicity in range(counts.max()):
            term = sequence(self._bridge, columns | {"helicity": np.minimum(helicity, counts - 1)})["me"]
            total += np.where(helicity < counts, np.abs(term), 0)
            sign[(chosen == helicity) & (term < 0)] = -1
        return sign * total


def _as_umami_has_it(name: str, values: np.ndarray) -> np.ndarray:
    if name == "amp2":  # madspace takes these as channel weights, so they must add up to 1
        total = values.sum(axis=1, dtype=np.float64)
        return values.T / np.where(total > 0, total, 1)
    return values.astype(np.float64 if name == "me" else np.int32)
