"""Comparisons, extremes, matrix builders, signals and sparse layers, small and large, beside peers.

    python -m benchmarks.everyday [JOB ...]

A JOB is a name from the table, or a shell pattern. The peer is NumPy or SciPy, and for the sparse
layers Paddle, where it is installed. Argand's time includes building the graph, from resident
inputs. A star marks a job whose work the same library does on both sides.
"""

import argparse
import fnmatch
import functools
import importlib
import importlib.util
import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
import scipy.sparse as sp
import scipy.special

import argand as ag
from benchmarks import machine, scaling
from benchmarks.families import random_values
from benchmarks.scaling import Inputs, Job, alike, call, on

LAYER_SHARE = 0.04  # of the entries: on a CPU, Paddle takes minutes for them all
CHANNELS, HEADS, KEYS = 16, 4, 16


def make_inputs(entries: int) -> Inputs:
    """Those of the scaling benchmark, and some more."""
    rng, known = np.random.default_rng(1), scaling.make_inputs("mesh", entries)
    side = math.isqrt(entries)

    def points(rank: int) -> ag.SparseArray:
        """A twentieth of a grid."""
        grid = (1, *[max(round((20 * entries / CHANNELS) ** (1 / rank)), 4)] * rank)
        indices = np.stack(np.nonzero(rng.random(grid) < 0.05))
        values = rng.random((indices.shape[1], CHANNELS), "float32")
        return ag.SparseArray("coo", (*grid, CHANNELS), values, indices=indices)

    def attended(Q: Any) -> ag.SparseArray:
        length = Q.shape[2]
        cols = np.sort((rng.integers(length, size=(HEADS * length, 1)) + np.arange(KEYS)) % length)
        crows = np.tile(np.arange(length + 1) * KEYS, HEADS)
        ones = np.ones(cols.size, bool)
        return ag.SparseArray("csr", (HEADS, length, length), ones, crows=crows, cols=cols.ravel())

    makers: dict[str, Callable[..., Any]] = {
        "x": lambda: rng.uniform(-1, 1, entries),
        "y": lambda: rng.uniform(0.1, 1, entries),
        "p": lambda x: x > 0,
        "q": lambda y: y > 0.5,
        "G": lambda: rng.normal(size=(side, side)),
        "W": lambda: random_values(rng, (side, side)),
        "logits": lambda: rng.normal(size=(entries // 10, 10)).astype("float32"),
        "u": lambda: rng.normal(size=side),
        "taps": lambda: rng.normal(size=7),
        "filter": lambda: rng.normal(size=side),
        "stencil": lambda: rng.normal(size=(3, 3)),
        "line": lambda: sp.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(side // 2,) * 2),
        "zeroed": lambda R: on(R, R.data * (rng.random(R.nnz) < 0.7)),
        "places": lambda: rng.integers(side, size=entries),
        "others": lambda: rng.integers(side, size=entries),
        "scales": lambda: rng.normal(size=4),
        "square": lambda: (side, side),
        "cloud": lambda: points(3),
        "image": lambda: points(2),
        "cube": lambda: rng.random((3, 3, 3, CHANNELS, CHANNELS), "float32"),
        "patch": lambda cube: cube[0].copy(),
        "Q": lambda: rng.normal(size=(1, HEADS, max(entries // (HEADS * KEYS), KEYS), CHANNELS)),
        "attended": attended,
    }

    @functools.cache
    def get(name: str) -> Any:
        return call(makers[name], get) if name in makers else known(name)

    return get


def elementwise_jobs() -> Iterator[tuple[str, Job]]:
    """NumPy's functions serve both sides, since they dispatch."""

    def of(function: Any, *names: str) -> Job:
        spelled = {
            ("x",): lambda x: function(x),
            ("y",): lambda y: function(y),
            ("p",): lambda p: function(p),
            ("p", "q"): lambda p, q: function(p, q),
            ("y", "x"): lambda y, x: function(y, x),
        }
        return alike(spelled[names])

    for name in ("floor", "ceil", "rint", "acos", "isinf", "isfinite"):
        yield name, of(getattr(np, name), "x")
    for name in (
        *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
        *("maximum", "minimum", "power", "atan2", "floor_divide", "remainder"),
    ):
        yield name, of(getattr(np, name), "y", "x")
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield name, of(getattr(np, name), "p", "q")
    yield "logical_not", of(np.logical_not, "p")
    yield "log10", of(np.log10, "y")


def added(x: Any, places: Any, u: Any) -> Any:
    np.add.at(total := u.copy(), places, x)
    return total


def assigned(G: Any) -> Any:
    (changed := G.copy())[1:-1, 0] = 0
    return changed


def attention(Q: Any, attended: Any) -> Any:
    """Paddle has no kernel for it on a CPU."""
    rows = Q.reshape(HEADS, -1, CHANNELS)
    keys = rows[np.arange(HEADS)[:, None, None], attended.cols.reshape(HEADS, -1, KEYS)]
    weights = scipy.special.softmax((keys @ rows[..., None])[..., 0] / CHANNELS**0.5, -1)
    return weights[..., None, :] @ keys


def threaded(transform: Any) -> Any:
    return functools.partial(transform, workers=-1)


JOBS = {
    **dict(elementwise_jobs()),
    "greater-sparse": alike(lambda R: R > 0.1),
    "maximum-sparse": alike(lambda R, S: R.maximum(S)),
    "where": alike(lambda p, x, y: np.where(p, x, y)),
    "max": alike(lambda x: x.max()),
    "max-rows": alike(lambda G: G.max(axis=1)),
    "max-columns": alike(lambda G: G.max(axis=0)),
    "max-sparse": alike(lambda R: R.max(axis=1)),
    "min": alike(lambda logits: logits.min(axis=1)),
    "min-sparse": alike(lambda R: R.min(axis=0)),
    "argmax": alike(lambda x: x.argmax()),
    "argmax-rows": alike(lambda logits: logits.argmax(axis=1)),
    "argmin": alike(lambda G: G.argmin(axis=0)),
    "argmin-sparse": alike(lambda R: R.argmin(axis=1), 0.1),
    "cumsum": alike(lambda x: x.cumsum()),
    "cumsum-columns": alike(lambda G: G.cumsum(axis=0)),
    "logsumexp": Job(lambda x: ag.logsumexp(x), lambda x: scipy.special.logsumexp(x)),
    "log_softmax": Job(
        lambda logits: ag.log_softmax(logits, 1),
        lambda logits: scipy.special.log_softmax(logits, 1),
    ),
    "einsum": alike(lambda G, u: np.einsum("ij,ij,j->i", G, G, u, optimize=True)),
    "einsum-product*": alike(lambda G: np.einsum("ij,kj->ik", G, G[1:], optimize=True), 0.25),
    "outer": alike(lambda u: np.outer(u, u)),
    "trace": alike(lambda A: A.trace()),
    "pad": alike(lambda G: np.pad(G, 2)),
    "pad-reflect": alike(lambda G: np.pad(G, 2, "reflect")),
    "roll": alike(lambda G: np.roll(G, 3, 1)),
    "broadcast_to": Job(
        lambda u, square: ag.broadcast_to(u, square),
        lambda u, square: np.broadcast_to(u, square).copy(),
    ),
    "multiply-batch": Job(
        lambda scales, R: scales[:, None, None] * R,
        lambda scales, R: sp.vstack([scale * R for scale in scales], "csr"),
        0.25,
    ),
    "scatter": Job(lambda x, places, u: u.at[places].add(x), added),
    "scatter-slice": Job(lambda G: G.at[1:-1, 0].set(0), assigned),
    "flat_index": alike(lambda G, places, others: G[places, others]),
    "fft*": Job(lambda W: ag.fft(W), lambda W: threaded(scipy.fft.fft)(W)),
    "ifft*": Job(lambda W: ag.ifft(W, axis=0), lambda W: threaded(scipy.fft.ifft)(W, axis=0)),
    "fft2*": Job(lambda W: ag.fft2(W), lambda W: threaded(scipy.fft.fft2)(W)),
    "ifft2*": Job(lambda W: ag.ifft2(W), lambda W: threaded(scipy.fft.ifft2)(W)),
    "convolve": Job(
        lambda x, taps: ag.convolve(x, taps), lambda x, taps: scipy.signal.convolve(x, taps)
    ),
    "convolve-plane": Job(
        lambda G, stencil: ag.convolve(G, stencil, "same"),
        lambda G, stencil: scipy.signal.convolve(G, stencil, "same"),
    ),
    "convolve-long*": Job(
        lambda x, filter: ag.convolve(x, filter), lambda x, filter: scipy.signal.convolve(x, filter)
    ),
    "eye": Job(lambda x: ag.eye(len(x)), lambda x: sp.eye_array(len(x), format="csr")),
    "diags": Job(
        lambda x, y: ag.diags([x, y, x], [0, 1, -1]),
        lambda x, y: sp.diags_array([x, y, x], offsets=[0, 1, -1], format="csr"),
        1 / 3,
    ),
    "block": Job(
        lambda A, B, C: ag.block([[A, B], [None, C]]),
        lambda A, B, C: sp.block_array([[A, B], [None, C]], format="csr"),
        1 / 3,
    ),
    "block_diag": Job(
        lambda A, C: ag.block_diag([A, C]), lambda A, C: sp.block_diag([A, C], "csr"), 0.5
    ),
    "kronsum": Job(lambda line: ag.kronsum(line, line), lambda line: sp.kronsum(line, line, "csr")),
    "tril": Job(lambda A: ag.tril(A), lambda A: sp.tril(A, format="csr")),
    "triu": alike(lambda G: np.triu(G)),
    "eliminate_zeros": Job(
        lambda zeroed: ag.eliminate_zeros(zeroed),
        lambda zeroed: ((kept := zeroed.copy()).eliminate_zeros(), kept)[1],
    ),
    "attention": Job(lambda Q, attended: ag.attention(Q, Q, Q, attended), attention, 0.25),
}


@functools.cache
def _in_paddle(points: ag.SparseArray) -> Any:
    paddle = importlib.import_module("paddle")
    return paddle.sparse.sparse_coo_tensor(points.indices, points.data, points.shape)


def paddle_layer(name: str, points: ag.SparseArray, *weights: Any, **options: Any) -> Any:
    paddle = importlib.import_module("paddle")
    layer = getattr(paddle.sparse.nn.functional, name)
    return layer(_in_paddle(points), *map(paddle.to_tensor, weights), **options).values().numpy()


LAYERS = {
    "conv2d": Job(
        lambda image, patch: ag.conv2d(image, patch, padding=1),
        lambda image, patch: paddle_layer("conv2d", image, patch, padding=1),
        LAYER_SHARE,
    ),
    "conv3d": Job(
        lambda cloud, cube: ag.conv3d(cloud, cube, stride=2),
        lambda cloud, cube: paddle_layer("conv3d", cloud, cube, stride=2),
        LAYER_SHARE,
    ),
    "subm_conv2d": Job(
        lambda image, patch: ag.subm_conv2d(image, patch),
        lambda image, patch: paddle_layer("subm_conv2d", image, patch),
        LAYER_SHARE,
    ),
    "subm_conv3d": Job(
        lambda cloud, cube: ag.subm_conv3d(cloud, cube),
        lambda cloud, cube: paddle_layer("subm_conv3d", cloud, cube),
        LAYER_SHARE,
    ),
    "max_pool3d": Job(
        lambda cloud: ag.max_pool3d(cloud, 2),
        lambda cloud: paddle_layer("max_pool3d", cloud, kernel_size=2),
        LAYER_SHARE,
    ),
}


def agree(ours: Any, theirs: Any) -> bool:
    """Whether the non-zero values are the same and in the same order, whatever holds them."""

    def non_zeros(result: Any) -> Any:
        result = result.sorted_indices() if getattr(result, "indptr", None) is not None else result
        values = np.ravel(result.data if hasattr(result, "nnz") else result)
        return values[values != 0]

    ours, theirs = non_zeros(ours), non_zeros(theirs)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 1e-6)


def cell(client: ag.Client, job: Job, inputs: Inputs) -> str:
    run, peer = (
        scaling.runner(client, job, inputs),
        functools.partial(job.peer, *map(inputs, inspect.signature(job.peer).parameters)),
    )
    verdict = "" if agree(run(), peer()) else "  RESULTS DIFFER"
    machine.settle()
    ours, theirs = scaling.best_ms(run), scaling.best_ms(peer)
    return f"{ours:10.3f}{theirs:10.3f}{theirs / ours:8.2f}×{verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", default=["*"], metavar="JOB")
    parser.add_argument("--entries", type=int, nargs="+", default=[2_000, 2_000_000])
    options = parser.parse_args()
    jobs = JOBS | LAYERS if importlib.util.find_spec("paddle") else JOBS
    inputs_of = functools.cache(make_inputs)
    warnings.filterwarnings("ignore", module="paddle")
    print(machine.describe("cpu"))
    print(f"{'entries':18}" + "".join(f"{n:20,}{'':9}" for n in options.entries))
    print(f"{'ms':18}" + f"{'Argand':>10}{'peer':>10}{'':9}" * len(options.entries))
    for name, job in jobs.items():
        if any(fnmatch.fnmatch(name.rstrip("*"), glob) for glob in options.jobs):
            with ag.local("cpu") as client:
                cells = [cell(client, job, inputs_of(int(job.share * n))) for n in options.entries]
            print(f"{name:18}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
