"""Argand through its SDK, with the inputs resident."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import argand as ag
from benchmarks.contenders import Step
from benchmarks.jobs import Problem, Workload


@functools.cache
def client_for(workload: Workload) -> Any:
    return ag.connect(workload.url) if workload.url else ag.local(device=workload.device)


def prepare(problem: Problem) -> Step:
    job, workload = problem.job, problem.workload
    client = client_for(workload)
    inputs = [client.put(x) for x in problem.inputs]
    real = np.finfo(workload.dtype).dtype.type

    def scale(s: float) -> list[Any]:
        return [real(s)] if job.scaled else []

    def graph(*tensors: Any) -> tuple[Any, ...]:
        loss = job.loss(*tensors)
        return loss, *ag.grad(loss, tensors[: len(inputs)])

    if workload.interface.endswith("function"):
        traced = client.function(graph)
        call = traced.keep if workload.device == "gpu" else traced
        return lambda s: call(*inputs, *scale(s))
    finish = client.keep if workload.device == "gpu" else client.run

    def step(s: float) -> Sequence[Any]:
        results: Sequence[Any] = finish(*graph(*inputs, *scale(s)))
        return results

    return step
