"""Threaded numba loops with adjoints written by hand, each fused into as few passes as can be.

Their scratch arrays are made once. They are compiled with `fastmath`, and take no care over
overflow, zeros or the drift of sums.
"""

import numba
import numpy as np

from benchmarks.contenders import Step
from benchmarks.contenders.index_maps import index_maps, numbered
from benchmarks.families import Array
from benchmarks.jobs import COLUMNS, Problem

THREADED_FROM = 10_000  # entries
unsigned = np.uint64  # such an index is not tested for counting from the end
OPTIONS = {"fastmath": True, "error_model": "numpy"}


def prepare(problem: Problem) -> Step | None:
    name, A = problem.job.name, problem.inputs[0].tocsr()
    if name == "solve":
        return None
    a, b, maps = problem.values[0], problem.values[-1], index_maps(problem)
    if name in ("add", "multiply"):
        partners = [np.full(len(x), -1, np.int32) for x in (a, b)]
        partners[0][maps["a"]], partners[1][maps["b"]] = maps["b"], maps["a"]
        args = [a, b, *partners]
    elif name in ("matvec", "matmat"):
        by_column = numbered(A).tocsc()
        order = (by_column.data - 1).astype(np.int32)
        args = [a, b, A.indptr, A.indices, by_column.indptr, by_column.indices, order]
        args.append(np.empty_like(b))
    elif name == "spgemm":
        sizes = {"c": len(maps["starts"]) - 1, "a": len(a), "b": len(b)}
        args = [a, b, *(x for pair in sizes.items() for x in _terms_by(*pair, maps))]
        args.append(np.empty(sizes["c"], a.dtype))
    else:
        args = [a, b][: len(problem.values)]
    loop = numba.njit(LOOPS[name], parallel=A.nnz >= THREADED_FROM, **OPTIONS)
    return lambda _: loop(*args, *map(np.empty_like, problem.values))


def _terms_by(target: str, size: int, maps: dict[str, Array]) -> list[Array]:
    """The terms of a product, grouped by their entry of one matrix: starts, and the other two."""
    order = np.argsort(maps[target], kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(maps[target], minlength=size)))
    others = [maps[name][order] for name in "abc" if name != target]
    return [x.astype(np.int32) for x in (starts, *others)]


@numba.njit(inline="always", **OPTIONS)
def norm(z):
    return z.real * z.real + z.imag * z.imag


@numba.njit(inline="always", **OPTIONS)
def scaled(z, factor):
    return complex(z.real * factor, z.imag * factor)


@numba.njit(inline="always", **OPTIONS)
def root(z, modulus):
    large = np.sqrt(0.5 * (modulus + abs(z.real)))
    small = 0.5 * abs(z.imag) / large
    right = z.real >= 0
    return complex(large if right else small, np.copysign(small if right else large, z.imag))


def abs_(a, da):
    loss = 0.0
    for i in numba.prange(len(a)):
        modulus = np.sqrt(norm(a[i]))
        loss += modulus
        da[i] = scaled(a[i], 1 / modulus)
    return loss, da


def sqrt(a, da):
    loss = 0.0
    for i in numba.prange(len(a)):
        modulus = np.sqrt(norm(a[i]))
        y = root(a[i], modulus)
        loss += y.real
        da[i] = scaled(y, 0.5 / modulus)
    return loss, da


def add(a, b, in_b, in_a, da, db):
    loss = 0.0
    for i in numba.prange(len(a)):
        z = a[i] + b[in_b[i]] if in_b[i] >= 0 else a[i]
        loss += norm(z)
        da[i] = scaled(z, 2)
    for i in numba.prange(len(b)):
        loss += 0 if in_a[i] >= 0 else norm(b[i])
        db[i] = da[in_a[i]] if in_a[i] >= 0 else scaled(b[i], 2)
    return loss, da, db


def multiply(a, b, in_b, in_a, da, db):
    loss = 0.0
    for i in numba.prange(len(a)):
        other = b[in_b[i]] if in_b[i] >= 0 else 0
        z = a[i] * other
        loss += norm(z)
        da[i] = scaled(z, 2) * other.conjugate()
    for i in numba.prange(len(b)):
        db[i] = scaled(b[i], 2 * norm(a[in_a[i]])) if in_a[i] >= 0 else 0
    return loss, da, db


def divide(a, b, da, db):
    loss = 0.0
    for i in numba.prange(len(a)):
        inverse = scaled(b[i].conjugate(), 1 / norm(b[i]))
        quotient = a[i] * inverse
        loss += norm(quotient)
        g = scaled(quotient, 2) * inverse.conjugate()
        da[i], db[i] = g, -g * quotient.conjugate()
    return loss, da, db


def chain(a, b, da, db):
    loss = 0.0
    for i in numba.prange(len(a)):
        z = a[i] * b[i] + a[i]
        modulus = np.sqrt(norm(root(z, np.sqrt(norm(z)))))
        loss += modulus
        g = scaled(z, 0.5 / (modulus * modulus * modulus))
        da[i], db[i] = g * (b[i] + 1).conjugate(), g * a[i].conjugate()
    return loss, da, db


def matvec(a, x, starts, cols, column_starts, rows, order, g, da, dx):
    loss = 0.0
    for row in numba.prange(len(x)):
        total = 0j
        for e in range(starts[row], starts[row + 1]):
            total += a[e] * x[cols[e]]
        loss += norm(total)
        g[row] = total = scaled(total, 2)
        for e in range(starts[row], starts[row + 1]):
            da[e] = total * x[cols[e]].conjugate()
    for col in numba.prange(len(x)):
        back = 0j
        for e in range(column_starts[col], column_starts[col + 1]):
            back += a[order[e]].conjugate() * g[rows[e]]
        dx[col] = back
    return loss, da, dx


def matmat(a, x, starts, cols, column_starts, rows, order, g, da, dx):
    loss = 0.0
    for row in numba.prange(len(x)):
        for k in range(COLUMNS):
            g[row, k] = 0
        for e in range(starts[row], starts[row + 1]):
            value, col = a[e], unsigned(cols[e])
            for k in range(COLUMNS):
                g[row, k] += value * x[col, k]
        energy = 0.0
        for k in range(COLUMNS):
            energy += norm(g[row, k])
            g[row, k] = scaled(g[row, k], 2)
        loss += energy
        for e in range(starts[row], starts[row + 1]):
            dot, col = 0j, unsigned(cols[e])
            for k in range(COLUMNS):
                dot += g[row, k] * x[col, k].conjugate()
            da[e] = dot
    for column in numba.prange(len(x)):
        for k in range(COLUMNS):
            dx[column, k] = 0
        for e in range(column_starts[column], column_starts[column + 1]):
            value, source = a[order[e]].conjugate(), unsigned(rows[e])
            for k in range(COLUMNS):
                dx[column, k] += value * g[source, k]
    return loss, da, dx


@numba.njit(inline="always", **OPTIONS)
def adjoint_entry(at, starts, in_other, in_c, other, g):
    total = 0j
    for term in range(starts[at], starts[at + 1]):
        total += g[in_c[term]] * other[in_other[term]].conjugate()
    return total


def spgemm(a, b, c_starts, c_a, c_b, a_starts, a_b, a_c, b_starts, b_a, b_c, g, da, db):
    loss = 0.0
    for at in numba.prange(len(g)):
        total = 0j
        for term in range(c_starts[at], c_starts[at + 1]):
            total += a[c_a[term]] * b[c_b[term]]
        loss += norm(total)
        g[at] = scaled(total, 2)
    for at in numba.prange(len(a)):
        da[at] = adjoint_entry(at, a_starts, a_b, a_c, b, g)
    for at in numba.prange(len(b)):
        db[at] = adjoint_entry(at, b_starts, b_a, b_c, a, g)
    return loss, da, db


LOOPS = {
    loop.__name__.rstrip("_"): loop
    for loop in (abs_, sqrt, add, multiply, divide, chain, matvec, matmat, spgemm)
}
