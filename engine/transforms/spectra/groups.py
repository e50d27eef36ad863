"""What is known of coinciding values on the host: which they are, and a basis for each group."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from argand.engine.runtime.dtypes import Array, HostArray, is_complex
from argand.engine.transforms.spectra.run import Pairs, Run
from argand.engine.transforms.spectra.small import stoppable

MOST_CUT = 2  # groups with a copy at hand; any further ones are taken to come apart
LAST_DIGITS = 1e-15  # relative to the matrix


class Copies(NamedTuple):
    """Of the values that are kept."""

    following: HostArray  # the next of its copies that are kept, in a ring
    others: HostArray  # the same; but past the count, a row of `outside`
    outside: Array  # the vector of a copy that is not kept, for each group that has one


def scramble(run: Run, pairs: Pairs, groups: HostArray, scales: HostArray) -> None:
    """Turns each group's vectors at random, and evens out its values, as far as accuracy allows.

    In a special basis, a loss that depends on the choice could seem not to.
    """
    for members in _repeated(groups):
        values, at, count = pairs.values[members], run.device.upload(members), members.size
        mean = values.mean()
        spread = abs(values - mean).max()
        slack = run.problem.tolerance * abs(mean) + LAST_DIGITS * scales[members].min()
        if spread <= slack:
            pairs.values[members] = mean
        real, imag = np.random.default_rng(0).normal(size=(2, count, count)) / count**0.5
        turn = real + 1j * imag if is_complex(run.kernels.dtype) else real
        turn = np.eye(count) + turn * (slack / spread if spread > slack else 1)
        weights, rows = stoppable(np.linalg.qr, turn)[0], pairs.rows[at]
        if not run.problem.is_hermitian:
            triangle = stoppable(scipy.linalg.cholesky, run.overlaps(rows, rows))
            weights = scipy.linalg.solve_triangular(triangle, weights)
        pairs.rows[at] = run.mixed(rows, weights)


def copies_of(run: Run, rows: Array, groups: HostArray, count: int) -> Copies:
    """The first `count` values are kept."""
    following, others, left_out = np.arange(count), np.arange(count), list[int]()
    for members in _repeated(groups):
        kept = members[members < count]
        following[kept] = others[kept] = np.roll(kept, -1)
        if 0 < kept.size < members.size:
            others[kept] = count + min(len(left_out), MOST_CUT - 1)
            left_out.append(members[-1])
    return Copies(following, others, rows[run.device.upload(np.resize([*left_out, 0], MOST_CUT))])


def _repeated(groups: HostArray) -> list[HostArray]:
    return [np.flatnonzero(groups == label) for label in np.flatnonzero(np.bincount(groups) > 1)]
