"""The rows that a screen is trained on, and what a few more matrix elements tell of their structure."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sigmakin.api.results import Evaluation, Request
from sigmakin.api.steps import Progress, Steps
from sigmakin.errors import InputError
from sigmakin.runtime.admission import check_options, input_arrays
from sigmakin.runtime.evaluator import Evaluator

MOST_ROWS = 200_000  # more would hardly improve networks of this size
_DECIDING_COLUMNS = ("weight", "subprocess", "alpha_s", "gs", "channel")
_STEP_SECONDS, _FEWEST_STEP_ROWS = 0.25, 256
_PROBED_ROWS = 4
_SAME = 1e-3  # matrix elements that differ by less are equal, also in single precision


@dataclass(frozen=True)
class Examples:
    """On the host. A row's `weight` includes its `me`, and so is its share of the cross section."""

    momenta: np.ndarray
    me: np.ndarray
    weight: np.ndarray
    subprocess: np.ndarray
    strong_squared: np.ndarray
    channel: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.me)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return replace(self, **{name: own[rows] for name, own in vars(self).items() if own is not None})


def evaluated_examples(evaluator: Evaluator, request: Request) -> Steps[Examples]:
    """The rows of a request that have a weight; of very many, an evenly spread choice."""
    backend = evaluator.backend
    check_options(request, len(evaluator.point.subprocesses))
    arrays, _ = input_arrays(request, backend, evaluator.code.structure.legs)
    momenta = arrays["momenta"]
    columns = {name: backend.to_host(arrays[name]) for name in _DECIDING_COLUMNS if name in arrays}
    rows = np.flatnonzero(columns.setdefault("weight", np.ones(len(momenta))))
    if len(rows) > MOST_ROWS:  # at random, since a fixed stride could miss a subprocess that takes turns
        rows = np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))
    chosen = backend.to_host(momenta[rows])
    own = {name: column[rows] for name, column in columns.items()}
    me = np.empty(len(rows))
    step = max(
        int(_STEP_SECONDS * backend.operations_per_second / evaluator.code.operations), _FEWEST_STEP_ROWS
    )
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        try:
            me[part] = _evaluate(evaluator, chosen[part], {name: each[part] for name, each in own.items()})
        except InputError:  # with all other rows in place but skipped, the error has the caller's row
            weight = np.zeros(len(momenta))
            weight[rows[part]] = own["weight"][part]
            _evaluate(evaluator, momenta, columns | {"weight": weight})
            raise
        yield Progress(chosen.nbytes)
    default = np.full(len(rows), evaluator.point.strong_squared)
    squared = own["gs"] ** 2 if "gs" in own else 4 * math.pi * own["alpha_s"] if "alpha_s" in own else default
    subprocess = own.get("subprocess", np.zeros(len(rows), np.int32))
    with np.errstate(over="ignore"):
        return Examples(chosen, me, own["weight"] * me, subprocess, squared, own.get("channel"))


def coupling_power(evaluator: Evaluator, examples: Examples) -> float:
    """The power of α_s in `me`. Where orders mix, the network learns the rest."""
    few = examples[:_PROBED_ROWS]
    doubled = _me(evaluator, replace(few, strong_squared=2 * few.strong_squared))
    with np.errstate(all="ignore"):
        powers = np.log2(abs(doubled / _me(evaluator, few)))
    return float(np.median(np.nan_to_num(powers, posinf=0, neginf=0)))


def interchangeable_legs(evaluator: Evaluator, examples: Examples) -> np.ndarray:
    """For each leg of the first example's subprocess, the first leg with which it can swap momenta.

    Identical particles cannot if they come from different decays, are polarised apart, or have a channel.
    """
    subprocess = examples.subprocess[0]
    few = examples[np.flatnonzero(examples.subprocess == subprocess)[:_PROBED_ROWS]]
    pdg_ids, incoming = evaluator.point.subprocesses[subprocess].pdg_ids, evaluator.code.structure.incoming
    first_alike, me = np.arange(len(pdg_ids)), _me(evaluator, few)
    for leg in range(incoming, len(pdg_ids)):
        for other in range(incoming, leg):
            if first_alike[other] == other and pdg_ids[other] == pdg_ids[leg]:
                momenta = few.momenta.copy()
                momenta[:, [leg, other]] = momenta[:, [other, leg]]
                if np.allclose(_me(evaluator, replace(few, momenta=momenta)), me, _SAME, 0):
                    first_alike[leg] = other
                    break
    return first_alike


def _me(evaluator: Evaluator, examples: Examples) -> np.ndarray:
    columns = {"subprocess": examples.subprocess, "gs": np.sqrt(examples.strong_squared)}
    if examples.channel is not None:
        columns["channel"] = examples.channel
    return _evaluate(evaluator, examples.momenta, columns)


def _evaluate(evaluator: Evaluator, momenta: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
    (result,) = evaluator.run([Request("sequence", momenta, columns)])
    if not isinstance(result, Evaluation):
        assert isinstance(result, InputError)
        raise result
    return result.me
