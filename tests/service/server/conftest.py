import contextlib
import shutil
import socket
import subprocess
import threading

import pytest
import uvicorn

from service.wire import call, eventually
from sigmakin_service import Settings, create_app


@pytest.fixture(scope="session")
def stock_server(remote_tops):  # that fixture has compiled the process
    """Runs the app on stock uvicorn, in this process so that faults can be put in. Gives its URL."""

    @contextlib.contextmanager
    def running(http="h11", loop="asyncio", **settings):
        app = create_app(Settings.from_environment(preload=("g g > t t~",), **settings))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, http=http, loop=loop, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                address = f"http://127.0.0.1:{listener.getsockname()[1]}"
                eventually(lambda: call(address, "/readyz").status == 200)
                yield address
            finally:
                server.should_exit = True
                thread.join()

    return running


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The files of a self-signed certificate for 127.0.0.1 and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    cert, key = (str(tmp_path_factory.mktemp("tls") / name) for name in ("cert.pem", "key.pem"))
    order = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*order.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key
