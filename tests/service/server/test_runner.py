"""`sigmakin serve` from start to exit."""

import signal
import socket
import ssl
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from service.wire import answer, batch, call, connect, eventually, head
from sigmakin.errors import ComplexityError, DeviceError
from sigmakin_service import Client
from sigmakin_service.errors import ServiceError, UnavailableError
from sigmakin_service.local import LocalService

LOSE_THE_DEVICE = """
import sys, sigmakin, sigmakin.errors, sigmakin_service.cli
def fail(*_):
    raise sigmakin.errors.DeviceError("fell off the bus")
sigmakin.Bridge.run = fail
sys.exit(sigmakin_service.cli.main(["serve", "--port", "0"]))
"""


def test_sigterm_fails_readiness_and_finishes_what_has_begun(top_events):
    momenta, _, me = top_events
    body = batch(momenta)
    with LocalService("--drain-delay", "0.5") as service, connect(service.url) as busy, connect(service.url):
        path = f"/v1/bridges/{Client(service.url).bridge('g g > t t~').id}/sequence"
        busy.sendall(head(path, len(body)) + body[:100_000])
        service.process.send_signal(signal.SIGTERM)
        eventually(lambda: call(service.url, "/readyz").status == 503)
        eventually(lambda: '"draining"' in service.log())
        busy.sendall(body[100_000:])
        assert_array_equal(answer(busy).table()["me"], me)
        assert service.process.wait(60) == 0


def test_a_lost_device_ends_the_process(top_events):
    with subprocess.Popen(
        [sys.executable, "-c", LOSE_THE_DEVICE], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            bridge = Client(process.stdout.readline().split()[-1], retry_for=0).bridge("g g > t t~")
            with pytest.raises(DeviceError, match="fell off the bus"):
                bridge.sequence(top_events[0][:1])
            assert process.wait(60) == 1
        finally:
            process.kill()


def test_an_open_address_needs_a_token():
    with pytest.raises(ServiceError, match="--allow-anonymous"):
        LocalService("--host", "0.0.0.0")


def test_a_unix_socket_replaces_a_stale_one_and_compilations_are_capped_in_memory(
    tmp_path_factory, top_events
):
    path = tmp_path_factory.mktemp("unix") / "s"
    socket.create_server(str(path), family=socket.AF_UNIX).close()
    with (
        LocalService("--unix-socket", str(path), "--compile-memory", "1M") as service,
        Client(service.url) as client,
    ):
        assert_array_equal(client.bridge("g g > t t~").sequence(top_events[0]).me, top_events[2])
        with pytest.raises(ComplexityError, match="--compile-memory"):
            client.bridge("g g > b b~ g g g")
    assert not path.exists()


def test_a_bad_cache_size_stops_the_service_at_its_start():
    with pytest.raises(ServiceError, match="SIGMAKIN_CACHE_BYTES is 'plenty'"):
        LocalService(environment={"SIGMAKIN_CACHE_BYTES": "plenty"})


def test_a_user_without_a_home_compiles_in_a_cache_with_a_size_in_gigabytes(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import pwd\npwd.getpwuid = {}.__getitem__\n")
    lacking = ("HOME", "XDG_CACHE_HOME", "SIGMAKIN_CACHE_DIR")
    with pytest.MonkeyPatch.context() as patch:
        for name in lacking:
            patch.delenv(name, raising=False)
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        with LocalService(environment={"SIGMAKIN_CACHE_BYTES": "2G", "TMPDIR": str(tmp_path)}) as service:
            assert Client(service.url).bridge("h > b b~").process == "h > b b~"
    assert list(tmp_path.glob("*/*.entry"))


def test_tls(certificate, top_events):
    cert, key = certificate
    with LocalService("--tls-cert", cert, "--tls-key", key) as service:
        with Client(service.url, tls=ssl.create_default_context(cafile=cert)) as client:
            bridge = client.bridge("g g > t t~")
            for _ in range(2):
                assert_array_equal(bridge.sequence(top_events[0]).me, top_events[2])
        with pytest.raises(UnavailableError, match="certificate"):
            Client(service.url).counters()
