import pytest

from sigmakin_service import Client
from sigmakin_service.local import LocalService


@pytest.fixture(scope="session")
def service():
    """`sigmakin serve` with its defaults, on the back end that SIGMAKIN_BACKEND names."""
    with LocalService() as running:
        yield running


@pytest.fixture(scope="session")
def client(service):
    with Client(service.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def remote_tops(client):
    return client.bridge("g g > t t~")


@pytest.fixture(scope="session")
def top_events(remote_tops):
    """Momenta, weights and matrix elements: enough rows for a body that a thread receives."""
    momenta, weight = remote_tops.flat_momenta(12_000, 1500.0)
    return momenta, weight, remote_tops.sequence(momenta).me
