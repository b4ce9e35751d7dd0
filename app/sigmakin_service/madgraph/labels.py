"""Follows a process card's `define` lines, which need the model to tell names, codes and labels apart."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import Model

Labels = dict[str, list[str]]
Alternatives = list[list[str]]  # `z | a` has two of one particle each, and `u d` has one of two

_NAME = re.compile(r"[^\s,(){}>/$|@=<]+")
_REQUIRED_S_CHANNELS = re.compile(r"(?<=>)[^>,=()/$^]+(?=>)")
_MAX_ALTERNATIVES = 64  # each `define` can square their number


@dataclass(frozen=True)
class Definition:
    """`define label = members / excluded`"""

    label: str
    members: tuple[str, ...]  # "|" separates alternatives
    excluded: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProcessLine:
    """A process as a bridge takes it."""

    text: str
    labels: Labels = field(default_factory=dict)
    number: int | None = None  # the IDPRUP of its events


def read_definition(arguments: str) -> Definition:
    kept, _, excluded = arguments.lower().replace("|", " | ").partition("/")
    words = kept.replace("=", " ", 1).split()
    if len(words) < 2 or "=" in "".join(words):
        raise ProcessError("expected a label and its particles, as in `define q = u d`")
    return Definition(words[0], tuple(words[1:]), tuple(excluded.replace("/", " ").split()))


def with_labels(text: str, definitions: Sequence[Definition], model: Model) -> ProcessLine:
    """Only the labels that the process uses are kept: MadGraph defines its usual ones whatever the model."""
    defined: dict[str, Alternatives] = {}
    for definition in definitions:
        if definition.label not in model.pdg_by_name:  # MadGraph drops it on importing such a model
            defined[definition.label] = _alternatives(definition, defined, model)

    def spelt_out(match: re.Match[str]) -> str:
        words = match[0].replace("|", " | ").split()
        if all(len(defined.get(word.lower(), [])) < 2 for word in words):
            return match[0]
        return f" {' | '.join(map(' '.join, _expand([word.lower() for word in words], defined)))} "

    text = _REQUIRED_S_CHANNELS.sub(spelt_out, text)
    names = {name for word in _NAME.findall(text.lower()) for name in (word, word.lstrip("123456789"))}
    used = {label: _unique(*choices) for label, choices in defined.items() if label in names}
    return ProcessLine(text, used)


def _alternatives(definition: Definition, defined: dict[str, Alternatives], model: Model) -> Alternatives:
    alternatives = _expand(definition.members, defined)
    if not definition.excluded:
        return alternatives
    excluded = set(_codes(_unique(*_expand(definition.excluded, defined)), model))
    return [[code for code in _codes(names, model) if code not in excluded] for names in alternatives]


def _expand(words: Sequence[str], defined: dict[str, Alternatives]) -> Alternatives:
    alternatives: Alternatives = []
    for is_bar, group in itertools.groupby(words, "|".__eq__):
        if not is_bar:
            combinations = itertools.product(*(defined.get(word, [[word]]) for word in group))
            alternatives += [_unique(*each) for each in itertools.islice(combinations, _MAX_ALTERNATIVES + 1)]
    if len(alternatives) > _MAX_ALTERNATIVES:
        raise ProcessError(f"{' '.join(words)[:100]!r} has more than {_MAX_ALTERNATIVES} alternatives")
    return alternatives


def _codes(names: Sequence[str], model: Model) -> list[str]:
    """One spelling for each particle. Names that the model lacks stay, for the bridge to refuse."""
    known = {name: (pdg,) for name, pdg in model.pdg_by_name.items()} | dict(model.labels)
    return _unique([str(code) for name in names for code in known.get(name, [name])])


def _unique(*groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*groups)))
