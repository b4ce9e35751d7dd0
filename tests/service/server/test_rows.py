"""The calls that answer row by row give what the library gives, however the client cuts them up."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import sigmakin
from service.wire import arrow, batch, call, metric
from sigmakin.errors import BatchError
from sigmakin_service import Client
from sigmakin_service.client import pieces
from support import assert_close, assert_identical


@pytest.fixture(scope="module")
def tops(backend, remote_tops):  # that fixture has compiled the process
    return sigmakin.Bridge("g g > t t~", backend=backend)


@pytest.fixture
def smeared(top_events):
    momenta = top_events[0][:3000].copy()
    momenta[:, 2:] *= np.random.default_rng(1).normal(1, 0.03, (3000, 2, 4))
    return momenta


def test_project(tops, remote_tops, smeared, service):
    before = metric(service.url, "sigmakin_events_total", verb="project")
    for momenta in (smeared, smeared[:, 2:], smeared[:0], smeared.reshape(-1, 16).astype(np.float32)):
        assert_array_equal(remote_tops.project(momenta), tops.project(momenta), strict=True)
    assert metric(service.url, "sigmakin_events_total", verb="project") == before + 9000


def test_bad_rows_are_nan(tops, remote_tops, top_events):
    momenta = top_events[0][:50].copy()
    momenta[[3, 49], 2, 0] *= 1.1
    options = {"invalid": "nan", "rndhel": 0.3, "outputs": ["flow_me"]}
    result = remote_tops.sequence(momenta, **options)
    assert_identical(result, tops.sequence(momenta, **options))
    assert np.flatnonzero(np.isnan(result.me)).tolist() == [3, 49]


def test_jagged_records_go_over_the_wire_as_they_are(service, tops, remote_tops, smeared):
    fields = dict(zip(("E", "px", "py", "pz"), np.moveaxis(smeared[:20, 2:], -1, 0).tolist(), strict=True))
    events = ak.zip(fields).to_list()
    events[4], events[9] = events[4][:1], None
    body, path = arrow(pa.table({"momenta": events})), f"/v1/bridges/{remote_tops.id}/project"
    assert "row 104 " in call(service.url, f"{path}?first_row=100", body).json()["detail"]
    projected = call(service.url, f"{path}?invalid=nan", body).table()["momenta"].to_pylist()
    expected = tops.project(smeared[:20, 2:])
    expected[[4, 9]] = np.nan
    assert_array_equal(projected, expected)
    assert_array_equal(remote_tops.project(ak.Array(events), invalid="nan"), expected)


def test_a_large_batch_goes_in_pieces(tops, remote_tops, top_events, service, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 200_000)
    momenta = top_events[0][:3000].copy()
    columns = {"alpha_s": np.linspace(0.1, 0.2, 3000), "rndcol": 0.6, "outputs": ["helicity_me"]}
    before = metric(service.url, "sigmakin_requests_total", route="sequence")
    assert_identical(remote_tops.sequence(momenta, **columns), tops.sequence(momenta, **columns))
    assert 4 <= metric(service.url, "sigmakin_requests_total", route="sequence") - before <= 7
    momenta[[1700, 2999], 2, 0] = np.nan
    with pytest.raises(BatchError, match="row 1700: "):
        remote_tops.sequence(momenta, **columns)


def test_pieces_shrink_to_a_services_limits(stock_server, tops, top_events):
    momenta, _, me = (each[:2000] for each in top_events)
    with stock_server(max_rows=700, max_body_bytes=50_000) as url:
        bridge = Client(url).bridge("g g > t t~")
        assert_close(bridge.sequence(momenta, outputs=["helicity_me"]).helicity_me.sum(axis=1), me)
        refusal = call(url, f"/v1/bridges/{bridge.id}/project", batch(momenta[:600, 2:]))
        assert (refusal.status, "the limit is 390 events" in refusal.json()["detail"]) == (413, True)
        assert_array_equal(bridge.project(momenta[:600, 2:]), tops.project(momenta[:600, 2:]))
