import numpy as np
import pytest

from sigmakin.runtime import host_copy


@pytest.mark.parametrize("rows", [0, 2, 1001])
def test_threads_copy_every_row_and_no_other(monkeypatch, rows):
    monkeypatch.setattr(host_copy, "_BYTES_PER_THREAD", 8)
    monkeypatch.setattr(host_copy, "available_cores", lambda: 3)
    source, whole = np.random.default_rng(1).random((rows, 5, 4)), np.zeros((rows + 2, 5, 4))
    host_copy.copy_rows(whole[1:-1], source)
    assert (whole[1:-1] == source).all() and not whole[[0, -1]].any()
