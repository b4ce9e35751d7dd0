"""Standard output and standard error on terminals that know only Latin-1 or ASCII."""

import codecs
import io
import sys
import unicodedata

_HANDLER = "sigmakin.spell_out"
_SPELLINGS = {"±": "+-", "²": "^2", "³": "^3", "×": "x", "−": "-", "√": "sqrt ", "→": "->", "µ": "u"}
_SPELLINGS |= {"≤": "<=", "≥": ">=", "…": "..."}


def spell_out_missing_characters() -> None:
    """From now on, a character that a stream's encoding lacks is printed as ASCII: α_s as alpha_s."""
    codecs.register_error(_HANDLER, _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_spelling, error.object[error.start : error.end])), error.end


def _spelling(character: str) -> str:
    match unicodedata.name(character, "").split():
        case ["GREEK", "SMALL", "LETTER", letter]:
            return letter.lower()
        case ["GREEK", "CAPITAL", "LETTER", letter]:
            return letter.title()
    return _SPELLINGS.get(character) or character.encode("ascii", "backslashreplace").decode()
