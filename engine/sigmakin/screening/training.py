"""Trains a screen: one network for each family of subprocesses, with a margin from rows that it never saw."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from sigmakin.api.results import Request
from sigmakin.api.screen import MOST_LEGS, MOST_NETWORKS, Network, screen_data
from sigmakin.api.steps import Progress, Steps
from sigmakin.errors import BatchError
from sigmakin.process.rules import Mass
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.screening.examples import Examples, coupling_power, evaluated_examples, interchangeable_legs
from sigmakin.screening.fitting import BATCH_ROWS, FittedRows, fit
from sigmakin.screening.inputs import choose_inputs, invariants_of
from sigmakin.screening.threads import on_one_thread, side_by_side

EXCESS = 1e-3  # the share of the cross section that may lie above the margin
FEWEST_ROWS = 50  # of a family; with fewer it gets no network, and all its rows are evaluated

_HELD_BACK = 0.2  # the share of the rows that sets the margin
_WIDE_FROM = 4000  # rows; fewer do not determine the wide network
_PASSES = 16  # over the rows
_STEPS = 100, 3000  # the fewest for one network, and the most for all together
_ROWS_FOR_INPUTS, _ROWS_AT_ONCE = 4096, 16384
_BELIEVED_BELOW = 1e-3  # times the smallest matrix elements; it leaves room for a smaller α_s
_SPARE = 0.02  # on the margin, or a very good network would make many events overweight by a hair
_CAUTION = 6  # standard errors that are added to the margin's logarithm, for the tail that few rows miss


def training_steps(evaluator: Evaluator, request: Request) -> Steps[dict[str, Any]]:
    """`train_screen` as a long job."""
    examples = yield from evaluated_examples(evaluator, request)
    weights = examples.weight[np.isfinite(examples.weight)]
    screen = yield from screen_steps(evaluator, examples, weights, request.seed or 0, EXCESS)
    if screen is None:
        raise BatchError(
            f"{np.count_nonzero(weights)} rows have a weight and a matrix element other than 0; a screen "
            f"needs at least {FEWEST_ROWS} of one subprocess, and is good from about 20000"
        )
    return screen


def screen_steps(
    evaluator: Evaluator, examples: Examples, tried_weights: np.ndarray, seed: int, excess: float
) -> Steps[dict[str, Any] | None]:
    """The screen's JSON data, or None if no family has enough examples.

    `tried_weights` are those of rows as `unweight` will get them, of which the examples may be a choice.
    """
    structure, random = evaluator.code.structure, np.random.default_rng(seed)
    if structure.legs > MOST_LEGS:
        raise BatchError(f"the process has {structure.legs} particles; screens are limited to {MOST_LEGS}")
    usable = np.flatnonzero(np.isfinite(examples.weight) & (examples.weight != 0))
    examples = examples[random.permutation(usable)]
    families = np.array([own.family for own in structure.subprocesses])[examples.subprocess]
    counts = np.bincount(families)
    passes = min(_PASSES, _STEPS[1] * BATCH_ROWS / max(len(examples), 1))
    trainings = []
    for family in np.argsort(-counts, kind="stable")[:MOST_NETWORKS]:
        if counts[family] >= FEWEST_ROWS:
            steps = max(round(passes * counts[family] / BATCH_ROWS), _STEPS[0])
            own = examples[families == family]
            probed = interchangeable_legs(evaluator, own), coupling_power(evaluator, own)
            trainings.append(_network(evaluator, own, *probed, steps, excess, random.spawn(1)[0]))
            yield Progress(2 * examples.momenta.nbytes)
    if not trainings:
        return None
    networks = yield from on_one_thread(side_by_side(trainings))
    has_channels = examples.channel is not None
    typical, largest = float(_capped_sizes(tried_weights).mean()), float(np.abs(examples.weight).max())
    return screen_data(evaluator.resolved.id, structure.legs, has_channels, typical, largest, networks)


def _capped_sizes(weights: np.ndarray) -> np.ndarray:
    """Without cuts a few rows near a pole may outweigh all others, but each is only one accepted event."""
    sizes = np.abs(weights[weights != 0])
    return np.minimum(sizes, np.quantile(sizes, 1 - 1 / math.sqrt(len(sizes))))


def _network(
    evaluator: Evaluator,
    examples: Examples,
    alike: np.ndarray,
    power: float,
    steps: int,
    excess: float,
    random: np.random.Generator,
) -> Steps[Network]:
    """For examples of one family, in random order. It evaluates nothing, and so may run on any thread."""
    structure, leading = evaluator.code.structure, examples.subprocess[0]
    orders = np.array([own.order for own in structure.subprocesses])
    alike = alike[orders[leading]]
    target = np.log(np.abs(examples.me)) - power * np.log(np.maximum(examples.strong_squared, 1e-12))

    def invariants(rows: Examples) -> np.ndarray:
        momenta = np.take_along_axis(rows.momenta, orders[rows.subprocess][..., None], axis=1)
        return invariants_of(momenta, rows.strong_squared, alike)

    size = _capped_sizes(examples.weight)
    size /= size.max()
    importance = np.sqrt(size)  # between the rows as they come and the rows as they are accepted
    cases, bias_rows = _cases(evaluator, examples, orders)
    few = np.argsort(random.exponential(size=len(size)) / (importance + 1e-300))[:_ROWS_FOR_INPUTS]
    masses = [evaluator.point.subprocesses[leading].masses[place] for place in orders[leading]]
    exchanged = _exchanged(evaluator, leading)
    inputs = yield from choose_inputs(
        invariants(examples[few]), target[few], masses, structure.incoming, exchanged
    )

    held = round(_HELD_BACK * len(examples))
    rows = np.concatenate([np.arange(held), held + np.argsort(bias_rows[held:], kind="stable")])
    examples, target, size, importance, bias_rows = (
        examples[rows], target[rows], size[rows], importance[rows], bias_rows[rows]
    )  # fmt: skip
    values = np.empty((len(examples), len(inputs.legs)), np.float32)
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        yield Progress(2 * (values.nbytes + examples.momenta.nbytes))
        part = slice(start, start + _ROWS_AT_ONCE)
        values[part] = inputs.values(invariants(examples[part]), structure.legs, structure.incoming)

    width = 64 if len(examples) >= _WIDE_FROM else 16
    learnt = (each[held:] for each in (values, bias_rows, target, importance))
    layers = yield from fit(FittedRows(*learnt), int(bias_rows.max()) + 1, width, steps, random)
    errors = target[:held] - layers.log_estimates(values[:held], bias_rows[:held])
    margin, mean_ratio = _margin(errors, np.sign(examples.me[:held]), size[:held], excess)
    layers.first_layer[0, width:] += power / 2  # the first input is the logarithm of the coupling's square
    lowest = _BELIEVED_BELOW * float(np.quantile(np.abs(examples.me), 1e-3))
    return Network(width, margin, mean_ratio, lowest, cases, alike, *inputs, *layers)


def _cases(evaluator: Evaluator, examples: Examples, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A network's `cases`, and each example's row of biases.

    Subprocesses with the same couplings have the same matrix element, so they share their biases.
    """
    subprocesses = evaluator.code.structure.subprocesses

    def kind(subprocess: int, channel: int) -> Hashable:
        own, channels = subprocesses[subprocess], evaluator.code.numberings[subprocess].channels
        diagram = None if examples.channel is None else channels[channel].diagram
        return tuple(own.symbols), own.denominator, diagram

    channel = np.zeros_like(examples.subprocess) if examples.channel is None else examples.channel
    seen, places = np.unique(np.column_stack([examples.subprocess, channel]), axis=0, return_inverse=True)
    numbers: dict[Hashable, int] = {}
    bias_rows = np.array([numbers.setdefault(kind(*pair), len(numbers)) for pair in seen])[places.ravel()]
    family = subprocesses[examples.subprocess[0]].family
    members = [(number, 0) for number, own in enumerate(subprocesses) if own.family == family]
    pairs = members if examples.channel is None else seen.tolist()
    cases = [(*pair, numbers[kind(*pair)], *orders[pair[0]]) for pair in pairs if kind(*pair) in numbers]
    return np.array(cases), bias_rows


def _exchanged(evaluator: Evaluator, subprocess: int) -> list[tuple[float, float]]:
    """The masses and widths of the particles that may occur in a subprocess's amplitude."""
    resolved, symbols = evaluator.resolved, evaluator.code.structure.subprocesses[subprocess].symbols
    values = resolved.point.masses
    return sorted(
        {
            (abs(values[particle.mass]), values.get(particle.width or "", 0.0))
            for particle in resolved.model.interactions.particles.values()
            if particle.mass and Mass(particle.mass) in symbols
        }
    )


def _margin(errors: np.ndarray, signs: np.ndarray, sizes: np.ndarray, excess: float) -> tuple[float, float]:
    """The margin and the mean ratio, from log(|me| / estimate) of rows that have these shares."""
    shares, errors = sizes / sizes.sum(), np.clip(errors, -30, 30)
    low, high = errors.min() - 1, errors.max()
    for _ in range(40):
        middle = (low + high) / 2
        above = shares @ np.maximum(-np.expm1(middle - errors), 0)
        low, high = (middle, high) if above > excess else (low, middle)
    spread = math.sqrt(np.sqrt(shares) @ np.square(errors) / np.sqrt(shares).sum())
    margin = math.exp(min(high + _SPARE + _CAUTION * spread * math.sqrt(shares @ shares), 30))
    return margin, float(shares @ signs / (shares @ np.exp(-errors)))
