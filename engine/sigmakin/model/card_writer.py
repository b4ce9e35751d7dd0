"""Writes the param card of an event file: the model's values, and all else that a shower needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sigmakin.model.model import DecayTable, Particle
from sigmakin.model.slha import Card, CardLine, Section, plain_number
from sigmakin.model.source import CardKey, SourceParticle

_STANDARD_MODEL = {*range(1, 7), *range(11, 17), *range(21, 26)}  # every shower knows these
_UNSAFE = re.compile(r"[^ -~]|[<>&]")  # the card is embedded in XML, which showers read as plain text


def quantum_numbers(particle: SourceParticle, physical: Mapping[int, Particle]) -> Section | None:
    """The block that declares a new particle (arXiv:0712.3311). Pythia takes names from its comment."""
    if particle.pdg < 0 or particle.pdg in _STANDARD_MODEL or particle.pdg not in physical:
        return None
    names = " ".join(dict.fromkeys(physical[pdg].name for pdg in (particle.pdg, particle.anti)))
    rows = [
        CardLine(["1", f"{3 * particle.charge + 0.0:g}"], "3 times the electric charge"),
        CardLine(["2", str(particle.spin)], "2s + 1"),
        CardLine(["3", str(particle.color)], "colour representation"),
        CardLine(["4", str(int(particle.anti != particle.pdg))], "0 if it is its own antiparticle"),
    ]
    return Section("QNUMBERS", CardLine(["BLOCK", "QNUMBERS", str(particle.pdg)], names), rows)


def write_card(
    entries: Iterable[tuple[CardKey, float, str]],
    declarations: Iterable[Section],
    tables: Mapping[int, DecayTable],
    original: Card,
) -> str:
    """SLHA text for (key, value, comment) entries. What `original` has beyond them is kept."""
    own: dict[str, dict[CardKey, CardLine]] = defaultdict(dict)
    for key, value, comment in sorted(entries):
        own[key[0]][key] = CardLine([*(f"{index:>4}" for index in key[1]), _exact(value)], comment, key)
    widths = own.pop("DECAY", {})
    blocks = [section for section in original.sections if section.name not in ("DECAY", "XSECTION")]
    declared = [section.heading.words[2:3] for section in blocks if section.name == "QNUMBERS"]
    sections = [
        *(_merged_block(name, lines, blocks) for name, lines in own.items()),
        *(section for section in blocks if section.name not in own),
        *(section for section in declarations if section.heading.words[2:3] not in declared),
        *_decays(widths, tables, original),
        *(section for section in original.sections if section.name == "XSECTION"),
    ]
    lines = (
        _text(line, indent)
        for _, heading, rows in sections
        for line, indent in [(heading, ""), *((row, "  ") for row in rows)]
    )
    return "\n".join(lines) + "\n"


def _merged_block(name: str, lines: Mapping[CardKey, CardLine], blocks: Iterable[Section]) -> Section:
    """A block of the model, with the user's scale and further entries."""
    given = [section for section in blocks if section.name == name]
    scale = given[0].heading.words[2:] if given else []
    further = [row for section in given for row in section.rows if row.key not in lines]
    return Section(name, CardLine(["BLOCK", name, *scale], ""), [*lines.values(), *further])


def _decays(
    widths: Mapping[CardKey, CardLine], tables: Mapping[int, DecayTable], original: Card
) -> Iterator[Section]:
    given = original.decay_rows()
    for (_, code), line in widths.items():
        rows = _branching_ratios(tables[code[0]]) if code[0] in tables else given.get(code[0], [])
        yield Section("DECAY", line._replace(words=["DECAY", *line.words]), rows)
    for section in original.sections:
        key = section.heading.key
        if key and key not in widths and -key[1][0] not in tables and not original[key][0].is_auto:
            yield section


def _branching_ratios(table: DecayTable) -> list[CardLine]:
    total = sum(table.values())
    return [
        CardLine([f"{width / total:.6e}", str(len(products)), *map(str, products)], f"{width:.6e} GeV")
        for products, width in table.items()
    ]


def _exact(value: float) -> str:
    """With the digits to be read back exactly."""
    return f"{value:.6e}" if float(f"{value:.6e}") == value else f"{value:.16e}"


def _text(line: CardLine, indent: str) -> str:
    comment = " ".join(line.comment.split())
    text = " ".join(map(plain_number, line.words)) + (f" # {comment}" if comment else "")
    return indent + _UNSAFE.sub("_", text)
