import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from sigmakin_service.codec.arrays import jagged, lists_with_nulls, nested


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_fields_of_packed_records_keep_their_numbers(dtype, rows):
    records = np.zeros(rows, [("before", "i1"), ("one", dtype), ("many", dtype, (3, 2))])
    random = np.random.default_rng(rows)
    for name in ("one", "many"):
        records[name] = random.integers(100, size=records[name].shape)
        for numbers in (records[name], records[name][::-1], np.asfortranarray(records[name])):
            assert nested(numbers).to_pylist() == numbers.tolist()


def test_lists_of_varied_length():
    lists = jagged(np.array([2, 0, 1]), {"pairs": np.arange(6).reshape(3, 2)})
    assert lists["pairs"].to_pylist() == [[[0, 1], [2, 3]], [], [[4, 5]]]


@pytest.mark.parametrize("dtype", [np.dtype(bool), np.dtype(float).newbyteorder()])
def test_what_arrow_lays_out_differently_is_refused(dtype):
    with pytest.raises(TypeError, match="does not lay out"):
        nested(np.ones(3, dtype))


def test_events_reach_parquet_without_loading_pandas(tmp_path):
    script = """if True:
        import sys
        from sigmakin_service.cli import main
        outputs = ["-o", "a.parquet", "-o", "a.lhe"]
        main(["generate", "e+ e- > mu+ mu-", "--energy", "50", "--events", "20", *outputs])
        main(["reweight", "a.lhe", "--set", "WZ=2", "-o", "b.parquet"])
        sys.exit("pandas" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert [pq.read_metadata(tmp_path / name).num_rows for name in ("a.parquet", "b.parquet")] == [20, 20]


@pytest.mark.parametrize("rows", [[], [[], []], [[1.5, None, -np.inf], [], [None] * 6 + [0.0, 2.0]]])
def test_a_missing_number_is_a_null(rows):
    assert lists_with_nulls(rows).to_pylist() == rows
