"""Sub-graphs in raw requests, loops that must be stopped, and their progress."""

import io
import re
import sys

import httpx
import numpy as np
import pytest
import scipy.sparse

import argand as ag
from argand import progress
from argand.engine.tensors.bodies import MAX_DEPTH

from ..service.plain import eventually

XS = {"format": "dense", "dtype": "float64", "shape": [3], "values": [4, 2, 1]}
ADD = {"id": "next", "op": "add", "args": ["sum", "x"]}


def scan(nodes=(ADD,), **changes):
    step = {"parameters": ["sum", "x"], "nodes": list(nodes), "outputs": ["next", "sum"]}
    node = {"id": "loop", "op": "scan", "args": [0.0, "xs"], "attrs": {"carried": 1}}
    return node | {"graphs": {"step": step}} | changes


def post(server, *nodes, outputs=("loop.0", "loop.1")):
    request = {"inputs": {"xs": XS}, "nodes": nodes, "outputs": outputs}
    return httpx.post(f"{server.url}/v1/run", json=request, trust_env=False).json()


def nested(depth):
    inner = nested(depth - 1) | {"results": ["next"]} if depth > 1 else ADD
    return scan([inner])


def test_json(server):
    outputs = post(server, scan())["outputs"]
    assert [x["values"] for x in outputs.values()] == [[7], [0, 4, 6]]
    outputs = post(server, scan(results=[None, "ys"]), outputs=["ys"])["outputs"]
    assert outputs["ys"]["values"] == [0, 4, 6]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (scan([ADD | {"op": "addd"}]), "node 'next' of step: unknown op 'addd'"),
        (scan([ADD | {"args": ["sum", "loop.0"]}]), "'loop.0' is not the id"),
        (scan([ADD | {"attrs": {"a": {}}}]), "not a dict"),
        (scan([ADD, ADD]), "used twice"),
        (scan(args=[0.0, "xs", "xs"]), "step needs 3 parameters"),
        (scan(attrs={"carried": 3}), "carried is 3"),
        (scan(graphs={}), "step is missing"),
        (scan(graphs={}, attrs={"step": "next", "carried": 1}), "one of the node's graphs"),
        (scan(results=["a", "b", "c"]), "3 results are named"),
        (scan(op="add"), "add takes no graphs"),
    ],
)
def test_a_bad_node(server, node, message):
    error = post(server, node)["error"]
    assert error["node"] == "loop" and message in error["message"]


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 150])
def test_too_deep(server, depth):
    assert post(server, nested(depth))["error"]["code"] == "too_large"


def test_a_failure_at_run_time_names_its_node(server):
    graphs = {
        "condition": {
            "parameters": ["x"],
            "nodes": [{"id": "c", "op": "less", "args": [0, 1]}],
            "outputs": ["c"],
        },
        "body": {"parameters": ["x"], "outputs": ["x"]},
    }
    error = post(
        server,
        {"id": "loop", "op": "while_loop", "args": ["xs"], "graphs": graphs},
        outputs=["loop.0"],
    )["error"]
    assert (error["code"], error["node"]) == ("solve_failed", "loop")


def endless():
    return ag.while_loop(lambda x: x > 0, lambda x: x + 1, 1.0, 2**50)


@pytest.fixture(scope="module")
def strict(start_module_server):
    return start_module_server(max_seconds=1.5, max_nodes=20)


def test_inner_nodes_count(strict):
    more = [ADD | {"id": f"more{at}"} for at in range(20)]
    assert "limit of 20 nodes" in post(strict, scan([ADD, *more]))["error"]["message"]


def test_a_deadline_stops_a_loop(strict):
    with ag.connect(strict.url) as client, pytest.raises(ag.DeadlineError, match="time limit"):
        client.run(endless())


def test_a_deadline_stops_a_long_exponential(strict):
    A = scipy.sparse.diags_array([1e7j, 1e7j], offsets=[-1, 1], shape=(5000, 5000), format="csr")
    with ag.connect(strict.url) as client, pytest.raises(ag.DeadlineError, match="time limit"):
        client.run(ag.expm_multiply(A, np.ones(5000)))


def test_a_disconnect_stops_a_loop(server):
    def is_running():
        return httpx.get(f"{server.url}/v1/calls/{name}", trust_env=False).json()["running"]

    with ag.connect(server.url, timeout=0.5) as client:
        client.transport._http.name_call = lambda: name
        name = "impatient.1"
        with pytest.raises(ag.DeadlineError, match="no answer"):
            client.run(endless())
    eventually(lambda: not is_running())
    eventually(lambda: "disconnected" in server.output or "499" in server.output)


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setattr(progress, "RUN_DELAY", 0.1)
    monkeypatch.setattr(progress, "RUN_INTERVAL", 0.03)
    return Screen()


def test_progress_in_this_process(screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    with ag.local("cpu") as client:
        client.run(ag.scan(lambda x, _: (ag.cos(x), None), 1.0, length=10**7)[0])
    percents = [
        *map(int, re.findall(r"running for 00:\d\d, loop 1 of 1: +(\d+)%", screen.getvalue()))
    ]
    assert percents == sorted(percents) and percents[-1] > percents[0]
    assert screen.getvalue().endswith("\r")


def test_progress_on_a_server(strict, screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    with ag.connect(strict.url) as client, pytest.raises(ag.DeadlineError):
        client.run(endless())
    assert re.search(r"loop 1 of 1: step \d+,\d{3}", screen.getvalue())
