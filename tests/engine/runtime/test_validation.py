import numpy as np
import pytest

from sigmakin.errors import BatchError
from support import assert_close, assert_identical, random_events


@pytest.fixture
def bridge(shared_bridge):
    return shared_bridge("g g > t t~")


@pytest.fixture
def momenta(bridge):
    return random_events(bridge, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wieght": 1}, "unknown column 'wieght'"),
        ({"alpha_s": 0.1, "gs": 1}, "either alpha_s or gs"),
        ({"weight": [1, 2]}, r"weight has shape \(2,\)"),
        ({"weight": [1, np.inf, np.nan]}, "row 1: weight is inf"),
        ({"weight": [1j, 1, 1]}, "real numbers"),
        ({"weight": ["1", "1", "1"]}, "real numbers"),
        ({"weight": [1, [2], 3]}, "not an array of numbers"),
        ({"weight": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"alpha_s": [0.1, 0.1, -0.1]}, "row 2: alpha_s is -0.1"),
        ({"gs": np.nan}, "row 0: gs is nan"),
        ({"rndhel": [0, 1, 0]}, r"row 1: rndhel is 1.0; give a number in \[0, 1\)"),
        ({"rndacc": -1e-9}, "row 0: rndacc"),
        ({"subprocess": [0, 1, 0]}, "row 1: subprocess is 1; give an index from 0 to 0"),
        ({"subprocess": [0, 0, 2**32]}, "row 2: subprocess"),
        ({"subprocess": [0, -7, 0]}, "row 1: subprocess is -7"),
        ({"subprocess": [0, 0.5, 0]}, "row 1: subprocess is 0.5; give a whole number"),
        ({"subprocess": [0, np.nan, 0]}, "row 1: subprocess is nan"),
        ({"rnddiagram": 0.5}, "use sequence"),
        ({"max_weight": 0}, "max_weight is 0"),
        ({"max_weight": np.nan}, "max_weight is nan"),
        ({"seed": -1}, "seed is -1"),
        ({"seed": 1.5}, "seed is 1.5"),
        ({"first_event": 2**63}, "first_event"),
    ],
)
def test_a_bad_column_or_option_is_named(bridge, momenta, options, message):
    with pytest.raises(BatchError, match=message):
        bridge.unweight(momenta, **options)
    assert bridge.unweight(momenta).summary.events == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda event: event * [1, 1, np.nan, 1], "not finite"),
        (lambda event: event * 1.001, "particle 2 of momenta is off shell.*has mass 173 GeV"),
        (lambda event: -event, "particle 0 of momenta is off shell"),
        (lambda event: event * 0, "particle 0 of momenta is off shell"),
        (lambda event: event * 1e200, "off shell"),
        (lambda event: event[:, [1, 2, 3, 0]], "off shell"),
        (lambda event: event[[0, 1, 2, 2]], "not conserved"),
    ],
)
def test_a_bad_event_is_named_unless_its_weight_is_zero(bridge, momenta, damage, message):
    expected = bridge.sequence(momenta).me
    momenta[1] = damage(momenta[1])
    with pytest.raises(BatchError, match=f"row 1: .*{message}"):
        bridge.sequence(momenta)
    assert bridge.sequence(momenta, weight=[1, 0, 2]).me.tolist() == [expected[0], 0, expected[2]]


@pytest.mark.parametrize("shape", [(3, 3, 4), (3, 4, 3), (3, 15), (4, 4), (16,), ()])
def test_momenta_of_another_shape_are_refused(bridge, shape):
    with pytest.raises(BatchError, match="takes 4 particles of 4 numbers"):
        bridge.sequence(np.ones(shape))


def test_the_tolerance_follows_the_type_of_the_momenta(bridge, momenta):
    rough = momenta.copy()
    rough[:, [0, 2], 0] += 1.5e-3  # 1.5e-6 of the energy
    with pytest.raises(BatchError, match="1e-06 of the incoming energy"):
        bridge.sequence(rough)
    assert_close(bridge.sequence(rough.astype(np.float32)).me, bridge.sequence(momenta).me, 1e-2)
    rough[:, [0, 2], 0] += 1.5e-3
    with pytest.raises(BatchError, match="2e-06 of the incoming energy"):
        bridge.sequence(rough.astype(np.float32))


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def eight_byte_aligned(array):
    return np.concatenate([[0], array.ravel()])[1:].reshape(array.shape)


@pytest.mark.parametrize(
    "stored",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        misaligned,
        eight_byte_aligned,
        lambda array: array.astype(">f8"),
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: array.reshape(3, -1).squeeze(),
    ],
)
def test_the_layout_in_memory_does_not_matter(bridge, momenta, stored):
    alpha_s = np.array([0.1, 0.12, 0.14])
    expected = bridge.unweight(momenta, alpha_s=alpha_s, seed=1)
    assert_identical(bridge.unweight(stored(momenta), alpha_s=stored(alpha_s), seed=1), expected)


def test_the_default_coupling_is_the_cards(bridge, momenta):
    assert_close(bridge.sequence(momenta).me, bridge.sequence(momenta, alpha_s=0.118).me)
