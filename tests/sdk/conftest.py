import pytest

import argand as ag


@pytest.fixture(params=["local", "remote"])
def client(request):
    local = request.param == "local"
    with ag.local("cpu") if local else ag.connect(request.getfixturevalue("server").url) as client:
        yield client
