"""Parses the argument of MadGraph's `generate` command."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import Model
from sigmakin.process.definition import LegChoice, OrderLimit, ProcessDefinition
from sigmakin.process.syntax_legs import Vocabulary, check_polarisations, check_resonances
from sigmakin.process.syntax_orders import extract_orders

MAX_PROCESS_CHARACTERS = 1000
MAX_DECAY_DEPTH = 8
_NUMBER_DIGITS = 9  # an event file holds it in 32 bits

# MadGraph looks for the lowest order only in collisions and in the decays of a chain. A lone decay keeps
# every diagram, which this limit says to a compiler that would otherwise look.
ALL_ORDERS = OrderLimit("WEIGHTED", "<=", 1_000_000)

_UNSUPPORTED = (
    (r"\s[-=]+>|→", "the initial and final states are separated by a plain >, as in 'g g > t t~'"),
    (r"[\[\]]", "loop and NLO syntax, [...], is not supported; only tree-level processes are"),
    (r"\badd\s+process\b|;", "`add process` is not supported; make a bridge for each process, or use labels"),
    (r"^\s*(?:define|import)\s", "`define` and `import` are not part of a process; use `labels` and `model`"),
    (r"(?:^|\s)--\w", "options of `generate`, --..., are not supported"),
    (r"!(?!=)", "tagged particles, !a!, are NLO syntax and are not supported"),
)
_COMMAND = re.compile(r"^\s*generate\s", re.IGNORECASE)
_PROCESS_NUMBER = re.compile(r"@\s*([0-9]+)")
_OVERALL_ORDERS = re.compile(r"@\s*[0-9]+([^0-9].*=.*)", re.DOTALL)
_CHAIN_MARK = re.compile(r"([(),])(?![^{}]*\})")  # a comma inside braces belongs to a polarisation
_EXCLUSION_MARK = re.compile(r"(/|\$\s*\$|\$)")


def parse_process(
    text: str, model: Model, labels: Mapping[str, Sequence[str]] = MappingProxyType({})
) -> ProcessDefinition:
    if len(text) > MAX_PROCESS_CHARACTERS:
        raise ProcessError(
            f"the process has {len(text):,} characters; the limit is {MAX_PROCESS_CHARACTERS:,}"
        )
    text = re.sub(r"#.*", "", text.removeprefix("\ufeff"))
    for pattern, message in _UNSUPPORTED:
        if re.search(pattern, text, re.IGNORECASE):
            raise ProcessError(message)
    text = _COMMAND.sub("", text)
    overall = None
    if len(_CHAIN_MARK.split(text)) > 1 and (marked := _OVERALL_ORDERS.search(text)):
        text, overall = text[: marked.start()], marked[1]
    pieces = [piece.strip() for piece in _CHAIN_MARK.split(_PROCESS_NUMBER.sub(" ", text, count=1))]
    pending = [piece for piece in reversed(pieces) if piece]
    process = _chain(pending, Vocabulary(model, labels), depth=0)
    if pending:
        raise ProcessError(f"unexpected {pending[-1]!r}; decays follow a comma, as in 'A, (B, C), D'")
    if overall:
        return _with_overall_orders(process, overall, model)
    if len(process.initial) == 1 and not process.amplitude_orders and not process.squared_orders:
        return replace(process, amplitude_orders=(ALL_ORDERS,))
    return process


def process_number(text: str) -> int | None:
    """The N of `@N`, by which an event file knows the process."""
    match = _PROCESS_NUMBER.search(text.partition("#")[0])
    if match and len(match[1]) > _NUMBER_DIGITS:
        raise ProcessError(f"the process number after @ has more than {_NUMBER_DIGITS} digits")
    return int(match[1]) if match else None


def _with_overall_orders(chain: ProcessDefinition, text: str, model: Model) -> ProcessDefinition:
    """As in MadGraph, each step takes them as limits of its own, in place of the lowest weighted order."""
    rest, orders = extract_orders(f" {text}", model)
    if (
        rest.strip()
        or orders.squared
        or any(o.relation != "<=" or o.name == "WEIGHTED" for o in orders.amplitude)
    ):
        raise ProcessError(
            f"cannot read {text.strip()!r} as the overall orders of a decay chain; they end the line, "
            "and are upper limits on the model's own orders, as in '@1 NP=1'"
        )

    def limited(step: ProcessDefinition) -> ProcessDefinition:
        limits = (*step.amplitude_orders, *orders.amplitude)
        return replace(step, amplitude_orders=limits, decays=tuple(map(limited, step.decays)))

    return replace(
        limited(chain), overall_orders=orders.amplitude, text=" ".join([chain.text, "@1", *orders.words])
    )


def _chain(pending: list[str], vocabulary: Vocabulary, depth: int) -> ProcessDefinition:
    """A process and its decays. `pending` holds the pieces still to be read, the next one last."""
    if depth > MAX_DECAY_DEPTH:
        raise ProcessError(f"decays are nested more than {MAX_DECAY_DEPTH} deep")
    core = _single(pending, vocabulary)
    decays = []
    while pending and pending[-1] == ",":
        pending.pop()
        if pending and pending[-1] == "(":
            pending.pop()
            decays.append(_enclosed(pending, vocabulary, depth + 1))
        else:
            decays.append(_single(pending, vocabulary))
    final = {pdg for leg in core.final for pdg in leg.pdg_ids}
    for decay in decays:
        if len(decay.initial) != 1:
            raise ProcessError(f"the decay {decay.text!r} must have one particle before '>'")
        if final.isdisjoint(decay.initial[0].pdg_ids):
            raise ProcessError(
                f"the decay {decay.text!r} matches no final particle of {core.text!r}; put the decay of "
                "a decay product in parentheses with its parent, as in '(t > b w+, w+ > e+ ve)'"
            )
        check_resonances(core.final, decay.initial[0], vocabulary.model)
        if core.squared_orders or decay.squared_orders:
            raise ProcessError("squared coupling orders, such as QED^2, are not supported in a decay chain")
    texts = [f"({decay.text})" if decay.decays else decay.text for decay in decays]
    return replace(core, decays=tuple(decays), text=", ".join([core.text, *texts]))


def _enclosed(pending: list[str], vocabulary: Vocabulary, depth: int) -> ProcessDefinition:
    """A decay in parentheses. What follows them belongs to it, as in '(t > b e+ ve) / h'."""
    if len(pending) > 2 and pending[-2] == ")" and not {pending[-1], pending[-3]} & set("(),"):
        pending[-3:] = [")", f"{pending[-1]} {pending[-3]}"]
    decay = _chain(pending, vocabulary, depth)
    if not pending or pending.pop() != ")":
        raise ProcessError("a decay's '(' has no matching ')'")
    if pending and pending[-1] not in "(),":
        raise ProcessError(
            f"unexpected {pending[-1]!r} after a decay with decays of its own; MadGraph ignores it there, so "
            "delete it, or move it to the step that it is meant for"
        )
    return decay


def _single(pending: list[str], vocabulary: Vocabulary) -> ProcessDefinition:
    if not pending or pending[-1] in "(),":
        place = f"before {pending[-1]!r}" if pending else "at the end of the text"
        raise ProcessError(f"expected a process such as 'g g > t t~' {place}")
    original = pending.pop()
    line, orders = extract_orders(original, vocabulary.model)
    legs, *exclusions = _EXCLUSION_MARK.split(line)
    if any(">" in part for part in exclusions):
        raise ProcessError(f"in {original!r}, '/', '$' and '$$' must follow the final particles")
    parts = legs.split(">")
    if len(parts) not in (2, 3) or not all(part.strip() for part in parts):
        raise ProcessError(
            f"{original!r} is not of the form 'initial > final' or 'initial > s-channel > final'"
        )
    initial, final = vocabulary.legs(parts[0]), vocabulary.legs(parts[-1])
    if len(initial) > 2:
        raise ProcessError(f"{original!r} has {len(initial)} initial particles; a process has one or two")
    if len(initial) + len(final) < 3:
        raise ProcessError(f"{original!r} has two particles; a process has at least three")
    check_polarisations([leg for leg, _ in final], vocabulary.model)

    excluded: dict[str, dict[str, tuple[int, ...]]] = {"/": {}, "$": {}, "$$": {}}
    for mark, names in zip(exclusions[::2], exclusions[1::2], strict=True):
        excluded["".join(mark.split())] |= vocabulary.group(names, f"after {mark!r}")
    particles = vocabulary.model.interactions.particles
    # A `$` changes no kernel, so only the text tells such processes apart. Its labels are spelt out.
    vetoed = frozenset(pdg for members in excluded["$"].values() for pdg in members)
    excluded["$"] = {particles[pdg].name: (pdg,) for pdg in vetoed}
    required = vocabulary.alternatives(parts[1]) if len(parts) == 3 else {}

    words = [*(name for _, name in initial), ">"]
    if required:
        words += [" | ".join(required), ">"]
    words += [name for _, name in final]
    for mark, group in excluded.items():
        words += [mark, *sorted(group)] if group else []
    forbidden = {pdg for members in excluded["/"].values() for pdg in members}
    return ProcessDefinition(
        initial=_choices(initial),
        final=_choices(final),
        amplitude_orders=orders.amplitude,
        squared_orders=orders.squared,
        forbidden=frozenset(forbidden | {particles[pdg].anti for pdg in forbidden}),
        forbidden_s_channels=frozenset(pdg for members in excluded["$$"].values() for pdg in members),
        vetoed_resonances=vetoed,
        required_s_channels=tuple(required.values()),
        text=" ".join([*words, *orders.words]),
    )


def _choices(legs: Sequence[tuple[LegChoice, str]]) -> tuple[LegChoice, ...]:
    return tuple(leg for leg, _ in legs)
