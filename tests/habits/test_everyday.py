"""The same lines, typed for arrays and for tensors, give the same results."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special

import argand as ag

rng = np.random.default_rng(0)
DATA = {
    "x": rng.normal(size=6),
    "z": rng.normal(size=6) + 1j * rng.normal(size=6),
    "X": rng.normal(size=(4, 6)),
    "T": rng.normal(size=(2, 6, 3)).astype("float32"),
    "i": np.array([3, 0, -1, 3]),
    "A": sp.csr_array(rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.5)),
}
PLAIN = {"np": np, "special": scipy.special, "S": DATA["A"].copy(), "v": DATA["x"].copy()}

LAZY = """
    z.real; z.imag; z.conj(); z.conjugate(); np.real(z); np.imag(z); np.angle(z); abs(z); +x
    x > 0; 0 <= x; x == x[2]; z != z[0]; v < x; (x > 0) & (x < 1); (x < 0) | (v > 1); ~(x > 0)
    (v > 0) ^ (x > 1); x * (x == x[1]); (x > 0).sum(); (x > 0).mean(); i == 3; i < 10**12
    X.sum(); X.sum(axis=0); X.sum(1, keepdims=True); X.mean(0); X.max(); X.min(axis=1)
    X.argmax(); X.argmin(0); X.max(axis=(0, 1), keepdims=True); X.cumsum(); X.cumsum(axis=1)
    X.var(); X.std(axis=0, ddof=1); z.var(); (X > 0).any(); (X > -1).all(axis=1); X.trace()
    X.reshape(3, 8); X.reshape((2, -1)); X.ravel(); X.flatten(); X.T; T.mT; X.transpose()
    T.transpose(2, 0, 1); T.transpose((1, 0, 2)); T.swapaxes(0, 2); X[None, :1].squeeze()
    X.astype(np.float32); x.astype(complex); (9 * x).astype(int); X.copy(); X.clip(0, 1)
    X.dot(x); X.diagonal(1); X.take(i, 1); x ** 2; 2 ** x; abs(x) ** x; abs(v) ** x; 1j ** x
    np.exp(z); np.log(abs(x)); np.log10(abs(x)); np.sqrt(z); np.arccos(x / 9); np.arctan2(x, v + 1)
    np.floor(x); np.ceil(x); np.rint(z); np.round(x); np.sign(x); np.power(x, 3); np.negative(x)
    np.maximum(x, 0); np.minimum(X, x); np.where(x > 0, x, 0); np.where(v > 0, 1, z); np.isfinite(x)
    np.clip(x, -0.5, 0.5); np.clip(X, x, None); np.logical_and(x, v > 0); special.expit(x)
    np.dot(x, x); np.dot(X, x); np.dot(X, T); np.dot(2, x); np.vdot(z, z); np.inner(X, X)
    np.outer(x, z); np.kron(x, x); np.matmul(X, x); np.tensordot(X, T, (1, 1)); np.trace(X, 1)
    np.einsum("ij,j", X, x); np.einsum("ij,kjl->lik", X, T, optimize=True); np.linalg.norm(z)
    np.sum(X, 0); np.mean(X, axis=1, keepdims=True); np.max(X, 1); np.amin(X); np.argmax(x)
    np.cumsum(X, 0); np.diff(x); np.diff(X, 2, 0); np.count_nonzero(X > 0, axis=0); np.std(x)
    np.concatenate([x, v]); np.concatenate((X, X), axis=1); np.stack([x, x], -1); np.vstack([X, x])
    np.hstack([x, 1.0]); np.block([[X, X], [x, x]]); np.reshape(X, (6, 4))
    np.transpose(T, (1, 0, 2))
    np.moveaxis(T, 0, -1); np.expand_dims(x, 1); np.flip(X, 1); np.roll(X, 1, 0); np.pad(X, 1)
    np.pad(x, (1, 2), constant_values=7); np.pad(X, 2, mode="wrap"); np.broadcast_to(x, (2, 6))
    np.diag(x); np.diag(X); np.tril(X); np.triu(X, 1); np.take(X, i); np.zeros_like(z)
    np.full_like(x, 2); np.fft.fft(z); np.fft.ifft(x, 8); np.fft.fft2(X, norm="ortho")
    np.convolve(x, [1, 2, 3]); np.convolve([1, 2], z, "same"); np.linalg.norm(X, axis=1)
    x % 1; i // 2; 7 % i[::2]; divmod(x, -0.3)[0]; np.mod(X, v); np.log2(abs(x)); np.exp2(i)
    np.hypot(x, X); np.logaddexp(999 * x, 0); np.trunc(3 * x); np.sinc(z / 9); np.fabs(i)
    z.round(2); np.around(99 * i, -1); np.angle(z, deg=True); np.nan_to_num(x + [np.inf] * 6)
    np.isclose(x, v + 1e-6 * i[0]); np.polyval(x, z); special.log1p(abs(x)); np.unwrap(9 * X)
    X.prod(0); np.prod(T, (0, 2), keepdims=True); np.ptp(X, 1); np.average(X, 1, abs(x))
    np.add.reduce(X); np.maximum.reduce(X, 1); np.subtract.outer(x, X); np.diff(X, prepend=0)
    np.trapezoid(X, x); np.tile(X, (2, 1, 2)); X.repeat(2, 1); np.repeat(i, [1, 0, 2, 3])
    np.append(X, 1); np.split(X, 2, 1)[1]; np.array_split(x, 4)[2]; np.column_stack([x, X.T])
    np.atleast_2d(x); np.fliplr(X); np.meshgrid(x, i, z)[0]; np.broadcast_arrays(x, X)[0]
    X.ravel("F"); T.reshape(4, -1, order="F"); np.take_along_axis(X, i[:, None], 1)
    np.where(X > 0)[1]; np.flatnonzero(x > 0); A.nonzero()[0] * np.int64(1); A.count_nonzero()
    np.fft.fftshift(T); np.fft.ifftshift(T, 2); np.fft.fftn(T); np.fft.rfft(X, 5)
    np.linalg.norm(z, np.inf); np.linalg.norm(X, 1); np.linalg.norm(X, 2.5, 0); np.vecdot(z, X)
    np.cross(X[:, 3:], x[:3]); np.linalg.inv(X[:, :4]); np.linalg.matrix_power(X[:, :4], 5)
    np.linalg.eigvalsh(X @ X.T); np.linalg.det(X[:, :4])
    x[x > 0]; X[X > 0]; X[:, x > 0]; X[np.arange(4), i]; X[i, i]; T[1, i, :2]; x[x.argmax()]
    x[x > 0].sum(); T[T[..., 0] > 0]; sum(x); max(x); min(X[0]); sorted(x)[1]; list(reversed(x))[0]
    A.sum(axis=0); A.sum(); A.mean(axis=1); A.max(); A.min(axis=0); A.argmax(axis=1); A.trace()
    A > 0.5; A != 0; A < -1; A.multiply(A > 0); A.maximum(0); A.power(2); A.T @ x; A.dot(x); A.real
    A.conj(); A.diagonal(); A.toarray(); A.tocoo(); A.astype(np.complex64); A.reshape(4, 9)
    A.copy()
    abs(A); A.sin(); A.rint(); A.floor(); A * x[:, None]; A[1:3]; A[i]; A @ A; np.abs(A)
    S @ x; S * x; S + X[:1]; S @ A; S - A; S.dot(x); x @ S; S.tocoo() @ z; S.tocsc() * A; S > A
"""
COMPUTED = """
    len(x); len(X); X.size; X.ndim; np.size(X); np.shape(T); np.ndim(x); np.iscomplexobj(z)
    float(x.sum()); int(x[0] * 9); complex(z[0]); bool(x[0] > 0); x[0].item(); X.tolist()
    f"{x.sum():.3f}"; "%.2f" % x[0]; np.asarray(X); np.array(z, np.complex64)
    np.array([x[0], x[1]])
    "yes" if x.max() > 0 else "no"; x[2] in x; 99 in x; range(i[0]); "abcd"[i[0]]; v[i]
    round(x[0], 2)
    np.allclose(x, v); np.array_equal(x, v + 1); np.result_type(T, 1.0); any(x > 0); all(x > 0)
"""


def lines(table):
    return [line.strip() for row in table.strip().splitlines() for line in row.split(";")]


def both(line):
    tensors = {name: ag.tensor(data) for name, data in DATA.items()}
    return (eval(line, PLAIN | names) for names in (tensors, DATA))


def dense(result):
    return result.toarray() if sp.issparse(result) else np.asarray(result)


@pytest.mark.parametrize("line", lines(LAZY))
def test_a_lazy_line(line):
    ours, theirs = both(line)
    assert isinstance(ours, ag.Tensor)
    tolerance = 1e-5 if "T" in line else 1e-13
    np.testing.assert_allclose(
        dense(ours.numpy()), dense(theirs), tolerance, tolerance, strict=True
    )


@pytest.mark.parametrize("line", lines(COMPUTED))
def test_a_computed_line(line):
    ours, theirs = both(line)
    assert type(ours) is type(theirs) or isinstance(theirs, np.generic)
    assert np.all(ours == (pytest.approx(theirs) if isinstance(theirs, float) else theirs))


def test_the_lazy_lines_through_a_server(server):
    ours, theirs = zip(*map(both, lines(LAZY)), strict=True)
    with ag.connect(server.url) as client:
        results = client.run(*ours)
    for result, expected in zip(results, theirs, strict=True):
        np.testing.assert_allclose(dense(result), dense(expected), 1e-5, 1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8", "uint8"])
def test_whole_division_at_the_edges(dtype):
    if dtype[0] == "f":
        edges = [0.0, -0.0, 0.1, -0.1, 1, -3, 1e30, -1e-30, np.inf, -np.inf, np.nan]
    else:
        edges = [0, 1, -1, 2, -3, 7, np.iinfo(dtype).min, np.iinfo(dtype).max]
    y = np.array(edges).astype(dtype)
    with np.errstate(all="ignore"):
        expected = divmod(y[:, None], y)
    for ours, theirs in zip(divmod(ag.tensor(y)[:, None], y), expected, strict=True):
        assert str(ours.tolist()) == str(theirs.tolist())  # with the signs of zeros


@pytest.mark.parametrize("name", ["X", "z"])
def test_logsumexp_with_its_sign(name):
    x, b = DATA[name] + 900, np.array([1, -2, 0, 3, -1, 0.5])
    theirs = scipy.special.logsumexp(x, -1, b, keepdims=True, return_sign=True)
    ours = ag.logsumexp(x, -1, b, keepdims=True, return_sign=True)
    np.testing.assert_allclose(ag.local().run(*ours), theirs, 1e-12)


def test_idioms_keep_their_gradients_at_special_points():
    x = ag.tensor([0.0, 2, 8])
    assert ag.grad(x.prod(), x).tolist() == [16, 0, 0]
    assert np.log2(x).tolist() == [-np.inf, 1, 3]
    assert ag.grad(np.log2(x[2]), x).numpy() == pytest.approx([0, 0, 1 / np.log(256)])
    assert ag.grad(np.sinc(x).sum(), x).numpy() == pytest.approx([0, 1 / 2, 1 / 8])
    assert ag.grad(ag.norm(0 * x, 3), x).tolist() == [0, 0, 0]


KEYS = """
    1; -1, 2; ...; :, 1:3; ::2, ::-1; 5:2; None, 1; i; :, i; i, i; [1, 1], 2:; 1:, [[0], [5]]
    X > 0; :, x > 0; v[:4] > 0; (); None, i, None, 1
"""


@pytest.mark.parametrize("key", lines(KEYS))
@pytest.mark.parametrize("how", ["set", "add"])
def test_a_changed_copy(key, how):
    ours, theirs = both(f"np.s_[{key}]")
    X = DATA["X"]
    for values in (2, rng.normal(size=X[theirs].shape)):
        expected = X.copy()
        if how == "set":
            expected[theirs] = values
        else:
            np.add.at(expected, theirs, values)
        np.testing.assert_allclose(getattr(ag.tensor(X).at[ours], how)(values).numpy(), expected)
