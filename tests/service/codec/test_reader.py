import contextlib
import io
import random

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from service.wire import arrow, fixed_lists
from sigmakin.api.reading import ColumnReader
from sigmakin.errors import BatchError, InputError
from sigmakin_service.codec import reader
from sigmakin_service.codec.reader import BatchLimits, IrregularBatch, view_batch
from sigmakin_service.errors import NotArrowError, TooLargeError

LIMITS = BatchLimits(rows=100_000, decoded_bytes=1 << 20, schema_bytes=1 << 16)
MOMENTA = np.random.default_rng(0).normal(size=(37, 5, 4))
WEIGHT = np.arange(1.0, 38)
PLAIN = pa.table({"momenta": fixed_lists(MOMENTA), "weight": WEIGHT})
FLOAT = pa.float64()


def decode(body, limits=LIMITS):
    view = memoryview(body)
    plain = view_batch(view, limits)
    return plain.columns if plain else IrregularBatch(view, limits).columns(ColumnReader(5, 2))


def with_momenta(momenta, **columns):
    return arrow(pa.table({"momenta": momenta, "weight": WEIGHT} | columns))


def permuted_tensor():
    kind = pa.fixed_shape_tensor(FLOAT, [4, 5], permutation=[1, 0])
    return pa.ExtensionArray.from_storage(kind, fixed_lists(MOMENTA.transpose(0, 2, 1).reshape(37, 20)))


VIEWED = {
    "nested": arrow(PLAIN),
    "flat": with_momenta(fixed_lists(MOMENTA.reshape(37, 20))),
    "tensor": with_momenta(pa.FixedShapeTensorArray.from_numpy_ndarray(MOMENTA)),
    "list": with_momenta(MOMENTA.reshape(37, 20).tolist()),
    "list of lists": with_momenta(MOMENTA.tolist()),
    "large list": with_momenta(pa.array(MOMENTA.tolist(), pa.large_list(pa.large_list(FLOAT)))),
    "list view": with_momenta(pa.array(MOMENTA.tolist(), pa.list_view(pa.list_(FLOAT, 4)))),
    "file": arrow(PLAIN, pa.ipc.new_file),
    "slice": arrow(pa.concat_tables([PLAIN, PLAIN]).combine_chunks().slice(37)),
    "dictionary": with_momenta(fixed_lists(MOMENTA), weight=pa.array(WEIGHT).dictionary_encode()),
    "integer weights": with_momenta(fixed_lists(MOMENTA), weight=WEIGHT.astype(np.int16)),
    "version 4": arrow(PLAIN, metadata_version=pa.ipc.MetadataVersion.V4),
}
COPIED = {
    "batches": arrow(PLAIN, chunk=10),
    "lz4": arrow(PLAIN, compression="lz4"),
    "zstd file": arrow(PLAIN, pa.ipc.new_file, chunk=20, compression="zstd"),
    "permuted tensor": with_momenta(permuted_tensor()),
}
BODIES = VIEWED | COPIED


@pytest.mark.parametrize("layout", BODIES)
def test_every_layout_gives_the_same_numbers(layout):
    columns = decode(BODIES[layout])
    assert_array_equal(columns["momenta"].reshape(37, 5, 4), MOMENTA)
    assert_array_equal(columns["weight"], WEIGHT)
    assert np.shares_memory(columns["momenta"], np.frombuffer(BODIES[layout], np.uint8)) == (layout in VIEWED)


@pytest.mark.parametrize("layout", ["nested", "flat", "tensor"])
def test_fixed_layouts_bypass_pyarrow(layout):
    assert view_batch(memoryview(BODIES[layout]), LIMITS)


@pytest.mark.parametrize("layout", BODIES)
@pytest.mark.parametrize("chunk", [1, 10])
def test_record_batches_are_joined_inside_a_body_that_may_be_written(layout, chunk):
    opened = pa.ipc.open_file if "file" in layout else pa.ipc.open_stream
    table = opened(BODIES[layout]).read_all().select(["weight", "momenta"])
    body = bytearray(arrow(table, chunk=chunk))
    columns = decode(body)
    assert_array_equal(columns["momenta"].reshape(37, 5, 4), MOMENTA)
    assert_array_equal(columns["weight"], WEIGHT)
    in_place = np.shares_memory(columns["momenta"], np.frombuffer(body, np.uint8))
    assert in_place == ("list" not in layout and layout != "permuted tensor")


def test_a_null_in_a_later_record_batch_is_refused_by_row():
    rows = MOMENTA.reshape(37, 20).tolist()
    rows[25][3] = None
    table = pa.table({"momenta": pa.array(rows, pa.list_(FLOAT, 20))})
    with pytest.raises(BatchError, match="row 25 "):
        decode(bytearray(arrow(table, chunk=10)))


def test_polars():
    polars = pytest.importorskip("polars")
    for momenta in (MOMENTA, MOMENTA.tolist()):
        frame = polars.DataFrame({"momenta": momenta, "weight": WEIGHT})
        for write in (frame.write_ipc, frame.write_ipc_stream):
            for compression in ("uncompressed", "lz4", "zstd"):
                columns = decode(write(None, compression=compression).getvalue())
                assert_array_equal(columns["momenta"], MOMENTA)
                assert_array_equal(columns["weight"], WEIGHT)


def test_pandas_with_cut_rows_and_a_filter():
    pandas = pytest.importorskip("pandas")
    momenta = MOMENTA.reshape(37, 20).copy()
    momenta[0] = np.nan
    frame = pandas.DataFrame(
        {"momenta": list(momenta), "weight": range(37), "alpha_s": [np.nan] + [0.1] * 36}
    )
    file = io.BytesIO()
    frame[frame.weight != 5].to_feather(file)
    columns = decode(file.getvalue())
    assert_array_equal(columns["momenta"][1:], np.delete(MOMENTA, [0, 5], axis=0))
    assert_array_equal(columns["weight"], np.delete(np.arange(37), 5))
    assert set(columns) == {"momenta", "weight", "alpha_s"}


def test_awkward():
    awkward = pytest.importorskip("awkward")
    for momenta in (MOMENTA, MOMENTA.tolist()):
        columns = decode(arrow(awkward.to_arrow_table(awkward.Array({"momenta": momenta, "weight": WEIGHT}))))
        assert_array_equal(columns["momenta"], MOMENTA)
        assert_array_equal(columns["weight"], WEIGHT)


@pytest.mark.parametrize("hole", [None, [], [None] * 5, [[1.0, None, 2.0, 3.0]] * 5, [[1.0]] * 5])
def test_a_hole_is_refused_by_row_unless_the_weight_is_zero(hole):
    momenta = MOMENTA.tolist()
    momenta[11] = hole
    with pytest.raises(BatchError, match="row 11 of the column 'momenta'"):
        decode(with_momenta(momenta))
    columns = decode(with_momenta(momenta, weight=WEIGHT - 12))
    assert_array_equal(np.delete(columns["momenta"], 11, axis=0), np.delete(MOMENTA, 11, axis=0))


def test_a_null_inside_fixed_lists_is_found():
    values = pa.array(MOMENTA.ravel(), mask=np.arange(740) == 3 * 20 + 7)
    with pytest.raises(BatchError, match=r"row 3 .* null"):
        decode(with_momenta(pa.FixedSizeListArray.from_arrays(values, 20)))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (PLAIN.rename_columns(["momenta", "weigth"]), "unknown column 'weigth'"),
        (PLAIN.append_column("weight", pa.array(WEIGHT)), "'weight' is there twice"),
        (PLAIN.drop_columns("momenta"), "'momenta' is missing"),
        (PLAIN.append_column("gs", pa.array(["1"] * 37)), "'gs' has type string"),
        (PLAIN.append_column("gs", pa.array([1.0] * 36 + [None])), "row 36 of the column 'gs' holds a null"),
        (pa.table({"momenta": WEIGHT}), "lists of numbers"),
    ],
)
def test_bad_columns_are_named(table, words):
    with pytest.raises(BatchError, match=words):
        decode(arrow(table))


@pytest.mark.parametrize("table", [PLAIN.slice(0, 0), pa.table({"momenta": []})])
def test_no_rows(table):
    assert decode(arrow(table))["momenta"].shape == (0, 5, 4)


@pytest.mark.parametrize("layout", ["nested", "batches", "file"])
def test_a_cut_at_any_message_boundary_or_between_is_noticed(layout):
    body = BODIES[layout]
    for size in (*range(0, len(body), 8), *range(len(body) - 16, len(body))):
        with pytest.raises(NotArrowError):
            decode(body[:size])


def test_a_second_stream_is_not_dropped():
    with pytest.raises(NotArrowError, match="one stream"):
        decode(BODIES["nested"] * 2)


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_declared_sizes_are_refused_before_they_are_allocated(writer):
    inflating = arrow(pa.table({"momenta": fixed_lists(np.zeros((50_000, 20)))}), writer, compression="zstd")
    endless = arrow(pa.table({"momenta": pa.nulls(2_000_000_000)}), writer)
    wordy = arrow(PLAIN.replace_schema_metadata({"note": "x" * 200_000}), writer)
    assert len(inflating) + len(endless) < 3000
    for body, words in ((inflating, "8000000 bytes"), (endless, "2000000000 rows"), (wordy, "metadata")):
        assert not view_batch(memoryview(body), LIMITS)
        with pytest.raises(TooLargeError, match=words):
            IrregularBatch(memoryview(body), LIMITS)


def test_the_number_of_record_batches_is_bounded(monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_BATCHES", 3)
    with pytest.raises(TooLargeError, match="record batches"):
        decode(BODIES["batches"])


def test_damaged_bodies_are_refused_or_read_as_pyarrow_reads_them():
    rng, compared = random.Random(1), 0
    for _ in range(3000):
        body = bytearray(rng.choice(list(BODIES.values())))
        for _ in range(rng.randint(1, 3)):
            position = rng.choice([rng.randrange(700), -rng.randrange(1, 400)])
            body[position] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        with contextlib.suppress(InputError):
            columns = decode(body)
            if view_batch(memoryview(body), LIMITS):
                for name, column in (
                    IrregularBatch(memoryview(body), LIMITS).columns(ColumnReader(5, 2)).items()
                ):
                    assert columns[name].tobytes() == column.tobytes()
                compared += 1
    assert compared > 100


@pytest.mark.parametrize("batches", [0, 1, 2])
@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize(
    "kind",
    [
        pa.fixed_shape_tensor(FLOAT, [5, 4]),
        pa.fixed_shape_tensor(FLOAT, [4, 5], permutation=[1, 0]),
        pa.list_(pa.fixed_shape_tensor(FLOAT, [4])),
        pa.list_(pa.fixed_shape_tensor(FLOAT, [4]), 5),
    ],
    ids=["tensor", "permuted tensor", "list of tensors", "fixed list of tensors"],
)
def test_tensors_without_rows_are_an_empty_batch(kind, writer, batches):
    empty = pa.record_batch({"momenta": pa.nulls(0, kind), "subprocess": pa.nulls(0, pa.int32())})
    sink = io.BytesIO()
    with writer(sink, empty.schema) as out:
        for _ in range(batches):
            out.write_batch(empty)
    shapes = {name: column.shape for name, column in decode(sink.getvalue()).items()}
    assert shapes == {"momenta": (0, 5, 4), "subprocess": (0,)}
