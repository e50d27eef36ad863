"""A Helmholtz sweep with gradients, and its answers by SciPy and the adjoint method."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import argand as ag


class Helmholtz:
    """A damped wave on a square mesh. The gradient is in each node's squared slowness."""

    def __init__(self, side: int) -> None:
        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        self.stiffness = sp.kronsum(line, line, "csr")
        rng = np.random.default_rng(0)
        self.slowness, self.source = 1 + rng.random(side**2), rng.standard_normal(side**2)

    def misfit(self, omega: ag.Tensor) -> tuple[ag.Tensor, ag.Tensor]:
        slowness = ag.tensor(self.slowness)
        matrix = self.stiffness - ag.diag(omega * omega * (1 + 0.05j) * slowness)
        loss = ag.sum(abs(ag.solve(matrix, self.source)) ** 2)
        return loss, ag.grad(loss, slowness)

    def expected(self, omega: float) -> tuple[Any, Any]:
        shift = omega * omega * (1 + 0.05j)
        factors = splu(sp.csc_array(self.stiffness - sp.diags_array(shift * self.slowness)))
        field = factors.solve(self.source + 0j)
        adjoint = factors.solve(2 * field, "H")
        return np.vdot(field, field).real, (shift * field * adjoint.conj()).real


def assert_right(actual: Iterable[Any], expected: Iterable[Any]) -> None:
    for got, wanted in zip(actual, expected, strict=True):
        assert np.linalg.norm(got - wanted) <= 1e-9 * np.linalg.norm(wanted)


def frequencies(count: int) -> list[float]:
    return [float(omega) for omega in np.linspace(0.2, 0.8, count)]
