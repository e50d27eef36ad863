"""Requests as a client with no Argand code makes them."""

import socket
import time

import httpx
import msgpack
import numpy as np

MATRIX = {
    "format": "csr",
    "dtype": "complex128",
    "shape": [2, 2],
    "crows": [0, 1, 2],
    "cols": [0, 1],
    "values": [[3, 4], [0, 2]],
}
EXAMPLE = {
    "inputs": {"A": MATRIX},
    "nodes": [
        {"id": "m", "op": "abs", "args": ["A"]},
        {"id": "loss", "op": "sum", "args": ["m"], "attrs": {"axis": None}},
        {"id": "dA", "op": "grad", "args": ["loss", "A"]},
    ],
    "outputs": ["loss", "dA"],
}
MSGPACK = {"content-type": "application/msgpack"}


def session(server, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)


def dense(array):
    """For msgpack."""
    array = np.asarray(array)
    fields = {"format": "dense", "dtype": array.dtype.name, "shape": array.shape}
    return {**fields, "values": array.tobytes()}


def listed(values, dtype="float64"):
    return {"format": "dense", "dtype": dtype, "shape": [len(values)], "values": values}


def one_op(op, *inputs, args=None, **attrs):
    named = {f"x{at}": tensor for at, tensor in enumerate(inputs)}
    node = {"id": "y", "op": op, "args": args or list(named), "attrs": attrs}
    return {"inputs": named, "nodes": [node], "outputs": ["y"]}


def echo(tensor):
    return {"inputs": {"x": tensor}, "outputs": ["x"]}


def post(http, document, path="/v1/run"):
    return http.post(path, content=msgpack.packb(document), headers=MSGPACK)


def body(response):
    is_json = response.headers["content-type"] == "application/json"
    return response.json() if is_json else msgpack.unpackb(response.content)


def failure(response, status):
    assert response.status_code == status, response.content[:300]
    (error,) = body(response).values()
    assert error.keys() == {"code", "message", "node"}
    return error


def begin_upload(server, length, sent=b"", path="/v1/run"):
    """A connection on which a request has been begun by hand."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/msgpack\r\n"
    connection.sendall(f"{head}content-length: {length}\r\n\r\n".encode() + sent)
    return connection


def metric(http, name):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def memory(http):
    return http.get("/v1/info").json()["memory"]


def eventually(condition):
    give_up = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
