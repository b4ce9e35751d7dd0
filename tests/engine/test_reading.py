"""Columns as the libraries of an analysis hold them."""

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import vector

from sigmakin.api.reading import ColumnReader
from sigmakin.errors import BatchError
from support import assert_close, back_to_back, boost, random_events, scattering

READER = ColumnReader(4, 2)
TILTED = boost(scattering([0, 5, 173, 80], 900.0, np.linspace(0.2, 3, 9)), [0.2, 0.3, -0.4])
CARTESIAN = dict(zip(("E", "px", "py", "pz"), np.moveaxis(TILTED, -1, 0), strict=True))
VECTORS = vector.array(CARTESIAN)
POLAR = {name: getattr(VECTORS, name) for name in ("pt", "eta", "phi", "mass")}


def jagged(fields):
    return ak.zip({name: np.asarray(each).tolist() for name, each in fields.items()})


def table(fields):
    return pa.table({name: each.tolist() for name, each in fields.items()})


RECORDS = {
    "dictionary": lambda fields: fields,
    "structured array": lambda fields: np.rec.fromarrays(list(fields.values()), names=list(fields)),
    "vector array": vector.array,
    "awkward": jagged,
    "awkward with more fields": lambda fields: jagged(fields | {"charge": np.ones((9, 4), int)}),
    "awkward record of lists": lambda fields: ak.Array(
        {name: each.tolist() for name, each in fields.items()}
    ),
    "regular awkward": ak.zip,
    "vector awkward": lambda fields: vector.Array(jagged(fields)),
    "selected awkward": lambda fields: ak.concatenate([jagged(fields)] * 2)[np.arange(9, 18)],
    "long data frame": lambda fields: ak.to_dataframe(jagged(fields)),
    "Python's records": lambda fields: jagged(fields).to_list(),
    "Arrow lists": lambda fields: pa.array(jagged(fields).to_list()),
    "Arrow of awkward": lambda fields: ak.to_arrow(jagged(fields)),
    "Arrow chunks": lambda fields: pa.chunked_array(
        [jagged(fields).to_list()[:4], jagged(fields).to_list()[4:]]
    ),
    "Arrow table": table,
    "series": lambda fields: pa.array(jagged(fields).to_list()).to_pandas(),
    "series of Arrow": lambda fields: pa.array(jagged(fields).to_list()).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "data frame": lambda fields: table(fields).to_pandas(),
    "polars series": lambda fields: pl.Series(jagged(fields).to_list()),
    "polars frame": lambda fields: pl.from_arrow(table(fields)),
}
LISTS = {
    "awkward": lambda: ak.Array(TILTED.tolist()),
    "regular awkward": lambda: ak.Array(TILTED),
    "flat awkward": lambda: ak.Array(TILTED.reshape(9, 16).tolist()),
    "tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(TILTED),
    "series of matrices": lambda: pd.Series(list(TILTED)),
    "wide data frame": lambda: pd.DataFrame(TILTED.reshape(9, 16)),
    "polars": lambda: pl.Series(TILTED.tolist()),
}


@pytest.mark.parametrize("fields", [CARTESIAN, POLAR], ids=["cartesian", "polar"])
@pytest.mark.parametrize("kind", RECORDS)
def test_records(kind, fields):
    np.testing.assert_allclose(READER.read("momenta", RECORDS[kind](fields)), TILTED, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kind", LISTS)
def test_lists(kind):
    np.testing.assert_array_equal(READER.read("momenta", LISTS[kind]()).reshape(9, 4, 4), TILTED)


@pytest.mark.parametrize("names", ["x y z t", "rho phi theta tau", "px py eta M", "PT Phi pz Energy"])
def test_any_of_vectors_coordinates_in_any_case(names):
    fields = {name: getattr(VECTORS, name if name == "M" else name.lower()) for name in names.split()}
    np.testing.assert_allclose(READER.read("momenta", fields), TILTED, rtol=0, atol=1e-11)


def test_a_vertex_is_not_taken_for_a_momentum():
    place = dict.fromkeys("XYZT", np.ones((9, 4)))
    assert_close(READER.read("momenta", place | POLAR), READER.read("momenta", POLAR))


@pytest.mark.parametrize("masses", [(0, 0), (0.1, 5)])
@pytest.mark.parametrize("direction", [1, -1])
def test_beams_without_a_finite_eta_follow_from_the_balance(masses, direction):
    momenta = scattering([*masses, 173, 80], 900.0, [0.5, 2.0])
    momenta[:, :2] = np.stack(back_to_back(900.0, masses, np.array([[0, 0, direction]])), axis=1)
    momenta = boost(momenta, [0, 0, 0.6])
    vectors = vector.array(dict(zip(CARTESIAN, np.moveaxis(momenta, -1, 0), strict=True)))
    read = READER.read("momenta", {name: getattr(vectors, name) for name in POLAR})
    np.testing.assert_allclose(read, momenta, rtol=0, atol=1e-9)


@pytest.mark.parametrize("wrap", [list, ak.Array, pa.array, pd.Series])
@pytest.mark.parametrize("as_records", [False, True])
@pytest.mark.parametrize(("gap", "words"), [(None, "a null"), (slice(3), "a list of 3 where one of 4")])
def test_a_gap_is_refused_by_row_or_is_nan(wrap, as_records, gap, words):
    rows = jagged(CARTESIAN).to_list() if as_records else TILTED.tolist()
    rows[5] = gap and rows[5][gap]
    with pytest.raises(BatchError, match=f"row 5 of the column 'momenta' holds {words}"):
        READER.read("momenta", wrap(rows))
    expected = np.where(np.arange(9)[:, None, None] == 5, np.nan, TILTED)
    for reader in (READER._replace(refuses=False), READER._replace(weight=np.arange(9) - 5)):
        np.testing.assert_array_equal(reader.read("momenta", wrap(rows)), expected)


@pytest.mark.parametrize(
    "wrap",
    [
        *(list, pa.array, ak.Array, pl.Series),
        lambda values: pd.Series(values, dtype="Int32"),
        lambda values: np.ma.masked_equal([value or 0 for value in values], 0),
    ],
)
def test_a_missing_index_never_becomes_a_number(wrap):
    column = wrap([1, None, 2])
    with pytest.raises(BatchError, match="row 1 of the column 'subprocess'"):
        READER.read("subprocess", column)
    np.testing.assert_array_equal(READER._replace(refuses=False).read("subprocess", column), [1, np.nan, 2])


def test_a_spin_vector_may_be_a_record_and_may_be_missing():
    vectors = ak.mask(jagged(POLAR)[:, 2], np.arange(9) != 4)
    expected = np.where(np.arange(9)[:, None] == 4, np.nan, TILTED[:, 2])
    np.testing.assert_allclose(READER.read("spin_vector", vectors), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "column", "words"),
    [
        ("momenta", {name: POLAR[name] for name in ("pt", "eta", "phi")}, "fields pt, eta, phi; give"),
        ("momenta", VECTORS[:, 0], r"shape \(9,\); give \(events, particles\)"),
        ("momenta", pa.array([["a"] * 16]), "lists of numbers"),
        ("momenta", [[object()] * 16], "not an array of numbers"),
        ("weight", VECTORS[:, 0], "holds records"),
        ("weight", pd.Series(["a"]), "one number per row"),
    ],
)
def test_what_cannot_be_read_is_named(name, column, words):
    with pytest.raises(BatchError, match=words):
        READER.read(name, column)


def test_a_bridge_takes_reconstructed_events(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 6)
    vectors = vector.array(dict(zip(CARTESIAN, np.moveaxis(momenta, -1, 0), strict=True)))
    events = jagged({name: getattr(vectors, name) for name in POLAR})
    expected = bridge.sequence(momenta).me
    assert_close(bridge.sequence(events, alpha_s=ak.Array([0.118] * 6)).me, expected)
    tops = events[:, 2:][events[:, 2:].pt > np.array([0, 0, 1e9, 0, 0, 0])]
    expected[2] = np.nan
    me = bridge.sequence(bridge.project(tops, invalid="nan"), invalid="nan").me
    np.testing.assert_allclose(me, expected, rtol=1e-10)
    assert bridge.project(tops[:0]).shape == (0, 4, 4)
