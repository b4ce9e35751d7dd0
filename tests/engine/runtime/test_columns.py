import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sigmakin.errors import BatchError
from support import assert_close, assert_identical, assert_shares, random_events


@pytest.mark.parametrize("process", ["e+ e- > w+ w-", "g u > a u"])
def test_the_terms_of_single_helicities_add_up_and_are_those_chosen_from(shared_bridge, process):
    bridge = shared_bridge(process)
    event, count = random_events(bridge, 1), len(bridge.subprocesses[0].helicities)
    *terms, total = bridge.sequence(event.repeat(count + 1, axis=0), helicity=[*range(count), -1]).me
    assert_close([sum(terms), total], bridge.sequence(event).me[0])
    assert np.count_nonzero(terms) <= bridge.subprocesses[0].good_helicities < count
    assert_shares(bridge, event, "rndhel", np.array(terms))
    assert bridge.sequence(event, helicity=3, rndhel=0.9).helicity_index == [3]


def test_a_helicity_is_checked(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 2)
    for bad in (16, -2):
        with pytest.raises(BatchError, match=f"row 1: helicity is {bad}"):
            bridge.sequence(momenta, helicity=[15, bad])
    with pytest.raises(BatchError, match="use sequence"):
        bridge.unweight(momenta, helicity=0)


@pytest.mark.parametrize("events", [0, 1, 70])
def test_a_parquet_column_of_nested_lists_is_read(shared_bridge, tmp_path, events):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 70)[:events]
    lists = pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(momenta.ravel(), 4), 4)
    pq.write_table(pa.table({"momenta": lists}), tmp_path / "events.parquet", row_group_size=32)
    table = pq.read_table(tmp_path / "events.parquet")
    plain = table["momenta"].cast(pa.list_(pa.list_(pa.float64())))
    for column in (table["momenta"], plain, table.to_pandas()["momenta"], table["momenta"].to_numpy()):
        assert_identical(bridge.sequence(column), bridge.sequence(momenta))
    assert_identical(bridge.sequence(lists[3:9]), bridge.sequence(momenta[3:9]))


def test_lists_of_different_lengths_are_refused(shared_bridge):
    ragged = pa.array([[1.0] * 15, [1.0] * 17])
    for column in (ragged, ragged.to_pandas()):
        with pytest.raises(BatchError, match="momenta"):
            shared_bridge("g g > t t~").sequence(column)


@pytest.mark.parametrize(("real", "energy"), [(np.float32, 3e3), (np.float32, 2e4), (np.float64, 1e5)])
def test_a_wrong_vector_mass_is_refused_at_any_energy(shared_bridge, real, energy):
    bridge = shared_bridge("e+ e- > w+ w-")
    right = random_events(bridge, energy=energy)
    assert_close(bridge.sequence(right.astype(real)).me, bridge.sequence(right).me, 2e-2)
    lighter = shared_bridge("e+ e- > w+ w-", parameters={"MZ": 87.0})
    with pytest.raises(BatchError, match="particle 2 of momenta is off shell"):
        bridge.sequence(random_events(lighter, energy=energy).astype(real))
