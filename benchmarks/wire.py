"""What HTTP on loopback costs: the time a small call gains, and large arrays beside a raw socket.

The raw socket is two processes with `sendall`, and `recv_into` a buffer that is already in memory.
Argand's download includes the copy that `run` makes of a resident tensor. Times are medians over
interleaved rounds.
"""

import argparse
import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import numpy as np
import scipy.sparse

import argand as ag
from benchmarks import machine
from benchmarks.server import serving

Call = Callable[[], object]


def medians(calls: Mapping[str, Call], rounds: int, repeats: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()
            for _ in range(repeats):
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def small_calls(client: ag.Client) -> dict[str, Call]:
    """A loss and two gradients, for a 100 × 100 matrix of 500 entries."""
    M = scipy.sparse.random_array((100, 100), density=0.05, dtype=complex, rng=0, format="csr")
    v = np.ones(100, complex)
    A, x = client.put(M), client.put(v)

    def step(A: ag.Tensor, x: ag.Tensor) -> tuple[ag.Tensor, ...]:
        loss = ag.sum(ag.abs(A @ x) ** 2)
        return loss, *ag.grad(loss, [A, x])

    traced = client.function(step)
    return {
        "run, resident inputs": lambda: client.run(*step(A, x)),
        "function, resident inputs": lambda: traced(A, x),
        "function, inputs sent": lambda: traced(M, v),
    }


def _fill(connection: socket.socket, buffer: memoryview) -> None:
    filled = 0
    while filled < len(buffer):
        filled += connection.recv_into(buffer[filled:])


def _raw_peer(port: int, nbytes: int) -> None:
    buffer = memoryview(bytearray(b"x") * nbytes)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while order := connection.recv(1):
            if order == b"u":
                _fill(connection, buffer)
            connection.sendall(b"!" if order == b"u" else buffer)


@contextmanager
def raw_socket(nbytes: int) -> Iterator[dict[str, Call]]:
    buffer = memoryview(bytearray(b"x") * nbytes)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener.getsockname()[1], nbytes)
        peer = multiprocessing.get_context("spawn").Process(target=_raw_peer, args=arguments)
        peer.start()
        connection = listener.accept()[0]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def upload() -> None:
        connection.sendall(b"u")
        connection.sendall(buffer)
        connection.recv(1)

    def download() -> None:
        connection.sendall(b"d")
        _fill(connection, buffer)

    with connection:
        yield {"raw upload": upload, "raw download": download}
    peer.join()


def report_small(client: ag.Client) -> None:
    local, remote = small_calls(ag.local("cpu")), small_calls(client)
    print(f"{'small call':28}{'local µs':>10}{'HTTP µs':>10}{'added µs':>10}")
    for name in local:
        times = medians({"here": local[name], "there": remote[name]}, rounds=5, repeats=200)
        here, there = 1e6 * times["here"], 1e6 * times["there"]
        print(f"{name:28}{here:10.0f}{there:10.0f}{there - here:10.0f}")


def report_large(client: ag.Client, megabytes: int) -> None:
    array = np.ones(megabytes * 10**6 // 16, complex)
    resident, total = client.put(array), client.function(ag.sum)
    assert np.array_equal(client.run(resident), array) and total(array) == array.size
    with raw_socket(array.nbytes) as raw:
        calls = {"upload": lambda: client.put(array), "download": lambda: client.run(resident)}
        times = medians({**calls, **raw}, rounds=5, repeats=5)
    for way in calls:
        ours, theirs = (array.nbytes / times[name] / 1e9 for name in (way, f"raw {way}"))
        print(f"{f'{way}, {megabytes} MB':28}{theirs:10.2f}{ours:10.2f}{ours / theirs:10.0%}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.wire", description=__doc__)
    parser.add_argument("--url", help="a server on this machine; by default one is started")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[4, 32, 256])
    options = parser.parse_args()
    print(machine.describe("cpu"))
    server = nullcontext(options.url) if options.url else serving("cpu")
    with server as url, ag.connect(url) as client:
        report_small(client)
        print(f"\n{'large array':28}{'raw GB/s':>10}{'HTTP GB/s':>10}{'share':>10}")
        for megabytes in options.megabytes:
            report_large(client, megabytes)


if __name__ == "__main__":
    main()
