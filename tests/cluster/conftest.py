"""Every process started here runs under hooks/sitecustomize.py, which keeps it on loopback."""

import time
from pathlib import Path

import psutil
import pytest

import argand as ag

from ..conftest import Server

HOOKS = Path(__file__).with_name("hooks")


class Notes:
    """What the workers have done since `clear`."""

    def __init__(self, folder):
        self.events, self.strays = folder / "events", folder / "strays"
        self.clear()

    def clear(self):
        self.events.write_text("")

    def pids(self, event):
        lines = map(str.split, self.events.read_text().splitlines())
        return [int(pid) for pid, name in lines if name == event]


@pytest.fixture(scope="package")
def notes(tmp_path_factory):
    pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(HOOKS), prepend=":")
        patch.setenv("CLUSTER_NOTES", str(folder))
        patch.setenv("DASK_TEMPORARY_DIRECTORY", str(folder))
        patch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", "['watched_worker']")
        notes = Notes(folder)
        yield notes
    assert not notes.strays.exists(), notes.strays.read_text()


@pytest.fixture(scope="package")
def cluster(notes, tmp_path_factory):
    """A server with two local workers. Each of the three has a budget of 100 MB."""
    log = tmp_path_factory.mktemp("server") / "log"
    server = Server(log, workers=2, device="cpu", max_memory=300_000_000)
    yield server
    server.stop()


@pytest.fixture
def client(cluster, notes):
    if cluster.process.poll() == 0:  # a test has stopped it
        cluster.start()
    with ag.connect(cluster.url) as client:
        wait_for_workers(client, 2)
        notes.clear()
        yield client


def family(server):
    process = psutil.Process(server.process.pid)
    return [process, *process.children(recursive=True)]


def wait_for_workers(client, count):
    eventually(lambda: f"of {count} ×" in client.info()["description"])


def eventually(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)
