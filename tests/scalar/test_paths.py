"""The CPU's ways to compute one function."""

import numpy as np
import pytest

import argand as ag
from argand.engine.cpu import map_operands, render
from argand.engine.runtime.device import HOST_CACHE
from tests.scalar.errors import assert_nowhere, ulps, zeros_differ
from tests.scalar.points import DTYPES, join, scattered, special
from tests.scalar.references import REFERENCES


@pytest.fixture
def cpu():
    """A client that compiles afresh, and leaves no kernels behind."""
    HOST_CACHE.shrink(0)
    with ag.local("cpu") as client:
        yield client
    HOST_CACHE.shrink(0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ordinary_values_and_gradients_stay_on_the_quick_path(cpu, monkeypatch, dtype):
    traces, trace_kernel = [], map_operands.trace_kernel

    def record(kernel, careful, **options):
        traces.append(careful)
        return trace_kernel(kernel, careful, **options)

    monkeypatch.setattr(map_operands, "trace_kernel", record)
    line = np.array([0, -0.0, 1e-4, 0.3, 0.9, 2, 15])
    values = join(np.r_[line, -line][:, None], line) if "complex" in dtype else line
    for name, reference in REFERENCES.items():
        singular = name in ("reciprocal", "log", "log10", "sqrt", "**0.25") or name.startswith(
            "**-"
        )
        x = ag.tensor((values[values != 0] if singular else values).astype(dtype))
        y = reference.ours(x)
        cpu.run(y, ag.grad(y, x, ag.ones_like(y)))
        if name in ("log", "sqrt", "**0.25"):
            cpu.run(reference.ours(ag.tensor(values.astype(dtype))))
        assert traces and not any(traces), name


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_hold_without_a_vector_math_library(cpu, monkeypatch, dtype):
    points = np.concatenate([special(dtype), scattered(dtype, 30)])
    ordinary = np.resize(scattered(dtype, 30)[:30], points.shape)
    calling = [name for name in REFERENCES if "sin" in name or "cos" in name or "tan" in name]

    def results():
        for name in [*calling, "abs", "angle", "exp", "expm1", "log1p", "**2.5"]:
            for x in (ordinary, points):
                yield name, x, cpu.run(REFERENCES[name].ours(ag.tensor(x)))

    with_library = [y for *_, y in results()]
    HOST_CACHE.shrink(0)
    monkeypatch.setattr(render, "c_function", lambda name: None)
    for (name, x, got), expected in zip(results(), with_library, strict=True):
        far = ulps(got, expected, REFERENCES[name].by_part) > 10
        if name == "**2.5":  # beside a part that overflows, the other is rounding error
            far &= ~(np.isinf(got) & np.isinf(expected))
        assert_nowhere(far | zeros_differ(got, expected), x, got, expected)
