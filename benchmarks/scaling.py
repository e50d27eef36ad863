"""Every op at two sizes, and beside SciPy or NumPy. Values are complex128, and inputs resident.

    python -m benchmarks.scaling growth [JOB ...]   result and gradients, at n and 10n entries
    python -m benchmarks.scaling peers [JOB ...]    the result alone, beside SciPy or NumPy

A JOB is a name from the table, or a shell pattern such as 'sum*'. Times are the best of several
calls. "First" is a call with nothing cached; the peak is what that call allocates, which
includes some 4 MB of untouched padding around each array over 1 MB.
"""

import argparse
import fnmatch
import functools
import inspect
import random
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
import scipy.special

import argand as ag
from argand.engine.runtime.device import HOST, HOST_CACHE
from benchmarks.families import FAMILIES, random_values

SECONDS_PER_TIMING = 0.15
TOLERATED_GROWTH = {"time": 30, "first": 30, "peak": 13}  # time also pays for leaving the cache

Inputs = Callable[[str], Any]


class Job(NamedTuple):
    """Two ways to one result. Their parameters' names say which inputs they take."""

    ours: Callable[..., Any]
    peer: Callable[..., Any]
    share: float = 1  # of the entries asked for


def make_inputs(family: str, entries: int) -> Inputs:
    rng = np.random.default_rng(0)

    def revalued(matrix: Any) -> Any:
        return on(matrix, random_values(rng, matrix.nnz))

    def shuffled(A: Any) -> Any:
        order, coo = rng.permutation(A.nnz), A.tocoo()
        return sp.coo_array((coo.data[order], (coo.row[order], coo.col[order])), A.shape)

    makers: dict[str, Callable[..., Any]] = {
        "system": lambda: FAMILIES[family].make(entries),
        "A": lambda system: revalued(system),
        "B": lambda A: revalued(A),  # on A's pattern
        "C": lambda A: revalued(sp.vstack([A[1:], A[:1]], "csr")),  # on an overlapping one
        "R": lambda A: on(A, A.data.real / 2),
        "S": lambda B: on(B, B.data.real / 2),
        "coo": lambda A: A.tocoo(),
        "unsorted": shuffled,
        "tiny": lambda: sp.csr_array([[1, 2j], [0, 3]]),
        "v": lambda A: random_values(rng, A.shape[0]),
        "X": lambda A: random_values(rng, (A.shape[0], 4)),
        "Y": lambda A: random_values(rng, (4, A.shape[0])),
        "z": lambda A: random_values(rng, A.nnz),
        "r": lambda z: z.real.copy(),
        "D": lambda: random_values(rng, (entries // 1000, 1000)),
        "E": lambda D: random_values(rng, D.shape),
        "holey": lambda D: D * (rng.random(D.shape) < 0.2),
        "squat": lambda holey: sp.csr_array(holey),
        "rows": lambda A: rng.integers(A.shape[0], size=A.shape[0]),
        "indices": lambda unsorted: np.stack(unsorted.coords),
        "crows": lambda A: A.indptr,
        "cols": lambda A: A.indices,
        "shape": lambda A: A.shape,
    }

    @functools.cache
    def get(name: str) -> Any:
        return call(makers[name], get)

    return get


def call(function: Callable[..., Any], inputs: Inputs) -> Any:
    return function(*map(inputs, inspect.signature(function).parameters))


def on(matrix: Any, values: Any) -> Any:
    """Shares the indices, as SciPy's own unary functions don't, which favours the peer."""
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def unary_jobs() -> Iterator[tuple[str, Job]]:
    def sparse(op: Any, function: Any) -> Job:
        return Job(lambda A: op(A), lambda A: on(A, function(A.data)))

    def real(op: Any, function: Any) -> Job:
        return Job(lambda R: op(R), lambda R: on(R, function(R.data)))

    def dense(op: Any, function: Any) -> Job:
        return Job(lambda z: op(z), lambda z: function(z))

    for name in (
        *("abs", "conj", "angle", "sign", "sqrt", "square", "sin", "tan", "asin", "atan", "sinh"),
        *("tanh", "asinh", "atanh", "log1p", "expm1", "isnan", "zeros_like", "ones_like"),
    ):
        yield name, sparse(getattr(ag, name), getattr(np, name))
    for name in ("sqrt", "sin", "tan", "asin", "tanh", "asinh", "log1p", "deg2rad", "rad2deg"):
        yield f"{name}-real", real(getattr(ag, name), getattr(np, name))
    for name in ("exp", "log", "cos", "cosh", "reciprocal"):
        yield name, dense(getattr(ag, name), getattr(np, name))
    yield "neg", sparse(ag.neg, np.negative)
    yield "real", sparse(ag.real, lambda z: z.real.copy())
    yield "imag", sparse(ag.imag, lambda z: z.imag.copy())
    yield "stop_gradient", sparse(ag.stop_gradient, np.copy)
    yield "pow", sparse(lambda A: A**2.5, lambda z: z**2.5)
    yield "pow-cube", sparse(lambda A: A**3, lambda z: z**3)
    yield "scale", sparse(lambda A: ag.scale(A, 0.3), lambda z: z * 0.3)
    yield "cast", sparse(lambda A: ag.cast(A, None, "complex64"), lambda z: z.astype("complex64"))
    yield "full_like", sparse(lambda A: ag.full_like(A, 3), lambda z: np.full_like(z, 3))
    yield "relu", real(ag.relu, lambda r: np.maximum(r, 0))
    yield "relu6", real(ag.relu6, lambda r: np.clip(r, 0, 6))
    yield "leaky_relu", real(ag.leaky_relu, lambda r: np.maximum(r, 0.01 * r))
    yield "sigmoid", Job(lambda r: ag.sigmoid(r), lambda r: scipy.special.expit(r))
    yield "clip", Job(lambda r: ag.clip(r, 0, 1), lambda r: np.clip(r, 0, 1))


def row_softmax(R: Any) -> Any:
    starts, lengths = R.indptr[:-1], np.diff(R.indptr)
    weights = np.exp(R.data - np.repeat(np.maximum.reduceat(R.data, starts), lengths))
    return on(R, weights / np.repeat(np.add.reduceat(weights, starts), lengths))


def fresh_solve(system: Any, v: Any) -> Any:
    """Both sides are scaled anew on each call, so that no factors carry over."""
    scale = 1 + random.random()
    return ag.solve(scale * system, scale * v)


def alike(function: Callable[..., Any], share: float = 1) -> Job:
    """A job that is spelled the same for both."""
    return Job(function, function, share)


JOBS = {
    **dict(unary_jobs()),
    "add": alike(lambda A, B: A + B),
    "add-union": alike(lambda A, C: A + C),
    "add-dense": alike(lambda squat, D: squat + D),
    "subtract-union": alike(lambda A, C: A - C),
    "multiply": alike(lambda A, B: A * B),
    "multiply-intersection": alike(lambda A, C: A * C),
    "multiply-row": Job(lambda A, v: A * v, lambda A, v: on(A, A.data * v[A.indices])),
    "multiply-broadcast": alike(lambda D, E: D * E[:, :1]),
    "divide": Job(lambda A, B: A / B, lambda A, B: on(A, A.data / B.data)),
    "complex": Job(lambda R, S: ag.complex(R, S), lambda R, S: on(R, R.data + 1j * S.data)),
    "add_bias": Job(lambda A, v: ag.add_bias(A, v), lambda A, v: on(A, A.data + v[A.indices])),
    "add_n": Job(lambda A, B, C: ag.add_n([A, B, C]), lambda A, B, C: A + B + C),
    "stack": Job(lambda A, C: ag.stack([A, C]), lambda A, C: sp.vstack([A, C], "csr")),
    "stack-dense": Job(lambda D, E: ag.stack([D, E]), lambda D, E: np.stack([D, E])),
    "stack-last": Job(lambda D, E: ag.stack([D, E], -1), lambda D, E: np.stack([D, E], -1)),
    "unstack": Job(lambda X: ag.unstack(X, 1), lambda X: [x.copy() for x in X.T], 1.25),
    "concat": Job(lambda A, C: ag.concat([A, C]), lambda A, C: sp.vstack([A, C], "csr")),
    "concat-columns": Job(lambda A, C: ag.concat([A, C], 1), lambda A, C: sp.hstack([A, C], "csr")),
    "concat-dense": Job(lambda D, E: ag.concat([D, E]), lambda D, E: np.concat([D, E])),
    "to_dense": Job(lambda squat: ag.to_dense(squat), lambda squat: squat.toarray()),
    "to_sparse_coo": Job(lambda A: ag.to_sparse_coo(A), lambda A: A.tocoo()),
    "to_sparse_coo-dense": Job(
        lambda holey: ag.to_sparse_coo(holey), lambda holey: sp.coo_array(holey)
    ),
    "to_sparse_csr": Job(lambda coo: ag.to_sparse_csr(coo), lambda coo: coo.tocsr()),
    "to_sparse_csr-dense": Job(
        lambda holey: ag.to_sparse_csr(holey), lambda holey: sp.csr_array(holey)
    ),
    "coalesce": Job(
        lambda unsorted: ag.coalesce(unsorted), lambda unsorted: unsorted.tocsr().tocoo()
    ),
    "values": Job(lambda A: ag.values(A), lambda A: A.data.copy()),
    "indices": Job(lambda coo: ag.indices(coo), lambda coo: np.stack(coo.coords)),
    "with_values": Job(lambda A, z: ag.with_values(A, z), lambda A, z: on(A, z.copy())),
    "mask_as": Job(
        lambda D, squat: ag.mask_as(D, squat),
        lambda D, squat: on(squat, D[squat.tocoo(copy=False).coords]),
    ),
    "sparse_coo_tensor": Job(
        lambda indices, z, shape: ag.sparse_coo_tensor(indices, z, shape),
        lambda indices, z, shape: sp.coo_array((z, indices), shape, copy=True),
    ),
    "sparse_csr_tensor": Job(
        lambda crows, cols, z, shape: ag.sparse_csr_tensor(crows, cols, z, shape),
        lambda crows, cols, z, shape: sp.csr_array((z, cols, crows), shape, copy=True),
    ),
    "transpose": Job(lambda A: A.T, lambda A: A.T.tocsr()),
    "transpose-dense": Job(lambda D: D.T, lambda D: D.T.copy()),
    "reshape": Job(lambda coo: ag.reshape(coo, [-1]), lambda coo: coo.reshape(-1, copy=True)),
    "slice": alike(lambda A: A[7:-7, 7:-7]),
    "slice-dense": Job(lambda D: D[7:-7, 7:-7], lambda D: D[7:-7, 7:-7].copy()),
    "take": Job(lambda A, rows: ag.take(A, rows), lambda A, rows: A[rows]),
    "take-dense": Job(lambda X, rows: ag.take(X, rows), lambda X, rows: X.take(rows, 0)),
    "diag": Job(lambda z: ag.diag(z), lambda z: sp.diags_array(z, format="csr")),
    "diagonal": Job(lambda A: ag.diagonal(A), lambda A: A.diagonal()),
    "kron": Job(lambda tiny, A: ag.kron(tiny, A), lambda tiny, A: sp.kron(tiny, A, "csr"), 1 / 3),
    "sum": Job(lambda A: ag.sum(A), lambda A: A.data.sum()),
    "sum-rows": Job(lambda A: ag.sum(A, 1), lambda A: A.sum(1)),
    "sum-columns": Job(lambda A: ag.sum(A, 0), lambda A: A.sum(0)),
    "sum-dense-rows": Job(lambda D: ag.sum(D, 1), lambda D: D.sum(1)),
    "sum-dense-columns": Job(lambda D: ag.sum(D, 0), lambda D: D.sum(0)),
    "mean": Job(lambda z: ag.mean(z), lambda z: z.mean()),
    "vdot": Job(lambda A, B: ag.vdot(A, B), lambda A, B: np.vdot(A.data, B.data)),
    "norm": Job(lambda A: ag.norm(A), lambda A: np.linalg.norm(A.data)),
    "softmax": Job(lambda R: ag.softmax(R), row_softmax),
    "mv": Job(lambda A, v: ag.mv(A, v), lambda A, v: A @ v),
    "matmul-columns": alike(lambda A, X: A @ X),
    "matmul-left": alike(lambda Y, A: Y @ A),
    "matmul-sparse": alike(lambda A, C: A @ C, 0.15),
    "matmul-dense": alike(lambda Y, X: Y @ X),
    "addmm": Job(lambda A, X: ag.addmm(X, A, X, 2, 3), lambda A, X: 2 * X + 3 * (A @ X)),
    "masked_matmul": Job(
        lambda X, Y, coo: ag.masked_matmul(X, Y, coo),
        lambda X, Y, coo: np.einsum("ek,ke->e", X[coo.row], Y[:, coo.col]),
    ),
    "solve": Job(fresh_solve, lambda system, v: scipy.sparse.linalg.spsolve(system, v), share=0.1),
}


def runner(client: Any, job: Job, inputs: Inputs, gradients: bool = False) -> Callable[[], Any]:
    """Builds and runs the job, perhaps with the gradients of its first result's squared norm."""
    given = [inputs(name) for name in inspect.signature(job.ours).parameters]
    args = [data if isinstance(data, tuple) else client.put(data) for data in given]
    variables = [arg for arg in args if isinstance(arg, ag.Tensor) and arg.dtype.kind in "fc"]

    def run() -> Any:
        results = job.ours(*args)
        outputs = list(results) if isinstance(results, tuple) else [results]
        if gradients and outputs[0].dtype.kind in "fc":
            outputs += ag.grad(ag.sum(ag.abs(outputs[0]) ** 2), variables)
        return client.run(*outputs)

    return run


def best_ms(function: Callable[[], Any]) -> float:
    function()
    times: list[float] = []
    end = time.perf_counter() + SECONDS_PER_TIMING
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def cost(client: Any, job: Job, inputs: Inputs) -> dict[str, float]:
    run = runner(client, job, inputs, gradients=True)
    HOST_CACHE.shrink(0)
    HOST.buffers.shrink(0)
    tracemalloc.start()
    start = time.perf_counter()
    run()
    first, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "time": best_ms(run),
        "first": 1000 * first,
        "peak": peak / 1e6,
    }


def growth(client: Any, job: Job, inputs_of: Callable[[float], Inputs]) -> str:
    small, large = (cost(client, job, inputs_of(job.share * part)) for part in (0.1, 1))
    ratios = {key: large[key] / small[key] for key in small}
    cells = [f"{small[key]:8.1f} {large[key]:8.1f} {ratios[key]:5.1f}×" for key in small]
    outliers = [key for key in small if ratios[key] > TOLERATED_GROWTH[key]]
    return " ".join(cells) + "".join(f"  {key} grows too fast" for key in outliers)


def peers(client: Any, job: Job, inputs_of: Callable[[float], Inputs]) -> str:
    inputs = inputs_of(job.share)
    run = runner(client, job, inputs)
    with np.errstate(all="ignore"):
        ours, theirs = (
            best_ms(run),
            best_ms(lambda: call(job.peer, inputs)),
        )
        right = agree(run(), call(job.peer, inputs))
    notes = "  slower" * (ours > theirs) + "  RESULTS DIFFER" * (not right)
    return f"{ours:10.2f} {theirs:10.2f} {theirs / ours:8.2f}×{notes}"


def agree(ours: Any, theirs: Any) -> bool:
    """Whether the non-zero values are the same and in the same order, whatever holds them."""

    def non_zeros(result: Any) -> Any:
        values = np.ravel(result.data if hasattr(result, "nnz") else result)
        return values[values != 0]

    if sp.issparse(theirs) and theirs.format == "csr":
        theirs = theirs.sorted_indices()
    ours, theirs = non_zeros(ours), non_zeros(theirs)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, equal_nan=True)


HEADINGS = {
    growth: f"{'time, ms':>24} {'first, ms':>24} {'peak, MB':>24}",
    peers: f"{'Argand, ms':>10} {'peer, ms':>10} {'speed-up':>9}",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["growth", "peers"])
    parser.add_argument("jobs", nargs="*", default=["*"], metavar="JOB")
    parser.add_argument("--entries", type=int, default=2_000_000, help="10n, for growth")
    parser.add_argument("--family", choices=FAMILIES, default="mesh")
    options = parser.parse_intermixed_args()
    names = [name for name in JOBS if any(fnmatch.fnmatch(name, glob) for glob in options.jobs)]
    if not names:
        parser.error(f"no job matches; the jobs are {', '.join(JOBS)}")

    @functools.cache
    def inputs_of(share: float) -> Inputs:
        return make_inputs(options.family, int(share * options.entries))

    measure = growth if options.mode == "growth" else peers
    print(f"{'job':22}{HEADINGS[measure]}")
    for name in names:
        with ag.local("cpu") as client:
            print(f"{name:22}{measure(client, JOBS[name], inputs_of)}", flush=True)


if __name__ == "__main__":
    main()
