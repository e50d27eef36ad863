import numpy as np
import pytest

import argand as ag
from argand.engine.cpu.map_code import BLOCK


@pytest.fixture(scope="session")
def client(request):
    with ag.local(request.config.getoption("--device", "cpu")) as client:
        yield client


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session")
def both_paths(client):
    """A function's results where each point has a block of its own, and where it is beside a NaN.

    The first come from the quick path wherever that holds, the second from the careful one.
    """

    def run(function, *arrays):
        alone = [np.repeat(x, BLOCK) for x in arrays]
        mixed = [np.stack([x, x * np.nan], 1).ravel() for x in arrays]
        quick, careful = (client.run(function(*map(ag.tensor, xs))) for xs in (alone, mixed))
        return quick[::BLOCK], careful[::2]

    return run
