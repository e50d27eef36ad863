"""Descriptions of inputs, and the layouts that most ops are tried on. Data is made on demand."""

from dataclasses import dataclass, replace

import numpy as np

from . import plain

LARGE = 2000  # elements of the dense form, past which a sample is tried in fewer types


@dataclass(frozen=True)
class Input:
    """A tensor argument. Those of equal shape, `fill` and `pattern` store the same positions."""

    format: str
    shape: tuple
    sparse_dim: int = 0
    fill: float | str = 0.5  # share of the entries that are stored or non-zero, or "skewed"
    pattern: int = 0
    unsorted: bool = False
    duplicates: bool = False
    dtype: str | None = None  # in place of the case's
    scale: float = 1
    positive: bool = False
    matrix: str | None = None  # "dominant" or "definite", for a system that can be solved

    def but(self, **changes):
        return replace(self, **changes)

    def __str__(self):
        words = [self.format + "x".join(map(str, self.shape))]
        if 0 < self.sparse_dim < len(self.shape):
            words.append(f"hybrid{self.sparse_dim}")
        if self.fill in (0, "skewed"):
            words.append(self.fill or "empty")
        words += [name for name in ("unsorted", "duplicates") if getattr(self, name)]
        words += [f"p{self.pattern}"] * bool(self.pattern) + [self.dtype] * bool(self.dtype)
        return ".".join(words)

    def make(self, rng, dtype, index_dtype):
        dtype = np.dtype(self.dtype or dtype)
        array = random_values(rng, self.shape, dtype, self.scale, self.positive)
        stored = self._stored()
        if self.matrix:
            array, stored = self._solvable(array, stored)
        if self.format == "dense":
            return plain.dense(np.where(stored, array, np.zeros((), dtype)))
        made = plain.sparse(self.format, array, stored, self.sparse_dim, index_dtype)
        if self.duplicates or not self.unsorted:  # duplicates are sorted on entry
            return made
        keys = [np.random.default_rng(self.pattern).permutation(len(made.values))]
        if self.format == "csr":
            keys += list(made.coords[-2::-1])
        return made.in_order(np.lexsort(keys))

    def _stored(self):
        shape = self.shape[: self.sparse_dim or None]
        rng = np.random.default_rng([self.pattern, *shape])
        fill = self.fill
        if fill == "skewed":  # full, empty and short rows
            fill = rng.choice([1, 0, 0.002, 0.03], (*shape[:-1], 1))
        stored = np.asarray(rng.random(shape) < fill)
        if len(shape) > 1 and shape[0] > 2 and self.fill != 1:
            stored[(1 + self.pattern) % shape[0]] = False  # an empty row, or an empty batch
        stored = stored.reshape(shape + (1,) * (len(self.shape) - len(shape)))
        return np.broadcast_to(stored, self.shape)

    def _solvable(self, array, stored):
        dtype, diagonal = array.dtype, np.eye(self.shape[-1], dtype=bool)
        array = np.where(stored & ~diagonal, array.astype(plain.widest(dtype)), 0)
        if self.matrix == "definite":
            array, stored = array + array.conj().mT, stored | stored.mT
        array = array + diagonal * (2 + np.abs(array).sum(-1, keepdims=True))
        return array.astype(dtype), stored | diagonal


def random_values(rng, shape, dtype, scale=1, positive=False):
    """Parts have sizes in 0.2 to 0.5 or 0.6 to 0.9: clear of poles, cuts and kinks at 0.55."""
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    if not plain.is_inexact(dtype):
        lowest = 0 if positive or dtype.kind == "u" else -5
        return np.asarray(rng.integers(lowest, 6, shape)).astype(dtype)

    def part():
        draw = rng.uniform(-0.6, 0.6, shape)
        return scale * (draw + np.copysign(0.2 + 0.1 * (np.abs(draw) > 0.3), draw))

    if dtype.kind == "c":
        return np.asarray(part() + 1j * part()).astype(dtype)
    return np.asarray(np.abs(part()) if positive else part()).astype(dtype)


def with_duplicates(rng, made):
    """The same tensor with some entries given in two parts. Rows stay together for CSR."""
    values = made.values.copy()
    twice = np.flatnonzero(np.arange(len(values)) % 3 == 0)
    if plain.is_inexact(made.dtype):
        values[twice] = values[twice] / 2
        second = values[twice]
    else:
        second = np.zeros_like(values[twice])
    coords = np.concatenate([made.coords, made.coords[:, twice]], axis=1)
    split = replace(made, values=np.concatenate([values, second]), coords=coords)
    rows = list(coords[-2::-1]) if made.format == "csr" else []
    return split.in_order(np.lexsort([rng.permutation(coords.shape[1]), *rows]))


def dense(*shape, fill=1, **options):
    return Input("dense", shape, fill=fill, **options)


def coo(*shape, sparse_dim=None, **options):
    return Input("coo", shape, sparse_dim or len(shape), **options)


def csr(*shape, **options):
    return Input("csr", shape, len(shape), **options)


class Sample:
    """The arguments of one call: Inputs, lists of Inputs, and anything else as it is."""

    def __init__(self, *args, **attrs):
        self.args, self.attrs = args, attrs

    @property
    def inputs(self):
        flat = [item for arg in self.args for item in (arg if isinstance(arg, list) else [arg])]
        return [item for item in flat if isinstance(item, Input)]

    @property
    def large(self):
        return any(np.prod(item.shape) > LARGE for item in self.inputs)

    def filled_with(self, operands):
        """The arguments, with each Input replaced by the next operand."""
        remaining = iter(operands)

        def fill(arg):
            if isinstance(arg, list):
                return [fill(item) for item in arg]
            return next(remaining) if isinstance(arg, Input) else arg

        return [fill(arg) for arg in self.args]

    def __str__(self):
        def name(arg):
            if isinstance(arg, list):
                more = f"+{len(arg) - 3}more" if len(arg) > 3 else ""
                return f"({'+'.join(map(name, arg[:3]))}{more})"
            return f"array{arg.size}" if isinstance(arg, np.ndarray) else str(arg)

        attrs = [f"{key}={name(value)}" for key, value in self.attrs.items()]
        return ",".join([*map(name, self.args), *attrs]).replace(" ", "")


DENSE = [dense(4, 5), dense(), dense(37), dense(2, 3, 4), dense(0, 3)]
MATRICES = [
    csr(5, 7),
    coo(5, 7),
    csr(5, 7, unsorted=True),
    coo(5, 7, unsorted=True),
    csr(5, 7, duplicates=True),
    coo(5, 7, duplicates=True),
    csr(5, 7, fill=0),
    coo(5, 7, fill=0),
]
SPARSE = [
    *MATRICES,
    csr(0, 3),
    coo(3, 0),
    coo(19, unsorted=True),
    coo(3, 4, 5),
    coo(3, 2, 4, 3, unsorted=True),
    coo(7, 3, sparse_dim=1),
    coo(4, 5, 2, 3, sparse_dim=2, unsorted=True),
    coo(6, 2, 3, sparse_dim=1, duplicates=True),
    coo(6, 0, sparse_dim=1),
    csr(3, 4, 5),
    csr(3, 4, 5, unsorted=True),
    csr(0, 2, 3),
]
# One element either side of a kernel's block, and enough entries for several threads.
BLOCKS = [dense(1023), dense(1024), dense(1025)]
LONG = dense(131_101)
SKEWED = csr(331, 1409, fill="skewed")
BIG = [SKEWED, coo(389, 601, fill=0.6, unsorted=True), coo(9001, 23, sparse_dim=1, fill=0.6)]
