"""The graph network's training step with a new pattern and size each time, beside PyTorch.

A step takes a minibatch as SciPy and NumPy arrays, and gives the loss and its gradients. Sampling
is not timed. PyTorch's step is written in several ways, and its quickest counts. The first steps,
in which Argand compiles, are timed on their own.
"""

import argparse
import functools
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil
import torch

import argand as ag
import argand.torch
from benchmarks import machine
from benchmarks.example_peers import in_torch, losses
from benchmarks.example_peers.losses import Fn
from benchmarks.examples import check
from examples import graph_network
from examples.graph_network import Graph, Network

STEPS_PER_TURN = 10


def ours(client: ag.Client) -> Iterator[tuple[str, Fn]]:
    def with_gradients(graph: Graph, *parameters: ag.Tensor) -> tuple[ag.Tensor, ...]:
        loss = graph_network.loss(graph, *parameters)
        return loss, *ag.grad(loss, parameters)

    def bridged(graph: Graph, *parameters: Any) -> Any:
        return in_torch.step_of(functools.partial(wrapped, graph))(*parameters)

    wrapped = argand.torch.wrap(client.function(graph_network.loss))
    yield "argand", client.function(with_gradients)
    yield "argand, in PyTorch's autograd", bridged


def theirs() -> Iterator[tuple[str, Fn]]:
    def step(spread_of: Fn, graph: Graph, *parameters: Any) -> Any:
        spread = spread_of(graph.weights)
        loss = losses.cross_entropy(
            graph, torch, torch.from_numpy, spread, in_torch.complex_relu, torch.log_softmax
        )
        return in_torch.step_of(loss)(*parameters)

    for way, spread_of in in_torch.SPREADS.items():
        yield f"torch, {way}", functools.partial(step, spread_of)


def race(client: ag.Client, nodes: int, rounds: int) -> dict[str, list[float]]:
    """The seconds of each step. No contender sees a minibatch twice."""
    rng = np.random.default_rng(0)
    network, steps = Network(2 * nodes, rng), dict([*ours(client), *theirs()])
    parameters = [x.numpy(force=True) for x in graph_network.first_parameters(0.1)]
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(1 + rounds):
        for name, step in steps.items():
            calls = [
                functools.partial(step, network.minibatch(rng), *parameters)
                for _ in range(STEPS_PER_TURN)
            ]
            machine.settle()
            times[name] += [machine.seconds(call, "cpu") for call in calls]
    last = network.minibatch(rng)
    results = {name: step(last, *parameters) for name, step in steps.items()}
    for name, result in results.items():
        check(name, result, results["argand"])
    return times


def memory(client: ag.Client, nodes: int, steps: int) -> Iterator[tuple[int, float]]:
    """The process's resident megabytes after each tenth of the steps."""
    rng = np.random.default_rng(0)
    network, (_, step) = Network(2 * nodes, rng), next(ours(client))
    parameters = [x.numpy(force=True) for x in graph_network.first_parameters(0.1)]
    for done in range(1, steps + 1):
        step(network.minibatch(rng), *parameters)
        if done % max(steps // 10, 1) == 0:
            yield done, psutil.Process().memory_info().rss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.minibatches", description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000, 50_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", type=int, metavar="STEPS", help="watch memory instead of time")
    parser.add_argument("--url", help="a server to run on, instead of this process")
    args = parser.parse_args()
    print(machine.describe("cpu"))
    with ag.connect(args.url) if args.url else ag.local("cpu") as client:
        for nodes in args.nodes:
            print(f"\nminibatches of about {nodes:,} nodes")
            if args.memory:
                for done, megabytes in memory(client, nodes, args.memory):
                    print(f"  {done:6} steps{megabytes:8.0f} MB", flush=True)
                continue
            times = race(client, nodes, args.rounds)
            usual = {name: statistics.median(each[STEPS_PER_TURN:]) for name, each in times.items()}
            best = min(seconds for name, seconds in usual.items() if name.startswith("torch"))
            for name, seconds in usual.items():
                print(
                    f"  {name:32}{1e3 * seconds:9.2f} ms{best / seconds:7.2f}×,"
                    f" after {1e3 * sum(times[name][:STEPS_PER_TURN]):6.0f} ms"
                    f" for the first {STEPS_PER_TURN}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
