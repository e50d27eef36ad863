"""Eigenpairs as nodes, from the matrices of a graph."""

from dataclasses import replace

import numpy as np

from argand.engine.compiler.lowering import Lowering
from argand.engine.errors import LimitError
from argand.engine.ir.node import Constant, Node, alias, literal
from argand.engine.ir.primitives.dense import broadcast, reduce, transpose, window
from argand.engine.ir.primitives.extremes import peak_along
from argand.engine.ir.primitives.taking import take
from argand.engine.patterns import plans
from argand.engine.patterns.identity import identity_pattern
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import FLOAT64, INT64
from argand.engine.transforms.krylov.matrices import Factoring
from argand.engine.transforms.spectra.finding import find, left_rows
from argand.engine.transforms.spectra.gradients import differentiable
from argand.engine.transforms.spectra.problem import LARGEST_DENSE, Problem
from argand.engine.transforms.spectra.spectrum import BORDER, Spectrum, scaled

TIED = 1 - 1e-6  # entries above this share of a vector's largest count as tied with it


def eigenpairs(
    lowering: Lowering, problem: Problem, a: Node, m: Node | None, sigma: Node | None
) -> list[Node]:
    """The values, and the vectors as columns. All is in double precision."""
    device, side, k = lowering.device, problem.side, problem.k
    if (side if problem.is_dense else problem.rows) > LARGEST_DENSE:
        raise LimitError(
            f"{problem.name}: {k:,} pairs of {side:,} rows need a dense problem past the limit of"
            f" {LARGEST_DENSE:,} rows; ask for fewer at a time, near several shifts"
        )
    m, sigma = m or literal(1, FLOAT64), sigma or literal(0, FLOAT64)
    sigma = sigma.cast(np.result_type(a.dtype, m.dtype, sigma.dtype))
    a, m, sigma = (alias(BORDER, x) for x in (a, m, sigma))
    factored = problem.mass_pattern
    if problem.is_shifted and not problem.is_dense:
        both = (problem.pattern, factored or identity_pattern(device, side))
        factored = plans.align(device, both, False).pattern
    if factored and not problem.is_dense:
        problem = replace(problem, factoring=Factoring.on(lowering, factored, sigma.dtype))

    found = find(problem, a, m, sigma)
    V = W = transpose(found.rows, (1, 0))
    if not problem.is_hermitian:
        W = transpose(left_rows(problem, a, m, sigma, found), (1, 0))
    rest = [getattr(found, name) for name in Spectrum._fields[5:]]
    spectrum = differentiable(problem, Spectrum(a, m, found.values, V, W, *rest))

    values, V = window(spectrum.values, (range(k),)), window(spectrum.V, (range(side), range(k)))
    pivots = take(V.reshape((V.size,)), _pivots(device, found.rows, k), 0)
    factors = pivots.conj() / abs(pivots)
    if not problem.is_hermitian:
        factors = factors / reduce(V.map("squared_abs"), [0]).reshape((k,)).map("sqrt")
    return [values, scaled(V, factors)]


def _pivots(device: Device, rows: Node, k: int) -> Node:
    """Where, among the first k vectors as columns, each has the entry that is to be positive."""
    sizes = transpose(window(rows, (range(k), range(rows.shape[1]))).map("squared_abs"), (1, 0))
    largest = broadcast(peak_along(device, sizes, range(1), "maximum"), sizes.shape)
    are_tied = sizes.map("greater_equal", TIED**2 * largest).cast(FLOAT64)
    places = peak_along(device, are_tied, range(1), "maximum", place=True).reshape((k,))
    return places * k + Node(Constant(device.upload(np.arange(k))), (), (k,), INT64)
