import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sigmakin.api.results import Evaluation
from sigmakin_service.codec.replies import (
    decode_columns,
    decode_result,
    decode_timing,
    encode_result,
    encode_timing,
)
from sigmakin_service.codec.writer import PIECE_BYTES, GatheredRows, pieces, write_stream

COLUMN = st.tuples(st.sampled_from(["f8", "f4", "i8", "i4", "u1"]), st.lists(st.integers(1, 5), max_size=2))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 70), st.lists(COLUMN, min_size=1, max_size=4), st.binary(max_size=300))
def test_pyarrow_reads_what_is_written(rows, layout, note):
    rng = np.random.default_rng(rows)
    columns = {
        f"c{n}": rng.integers(0, 99, (rows, *shape)).astype(kind) for n, (kind, shape) in enumerate(layout)
    }
    table = pa.ipc.open_stream(b"".join(write_stream(columns, (b"note", note)))).read_all()
    table.validate(full=True)
    assert table.to_pydict() == {name: column.tolist() for name, column in columns.items()}
    assert table.schema.metadata == {b"note": note}
    decoded, value = decode_columns(bytearray(b"".join(write_stream(columns, (b"note", note)))))
    assert value == note
    for name, column in columns.items():
        assert_array_equal(decoded[name], column, strict=True)


def test_gathered_rows_are_written_in_bounded_pieces():
    momenta = np.random.default_rng(1).random((30_000, 5, 4), np.float32)
    for index in (np.arange(0), np.array([7, 9]), np.arange(1, 30_000, 2)):
        sent = list(pieces(write_stream({"momenta": GatheredRows(momenta, index), "index": index})))
        assert max(map(len, sent)) <= PIECE_BYTES
        assert b"".join(sent) == b"".join(
            write_stream({"momenta": momenta[index].astype(float), "index": index})
        )


def test_large_arrays_are_not_copied():
    momenta = np.ones((300, 4, 4))
    assert any(
        np.shares_memory(np.frombuffer(part, np.uint8), momenta) for part in write_stream({"m": momenta})
    )


def test_an_abnormal_result_is_null_on_the_wire_and_nan_in_the_client():
    me = np.array([1.0, np.nan, 3.0])
    body = b"".join(encode_result(Evaluation(me, helicity_index=np.arange(3))))
    assert pa.ipc.open_stream(body).read_all().to_pydict() == {
        "me": [1, None, 3],
        "helicity_index": [0, 1, 2],
    }
    assert_array_equal(decode_result(bytearray(body), {}, "sequence").me, me)


def test_timing_survives_entries_that_a_proxy_adds():
    assert decode_timing(encode_timing({"queue": 0.25}) + b', cache;desc="miss"') == {"queue": 0.25}
