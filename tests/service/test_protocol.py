"""The documented protocol, spoken by httpx, json and msgpack alone."""

import json
import math

import ml_dtypes
import msgpack
import numpy as np
import pytest
import scipy.sparse

from .plain import EXAMPLE, MATRIX, MSGPACK, body, dense, echo, failure, listed, one_op, post

JSON = {"content-type": "application/json"}
DTYPES = [
    *("complex64", "complex128", "float16", "bfloat16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "bool"),
]


def test_example_in_json(http):
    reply = http.post("/v1/run", json=EXAMPLE).json()
    gradient = reply["outputs"]["dA"].pop("values")
    np.testing.assert_allclose(gradient, [[0.6, 0.8], [0, 1]], rtol=1e-15)
    layout = {name: MATRIX[name] for name in ("format", "dtype", "shape", "crows", "cols")}
    assert reply == {
        "outputs": {
            "loss": {"format": "dense", "dtype": "float64", "shape": [], "values": [7.0]},
            "dA": {**layout, "index_dtype": "int64"},
        }
    }


@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_product_in_msgpack(http, size, index_dtype):
    rng = np.random.default_rng(size)
    A = scipy.sparse.random_array((size, size), density=0.3, dtype=complex, rng=rng, format="coo")
    x = rng.normal(size=size) + 1j
    matrix = {"format": "coo", "dtype": "complex128", "shape": A.shape, "index_dtype": index_dtype}
    matrix |= {"indices": np.array(A.coords, index_dtype).tobytes(), "values": A.data.tobytes()}
    request = one_op("matmul", matrix, dense(x)) | {"outputs": ["y", "x0"]}
    outputs = body(post(http, request))["outputs"]
    np.testing.assert_allclose(np.frombuffer(outputs["y"]["values"], complex), A @ x)
    assert outputs["x0"] == {**matrix, "shape": [size, size], "sparse_dim": 2}


@pytest.mark.parametrize("name", DTYPES)
def test_every_type_survives_json(http, name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    if dtype.kind in "iub":
        extremes = [0, 1] if name == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        array = np.array(extremes, dtype)
    else:
        parts = np.array([0.1, -0.0, np.inf, -np.inf, np.nan, 1e-5])
        array = (parts.view(complex) if dtype.kind == "c" else parts).astype(dtype)
    packed = msgpack.packb(echo(dense(array)))
    text = http.post("/v1/run", content=packed, headers=MSGPACK | {"accept": "application/json"})
    tensor = json.loads(text.content, parse_constant=pytest.fail)["outputs"]["x"]
    back = http.post("/v1/run", json=echo(tensor), headers={"accept": "application/msgpack"})
    assert body(back)["outputs"]["x"]["values"] == array.tobytes()


def test_numbers_are_weak(http):
    request = one_op("multiply", listed([[1, 2]], "complex64"), args=["x0", [0, 2]])
    y = http.post("/v1/run", json=request).json()["outputs"]["y"]
    assert (y["dtype"], y["values"]) == ("complex64", [[-4, 2]])
    request = one_op("multiply", listed([1.5], "float32"), "-inf")
    y = http.post("/v1/run", json=request).json()["outputs"]["y"]
    assert (y["dtype"], y["values"]) == ("float32", ["-inf"])


def test_numbers_that_compare_equal_are_not_one_graph(http):
    def times(number):
        request = one_op("multiply", listed([3], "int32"), args=["x0", number])
        y = http.post("/v1/run", json=request).json()["outputs"]["y"]
        return y["dtype"], math.copysign(1, y["values"][0])

    assert [times(0), times(0.0), times(-0.0)] == [("int32", 1), ("float64", 1), ("float64", -1)]


def test_several_results(http):
    request = one_op("unstack", listed([5, 6])) | {"outputs": ["y.1", "y.0"]}
    outputs = http.post("/v1/run", json=request).json()["outputs"]
    assert {name: y["values"] for name, y in outputs.items()} == {"y.0": [5], "y.1": [6]}
    error = failure(http.post("/v1/run", json=request | {"outputs": ["y"]}), 422)
    assert "'y.0'" in error["message"]


def test_a_number_as_cotangent(http):
    scalar = {"format": "dense", "dtype": "float64", "shape": []}
    request = one_op("multiply", scalar | {"values": [3]}, scalar | {"values": [5]})
    request["nodes"] += [{"id": f"d{x}", "op": "grad", "args": ["y", x, 2]} for x in ("x0", "x1")]
    outputs = http.post("/v1/run", json=request | {"outputs": ["dx0", "dx1"]}).json()["outputs"]
    assert [y["values"] for y in outputs.values()] == [[10], [6]]


def test_resident_tensors(http):
    handle = http.post("/v1/tensors", json=MATRIX).json()["handle"]
    request = one_op("neg", {"handle": handle}) | {"outputs": [], "keep": ["y"]}
    reply = http.post("/v1/run", json=request).json()
    assert reply.keys() == {"outputs", "handles"}
    negated = reply["handles"]["y"]
    assert http.delete(f"/v1/tensors/{handle}").status_code == 200
    assert http.get(f"/v1/tensors/{negated}").json()["values"] == [[-3, -4], [0, -2]]
    assert "deleted" in failure(http.get(f"/v1/tensors/{handle}"), 404)["message"]
    assert failure(http.delete(f"/v1/tensors/{handle}"), 404)["code"] == "unknown_handle"
    assert failure(http.post("/v1/run", json=request), 404)["node"] == "x0"
    assert http.post("/v1/run", json={"free": [negated, handle]}).status_code == 200
    failure(http.get(f"/v1/tensors/{negated}"), 404)


def test_named_patterns(http):
    reply = http.post("/v1/run", json=EXAMPLE | {"known_patterns": []}).json()
    name = reply["patterns"]["A"]
    assert reply["outputs"]["dA"]["pattern"] == name and "cols" not in reply["outputs"]["dA"]
    named = {
        "format": "csr",
        "dtype": "float64",
        "shape": [2, 2],
        "pattern": name,
        "values": [7, 8],
    }
    x = http.post("/v1/run", json=echo(named)).json()["outputs"]["x"]
    assert (x["crows"], x["cols"], x["values"]) == ([0, 1, 2], [0, 1], [7, 8])
    for change, status in [
        ({"format": "coo"}, 404),
        ({"pattern": "csr-0"}, 404),
        ({"shape": [2, 1]}, 422),
        ({"values": [1]}, 422),
        ({"cols": [0, 1]}, 422),
    ]:
        failure(http.post("/v1/run", json=echo(named | change)), status)


@pytest.mark.parametrize("size", [4, 40_000])
def test_a_field_may_be_a_list_of_bins(http, size):
    x = dense(np.arange(size, dtype=float))
    split = x | {"values": [x["values"][:13], x["values"][13:]]}
    assert body(post(http, echo(split)))["outputs"]["x"]["values"] == x["values"]


def test_a_body_of_unknown_length(http):
    x = dense(np.arange(100_000.0))
    packed = msgpack.packb(echo(x))
    pieces = (packed[at : at + 70_001] for at in range(0, len(packed), 70_001))
    reply = body(http.post("/v1/run", content=pieces, headers=MSGPACK))
    assert reply["outputs"]["x"]["values"] == x["values"]


def test_long_lists(http):
    numbers = [[at / 7, -at] for at in range(40_000)]
    request = echo(listed(numbers, "complex128"))
    assert http.post("/v1/run", json=request).json()["outputs"]["x"]["values"] == numbers
    numbers[33_333] = "x"
    assert "values[33333]" in failure(http.post("/v1/run", json=request), 422)["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(http, encoding):
    text = json.dumps(EXAMPLE, indent=1).replace("\n", "\r\n").encode(encoding)
    reply = http.post("/v1/run", content=text, headers=JSON).json()
    assert reply["outputs"]["loss"]["values"] == [7]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("*/*", "json"),
        ("application/msgpack", "msgpack"),
        ("text/html, Application/MsgPack;q=0.9", "msgpack"),
        ("application/msgpack;q=0.5, application/json", "json"),
        ("application/json;q=0.45, application/msgpack;q=0.5", "msgpack"),
        ("application/msgpack;q=0", "json"),
    ],
)
def test_accept(http, accept, expected):
    response = http.post("/v1/run", json=EXAMPLE, headers={"accept": accept})
    assert response.headers["content-type"] == f"application/{expected}"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cols": [0, 2]}, "cols[1] is 2"),
        ({"cols": [-1, 0]}, "cols[0] is -1"),
        ({"cols": [0, 0.5]}, "cols[1] must be an integer"),
        ({"cols": [0, 2**32 + 1], "index_dtype": "int32"}, "cols[1] is 4294967297"),
        ({"cols": None}, "cols is missing"),
        ({"crows": [0, 2, 1]}, "crows[2]"),
        ({"values": [[1, 2]]}, "values has shape (1,)"),
        ({"values": [[1, 2], [1, 2, 3]]}, "values[1] must be a number or [re, im]"),
        ({"values": [[1, 2], None]}, "values[1]"),
        ({"values": ["1", "2"]}, "values[0]"),
        ({"values": "AAAA"}, "values is a str"),
        ({"dtype": "float64"}, "values[0] must be a number"),
        ({"dtype": "uint8", "values": [1, 256]}, "values[1] is 256"),
        ({"dtype": "complex12"}, "did you mean 'complex128'"),
        ({"format": "csc"}, "format"),
        ({"format": "dense"}, "takes no crows"),
        ({"shape": [2, -2]}, "negative"),
        ({"shape": [2, 2.5]}, "shape[1]"),
        ({"colz": []}, "did you mean 'cols'"),
    ],
)
def test_invalid_tensors(http, change, words):
    error = failure(http.post("/v1/run", json=echo(MATRIX | change)), 422)
    assert (error["code"], error["node"]) == ("invalid_tensor", "x")
    assert words in error["message"]
    assert words in failure(http.post("/v1/tensors", json=MATRIX | change), 422)["message"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"op": "sqrtt"}, "did you mean 'sqrt'"),
        ({"op": "exp"}, "to_dense"),
        ({"args": ["x00"]}, "did you mean 'x0'"),
        ({"args": ["y"]}, "earlier node"),
        ({"args": [None]}, "expected a number"),
        ({"args": ["x0", "x0"]}, "sum"),
        ({"attrs": {"axes": 0}}, "did you mean 'axis'"),
        ({"attrs": {"axis": {}}}, "not a dict"),
        ({"attr": {}}, "did you mean 'attrs'"),
        ({"id": "x0"}, "used twice"),
    ],
)
def test_invalid_nodes(http, change, words):
    request = one_op("sum", MATRIX)
    request["nodes"][0] |= change
    error = failure(http.post("/v1/run", json=request), 422)
    assert (error["code"], error["node"]) == ("invalid_graph", request["nodes"][0]["id"])
    assert words in error["message"]


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b"", JSON, 400),
        (b"{", JSON, 400),
        (b'{"a": "\xff"}', JSON, 400),
        (b"", MSGPACK, 400),
        (b"\xc1", MSGPACK, 400),
        (b"\xdd\xff\xff\xff\xff", MSGPACK, 400),
        (msgpack.packb(echo(dense(np.ones(9999))))[:-9], MSGPACK, 400),
        (b"[]", JSON, 422),
        (b"{}", JSON, 422),
        (b'{"outputs": ["\\ud800"]}', JSON, 422),
        (b"[" * 100_000, JSON, 413),
        (b"\x91" * 100_000 + b"\x01", MSGPACK, 413),
        (b"{}", {}, 415),
        (b"{}", {"content-type": "text/plain"}, 415),
        (b"{}", {"content-type": "application/x-www-form-urlencoded"}, 415),
        (b"{}", JSON | {"content-encoding": "gzip"}, 415),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_unreadable_bodies(http, content, headers, status):
    failure(http.post("/v1/run", content=content, headers=headers), status)


def test_unknown_routes(http):
    failure(http.get("/v1/nothing"), 404)
    response = http.get("/v1/run")
    failure(response, 405)
    assert response.headers["allow"] == "POST"
    assert {"GET", "DELETE"} <= set(http.put("/v1/tensors/x").headers["allow"].split(", "))
