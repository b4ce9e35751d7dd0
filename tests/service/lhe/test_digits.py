import numpy as np

from sigmakin_service.lhe.digits import REAL, format_reals


def formatted(values):
    out = np.empty(len(values), REAL)
    format_reals(np.array(values), out)
    return out.tobytes().decode().split()


def test_agrees_with_printf_over_the_whole_range():
    random = np.random.default_rng(1)
    values = random.normal(size=2000) * 10.0 ** random.integers(-300, 300, 2000)
    assert formatted(values) == [f"{value:+.10e}" for value in values]


def test_powers_of_ten_and_their_neighbours():
    powers = np.array([float(f"1e{exponent}") for exponent in range(-300, 301)])
    values = [0.0, 9.99999999996, *powers, *np.nextafter(powers, 0), *np.nextafter(powers, np.inf)]
    assert formatted(values) == [f"{value:+.10e}" for value in values]


def test_extremes_stay_numbers():
    tiny, huge = map(float, formatted([5e-324, -1.7e308]))
    assert abs(tiny) < 1e-310
    assert huge == -1.7e308
