"""Counter-based random numbers: Philox4x32-10 (Salmon et al., SC11), traced into kernels."""

from sigmakin.kernel.trace import Integer, Value, cast

_LOW = 0xFFFFFFFF
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85

# Each use of randomness has a draw number of its own, so none depends on another.
ACCEPTANCE, SELECTION, PHASE_SPACE = 0, 1, 2  # phase space takes all the numbers from its own up


def philox(counter: tuple[Integer, Integer, Integer, Integer], key: tuple[Integer, Integer]) -> list[Integer]:
    """Four 32-bit words in, four out."""
    first, second, third, fourth = counter
    for _ in range(10):
        left, right = first * _MULTIPLIERS[0], third * _MULTIPLIERS[1]
        first, second = _xor(right >> 32, second, key[0]), right & _LOW
        third, fourth = _xor(left >> 32, fourth, key[1]), left & _LOW
        key = (key[0] + _KEY_STEPS[0]) & _LOW, (key[1] + _KEY_STEPS[1]) & _LOW
    return [first, second, third, fourth]


def _xor(first: Integer, second: Integer, third: Integer) -> Integer:
    words = sorted((first, second, third), key=lambda word: not isinstance(word, Value))
    return words[0] ^ words[1] ^ words[2]  # type: ignore[operator]


def uniform_pair(seed: Value, event: Value, draw: Integer) -> tuple[Value, Value]:
    """Two numbers in [0, 1) with 53 random bits each, which depend on nothing but the arguments."""
    words = philox((event & _LOW, event >> 32, draw, 0), (seed & _LOW, seed >> 32))
    first, second = (
        cast((high << 21) + (low >> 11), "f64") * 2.0**-53 for high, low in (words[:2], words[2:])
    )
    return first, second
