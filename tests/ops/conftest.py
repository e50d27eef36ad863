import pytest

import argand as ag


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where tests/ops computes: cpu or gpu")


@pytest.fixture(scope="session")
def client(request):
    with ag.local(request.config.getoption("--device")) as client:
        yield client
