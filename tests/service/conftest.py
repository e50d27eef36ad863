import pytest

from .plain import session


@pytest.fixture(scope="session")
def http(server):
    with session(server) as client:
        yield client
