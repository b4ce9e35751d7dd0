import random

import pytest

from sigmakin_service.lhe.list_directed import read_values


def test_every_spelling_gives_the_same_numbers():
    chance = random.Random(2)
    for _ in range(300):
        numbers = [float(f"{chance.uniform(-1, 1) * 10 ** chance.randint(-120, 120):.8e}") for _ in range(6)]
        words = [
            f"{x:{chance.choice('+-')}.8e}".replace("e", chance.choice(["E", "d", "Q", ""])) for x in numbers
        ]
        text = "".join(word + chance.choice([" ", ",", " , ", "\t", "\n", ",\n"]) for word in words)
        assert read_values((text + "text").encode().splitlines(), 0, 6)[0] == numbers


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (b"2*.5 9*1", [0.5, 0.5, 1]),
        (b"1,,2", [1]),
        (b"1 2/ 3", [1, 2]),
        (b"1 2x 3", [1]),
        (b"1 1e999 3", [1]),
    ],
)
def test_reading_stops_at_what_is_no_number(text, values):
    assert read_values([text], 0, 3) == (values, 1)
