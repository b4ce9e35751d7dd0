"""The colour representations and colour tensors that a UFO model may use."""

from functools import lru_cache

from sigmakin.model.model import Structure
from sigmakin.model.structures import Expansion

REPRESENTATIONS = (1, 3, -3, 8)
_TENSORS = {"Identity": "cc", "T": "ccc", "f": "ccc", "d": "ccc"}


@lru_cache(maxsize=1 << 10)
def color_structure(text: str, colors: tuple[int, ...] = ()) -> Structure:
    return Expansion("colour", _TENSORS).of(text)
