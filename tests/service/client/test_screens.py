import json

import numpy as np
import pytest

from service.wire import call
from sigmakin.api.screen import read_screen
from sigmakin.errors import InputError
from sigmakin_service import Client
from sigmakin_service.codec import MEDIA_TYPE, SCREEN_KEY
from sigmakin_service.codec.writer import with_metadata, write_stream
from sigmakin_service.errors import UnknownScreenError
from sigmakin_service.local import LocalService


@pytest.fixture(scope="module")
def options(remote_tops, top_events):
    momenta, weight, me = top_events
    screen = remote_tops.train_screen(momenta[:2000], weight=weight[:2000], seed=1)
    return {"max_weight": 20 * (weight * me).mean(), "seed": 7, "screen": screen}


@pytest.fixture(scope="module")
def whole(remote_tops, top_events, options):
    return remote_tops.unweight(top_events[0], weight=top_events[1], **options)


def test_screened_batches_merge_into_one_call_and_are_counted(
    service, remote_tops, top_events, options, whole
):
    momenta, weight, me = top_events
    batches = (
        {"momenta": momenta[n : n + 1701], "weight": weight[n : n + 1701]} for n in range(0, 12_000, 1701)
    )
    merged = remote_tops.unweight_all(batches, **options)
    np.testing.assert_equal(merged.columns(), whole.columns())
    assert whole.summary.accepted < merged.summary.evaluated == whole.summary.evaluated < 1200
    assert abs(merged.cross_section - (weight * me).mean()) < 4 * merged.cross_section_error
    assert "screen" in whole.phases
    metrics = call(service.url, "/metrics").body.decode()
    assert 'sigmakin_evaluated_events_total{process="g g > t t~"}' in metrics
    assert 'sigmakin_phase_seconds_total{phase="screen"}' in metrics


def test_a_screen_is_sent_once_and_again_to_a_replica_that_lacks_it(service, top_events, options, whole):
    sizes = []

    class Switching:
        url, current = service.url, Client(service.url)

        def request(self, method, path, body=(), *rest):
            sizes.append(sum(map(len, body)))
            return self.current.request(method, path, body, *rest)

    transport = Switching()
    bridge = Client.bridge(transport, "g g > t t~")
    momenta, weight, _ = top_events
    bridge.unweight(momenta, weight=weight, **options)
    bridge.unweight(momenta, weight=weight, **options)
    with LocalService() as fresh:
        transport.current = Client(fresh.url)
        elsewhere = bridge.unweight(momenta, weight=weight, **options)
    _, carrying, naming, *rest = sizes
    assert carrying - naming > len(read_screen(options["screen"]).text)
    assert rest == [naming, carrying]
    np.testing.assert_equal(elsewhere.columns(), whole.columns())
    assert elsewhere.summary == whole.summary


def test_the_service_checks_a_screen_itself(client, remote_tops, top_events, options):
    path, screen = f"/v1/bridges/{remote_tops.id}", options["screen"] | {"typical_weight": 1.5}

    def unweight(query, metadata):
        body = with_metadata(write_stream({"momenta": top_events[0][:10]}), metadata)
        return client.request("POST", f"{path}/unweight?{query}", body, MEDIA_TYPE)

    named = f"max_weight=1&screen={read_screen(screen).id}"
    with pytest.raises(UnknownScreenError):
        unweight(named, {})
    with pytest.raises(InputError, match="not valid JSON"):
        unweight(named, {SCREEN_KEY: b"{"})
    with pytest.raises(InputError, match="but the query names"):
        unweight(named, {SCREEN_KEY: json.dumps(options["screen"]).encode()})
    with pytest.raises(InputError, match="trained for the bridge"):
        client.request("POST", f"{path}/screens", [json.dumps(screen | {"bridge": "other"}).encode()])
    reply = client.request("POST", f"{path}/screens", [json.dumps(screen, indent=1).encode()])
    assert reply.json() == {"id": read_screen(screen).id}
    assert unweight(named, {}).status == 200
    with pytest.raises(InputError, match="needs `unweight` with a max_weight"):
        unweight(f"screen={read_screen(screen).id}", {})
