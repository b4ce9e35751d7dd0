"""`data/release/neutrinos.parquet` is what the first release wrote for `e+ e- > ve ve~` with `WW=3`."""

import json

import numpy as np
import pyarrow.parquet as pq

import sigmakin
from sigmakin_service.cli import main
from support import DATA

RELEASED = pq.read_table(DATA / "release" / "neutrinos.parquet")
RUN = json.loads(RELEASED.schema.metadata[b"sigmakin.run"])


def test_its_metadata_and_momenta_give_its_matrix_elements(backend):
    options = {key: RUN[key] for key in ("model", "labels", "zero_tchannel_width", "param_card")}
    bridge = sigmakin.Bridge(RUN["process"], backend=backend, **options)
    np.testing.assert_allclose(bridge.sequence(RELEASED["momenta"]).me, RELEASED["me"], rtol=1e-12)


def test_a_new_file_keeps_its_columns_and_metadata(tmp_path):
    path = tmp_path / "new.parquet"
    options = ["--energy", "200", "--events", "8", "--adapt-events", "1e4", "--no-zero-tchannel-width"]
    assert main(["generate", RUN["process"], *options, "-o", str(path)]) == 0
    schema = pq.read_schema(path)
    assert [schema.field(field.name) for field in RELEASED.schema] == list(RELEASED.schema)
    assert json.loads(schema.metadata[b"sigmakin.run"]).keys() >= RUN.keys()
