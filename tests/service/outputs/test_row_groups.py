import io

import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sigmakin_service.codec.arrays import jagged, nested
from sigmakin_service.outputs.row_groups import JoinedFile, RowGroup

SHAPES = [(), (1,), (3,), (6, 4), (1, 1), (5, 2)]


def written(groups, factor=1.0):
    file = io.BytesIO()
    joined = JoinedFile(file)
    for columns in groups:
        joined.append(RowGroup.of(columns))
    joined.close(pa.table(groups[0]).schema, factor)
    return file.getvalue()


def random_numbers(random, dtype, shape):
    if np.dtype(dtype).kind == "f":
        return random.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    reach = min(10 ** int(random.integers(1, 11)), limits.max)
    kinds = random.integers(
        -reach - 1, reach, random.choice([1, 2, 3, 5, 9, 17, 33, 65, 129, 300]), endpoint=True
    )
    return random.choice(kinds, shape).astype(dtype)


def random_columns(random, rows):
    columns = {"weight": nested(random.normal(size=rows))}
    for dtype in ("i1", "i2", "i4", "f4", "f8"):
        for shape in SHAPES:
            counts = random.integers(*sorted(random.integers(0, 4, 2)), rows, endpoint=True)
            columns[f"fixed {dtype} {shape}"] = nested(random_numbers(random, dtype, (rows, *shape)))
            items = random_numbers(random, dtype, (counts.sum(), *shape))
            columns |= jagged(counts, {f"jagged {dtype} {shape}": items})
    return columns


@pytest.mark.parametrize("seed", range(8))
def test_two_independent_readers_get_back_columns_of_every_type_and_nesting(seed):
    random = np.random.default_rng(seed)
    groups = [random_columns(random, rows) for rows in (1, 8, *random.integers(2, 400, 3))]
    expected, file = pa.concat_tables(map(pa.table, groups)), written(groups)
    assert pq.read_table(pa.BufferReader(file)).equals(expected)
    assert polars.read_parquet(file).equals(polars.from_arrow(expected))


@pytest.mark.parametrize(
    ("numbers", "has_dictionary"),
    [(range(256), True), (range(257), False), ([-9900016, 9900016], True), ([-(2**31), 2**31 - 1], False)],
)
def test_whole_numbers_at_the_limits_of_a_dictionary(numbers, has_dictionary):
    columns = {"weight": nested(np.ones(len(numbers))), "id": nested(np.array(numbers, "i4"))}
    file = pq.ParquetFile(pa.BufferReader(written([columns])))
    assert file.read()["id"].to_pylist() == list(numbers)
    assert file.metadata.row_group(0).column(1).has_dictionary_page == has_dictionary


def test_only_the_first_column_is_scaled():
    numbers = np.arange(1.0, 12.0)
    groups = [{"weight": nested(part), "me": nested(part)} for part in np.split(numbers, [4])]
    table = pq.read_table(pa.BufferReader(written(groups, factor=0.3)))
    assert table.to_pydict() == {"weight": (0.3 * numbers).tolist(), "me": numbers.tolist()}
