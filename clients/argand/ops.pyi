# Written by `python -m tools.stub` from the op table.
# ruff: noqa: E501, RUF022, RUF100
# fmt: off

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from argand.engine.tensors.graph import Tensor

TensorLike: TypeAlias = Tensor | Any  # also SciPy's and NumPy's arrays, lists and numbers

__all__ = [
    "abs", "acos", "add", "add_bias", "add_n", "addmm", "angle", "argmax", "argmin", "asin",
    "asinh", "atan", "atan2", "atanh", "attention", "block", "block_diag", "broadcast_to", "cast",
    "ceil", "clip", "coalesce", "complex", "concat", "conj", "conv2d", "conv3d", "convolve", "copy",
    "cos", "cosh", "cumsum", "deg2rad", "diag", "diagonal", "diags", "divide", "einsum",
    "eliminate_zeros", "equal", "exp", "exp_imaginary", "expm1", "expm_multiply", "eye", "fft",
    "fft2", "flat_index", "floor", "floor_divide", "full_like", "greater", "greater_equal", "ifft",
    "ifft2", "imag", "indices", "isfinite", "isinf", "isnan", "kron", "kronsum", "leaky_relu",
    "less", "less_equal", "log", "log10", "log1p", "log_determinant", "log_softmax", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "mask_as", "masked_matmul", "matmul",
    "max", "max_pool3d", "maximum", "mean", "min", "minimum", "multiply", "mv", "neg", "norm",
    "not_equal", "ones_like", "outer", "pad", "pow", "power", "rad2deg", "real", "reciprocal",
    "relu", "relu6", "remainder", "reshape", "rint", "roll", "scale", "scatter", "select",
    "sigmoid", "sign", "sin", "sinh", "slice", "slogdet", "softmax", "solve", "sparse_coo_tensor",
    "sparse_csr_tensor", "sqrt", "square", "stack", "stop_gradient", "subm_conv2d", "subm_conv3d",
    "subtract", "sum", "take", "tan", "tanh", "to_dense", "to_sparse_coo", "to_sparse_csr", "trace",
    "transpose", "tril", "triu", "unstack", "values", "vdot", "where", "with_values", "zeros_like",
]

def abs(x: TensorLike) -> Tensor:
    """The magnitude, which is real. Its gradient at 0 is 0."""

def acos(x: TensorLike) -> Tensor:
    """The inverse cosine."""

def add(x: TensorLike, y: TensorLike) -> Tensor:
    """x + y. Two sparse tensors give the union of their patterns; sparse + dense is dense."""

def add_bias(x: TensorLike, bias: TensorLike) -> Tensor:
    """Adds a dense tensor, broadcast to the shape of x, to the stored entries only."""

def add_n(tensors: Sequence[TensorLike]) -> Tensor:
    """The sum of tensors of one shape, in one pass. It is sparse if all of them are."""

def addmm(input: TensorLike, x: TensorLike, y: TensorLike, beta: builtins.complex = 1, alpha: builtins.complex = 1) -> Tensor:
    """beta * input + alpha * (x @ y). It is sparse if all three are."""

def angle(x: TensorLike) -> Tensor:
    """The phase in radians, from -π to π."""

def argmax(x: TensorLike, axis: int | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
    """The first position of the largest value along an axis, or in x made flat. It is dense."""

def argmin(x: TensorLike, axis: int | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
    """The first position of the smallest value, as for argmax."""

def asin(x: TensorLike) -> Tensor:
    """The inverse sine."""

def asinh(x: TensorLike) -> Tensor:
    """The inverse hyperbolic sine."""

def atan(x: TensorLike) -> Tensor:
    """The inverse tangent."""

def atan2(y: TensorLike, x: TensorLike) -> Tensor:
    """The angle of the point (x, y), from -π to π. Patterns combine as in add."""

def atanh(x: TensorLike) -> Tensor:
    """The inverse hyperbolic tangent."""

def attention(query: TensorLike, key: TensorLike, value: TensorLike, sparse_mask: TensorLike, key_padding_mask: TensorLike | None = None, attn_mask: TensorLike | None = None) -> Tensor:
    """softmax(query keyᵀ / √d) value, over the stored entries of `sparse_mask` (B·H, S, S).

    The first three are dense, of shape (B, H, S, d). Zeros in `key_padding_mask` (B, S) and in
    `attn_mask` (S, S) leave out more. A query with no key left gives zeros."""

def block(blocks: Sequence[TensorLike], format: str | None = None, dtype: DTypeLike | None = None, places: int | Sequence[Any] | None = None) -> Tensor:
    """The sparse matrix of rows of blocks, as in `block([[A, B], [None, C]])`.

    Over HTTP `blocks` is flat, and `places` has the [row, column] of each."""

def block_diag(mats: Sequence[TensorLike], format: str | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The sparse matrix with these along its diagonal."""

def broadcast_to(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """x repeated along its axes of length 1, and along new ones in front."""

def cast(x: TensorLike, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None) -> Tensor:
    """x with other types. Complex to real keeps the real part; float to integer truncates."""

def ceil(x: TensorLike) -> Tensor:
    """The whole number at or above x."""

def clip(x: TensorLike, min: float | None = None, max: float | None = None) -> Tensor:
    """Real values limited to the range from `min` to `max`. None is no limit."""

def coalesce(x: TensorLike) -> Tensor:
    """A sparse tensor with its entries sorted row-major."""

def complex(re: TensorLike, im: TensorLike) -> Tensor:
    """re + i·im, from real tensors. Patterns combine as in add."""

def concat(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have. The result is sparse if any of them is."""

def conj(x: TensorLike) -> Tensor:
    """The complex conjugate."""

def conv2d(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
    """As conv3d, for x of shape (N, H, W, C)."""

def conv3d(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
    """Correlates sparse x (N, D, H, W, C) with a dense weight (D, H, W, C, C out).

    The result stores the places that an entry reaches, and only they get the bias. `padding` is one
    width, one or two for each axis, "SAME" or "VALID". Plans are cached with no `key`."""

def convolve(in1: TensorLike, in2: TensorLike, mode: str = 'full', method: str = 'auto') -> Tensor:
    """The convolution of two dense tensors with as many axes, as in `scipy.signal`.

    "same" is its middle, in the shape of `in1`, and "valid" the part that needs no padding."""

def copy(x: TensorLike) -> Tensor:
    """x as a tensor of its own, whose gradient counts only the uses of the copy. It is free."""

def cos(x: TensorLike) -> Tensor:
    """The cosine."""

def cosh(x: TensorLike) -> Tensor:
    """The hyperbolic cosine."""

def cumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sums along an axis of a dense tensor, or of its elements made flat."""

def deg2rad(x: TensorLike) -> Tensor:
    """Degrees to radians."""

def diag(x: TensorLike, k: int = 0) -> Tensor:
    """The CSR matrix with a vector on its k-th diagonal, or that diagonal of a matrix."""

def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal of two axes, as a new last axis. A positive offset is above the main one."""

def diags(diagonals: Sequence[TensorLike], offsets: int | Sequence[int] = (0,), shape: int | Sequence[int] | None = None, format: str | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The sparse matrix with these vectors on the diagonals that lie `offsets` above the main one.

    A number fills its diagonal. Without `shape`, it is the square that the first vector fits.
    Integers give float64 unless `dtype` says otherwise."""

def divide(x: TensorLike, y: TensorLike) -> Tensor:
    """x / y. A sparse x keeps its pattern, or beside a sparse y of full shape gives the union."""

def einsum(subscripts: str, *operands: TensorLike) -> Tensor:
    """NumPy's sum of products, as in `einsum("ij,j->i", A, x)`. Operands may be sparse."""

def eliminate_zeros(x: TensorLike) -> Tensor:
    """A sparse tensor without its stored zeros, or its blocks of them."""

def equal(x: TensorLike, y: TensorLike) -> Tensor:
    """x == y. A sparse tensor keeps its pattern, if the test is false at 0."""

def exp(x: TensorLike) -> Tensor:
    """The exponential."""

def exp_imaginary(x: TensorLike) -> Tensor:
    """exp, but quicker where the real part is 0 and slower elsewhere. `exp(1j * t)` uses it."""

def expm1(x: TensorLike) -> Tensor:
    """exp(x) - 1, accurate for small x."""

def expm_multiply(A: TensorLike, b: TensorLike) -> Tensor:
    """exp(A) @ b, to the type's precision times the norm of A. b is a vector, or columns.

    The method is chosen from the norm of A as it runs. A multiple of the identity costs nothing."""

def eye(m: int, n: int | None = None, k: int = 0, dtype: DTypeLike | None = None, format: str | None = None) -> Tensor:
    """The m × n matrix with ones on its k-th diagonal. By default it is square, and float64.

    `format` is "csr" or "coo", here and for the other ops of this group."""

def fft(x: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The discrete Fourier transform along an axis, which is first cut or padded to length `n`."""

def fft2(x: TensorLike, s: int | Sequence[int] | None = None, axes: int | Sequence[int] = (-2, -1), norm: str | None = None) -> Tensor:
    """fft along several axes, by default the last two, with the lengths `s`."""

def flat_index(indices: Sequence[TensorLike], shape: int | Sequence[int]) -> Tensor:
    """Row-major positions in `shape`, from an array of indices for each axis, as in `x[i, j]`."""

def floor(x: TensorLike) -> Tensor:
    """The whole number at or below x."""

def floor_divide(x: TensorLike, y: TensorLike) -> Tensor:
    """x // y, of real values. A sparse x keeps its pattern. An integer divided by 0 gives 0."""

def full_like(x: TensorLike, fill_value: builtins.complex, dtype: DTypeLike | None = None) -> Tensor:
    """The shape, pattern and by default the type of x, with one value in every stored entry."""

def greater(x: TensorLike, y: TensorLike) -> Tensor:
    """x > y. A sparse tensor keeps its pattern, if the test is false at 0."""

def greater_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """x >= y. A sparse tensor keeps its pattern, if the test is false at 0."""

def ifft(x: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of fft."""

def ifft2(x: TensorLike, s: int | Sequence[int] | None = None, axes: int | Sequence[int] = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of fft2."""

def imag(x: TensorLike) -> Tensor:
    """The imaginary part."""

def indices(x: TensorLike) -> Tensor:
    """The coordinates of a sparse tensor's entries, in its order, with shape (sparse_dim, nnz)."""

def isfinite(x: TensorLike) -> Tensor:
    """Whether neither part is infinite or NaN."""

def isinf(x: TensorLike) -> Tensor:
    """Whether either part is infinite."""

def isnan(x: TensorLike) -> Tensor:
    """Whether either part is NaN."""

def kron(x: TensorLike, y: TensorLike) -> Tensor:
    """The Kronecker product. It is sparse if either factor is."""

def kronsum(x: TensorLike, y: TensorLike, format: str | None = None) -> Tensor:
    """kron(I, x) + kron(y, I), of two square matrices. It is sparse."""

def leaky_relu(x: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, else `negative_slope * x`, of real values."""

def less(x: TensorLike, y: TensorLike) -> Tensor:
    """x < y. A sparse tensor keeps its pattern, if the test is false at 0."""

def less_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """x <= y. A sparse tensor keeps its pattern, if the test is false at 0."""

def log(x: TensorLike) -> Tensor:
    """The principal natural logarithm."""

def log10(x: TensorLike) -> Tensor:
    """The principal logarithm to base 10."""

def log1p(x: TensorLike) -> Tensor:
    """log(1 + x), accurate for small x."""

def log_determinant(A: TensorLike) -> Tensor:
    """The principal logarithm of the determinant, in complex128. `slogdet` gives its parts."""

def log_softmax(x: TensorLike, axis: int | Sequence[int] | None = None) -> Tensor:
    """The logarithm of softmax, which stays finite. As in SciPy, it is by default over all axes."""

def logical_and(x: TensorLike, y: TensorLike) -> Tensor:
    """Whether both are non-zero; of bools, `x & y`. Patterns combine as in multiply."""

def logical_not(x: TensorLike) -> Tensor:
    """Whether a dense x is zero; of bools, `~x`."""

def logical_or(x: TensorLike, y: TensorLike) -> Tensor:
    """Whether either is non-zero; of bools, `x | y`. Patterns combine as in add."""

def logical_xor(x: TensorLike, y: TensorLike) -> Tensor:
    """Whether just one is non-zero; of bools, `x ^ y`. Patterns combine as in add."""

def logsumexp(x: TensorLike, axis: int | Sequence[int] | None = None, b: TensorLike | None = None, keepdim: bool = False, return_sign: bool = False, *, keepdims: bool = False) -> Tensor:
    """log(sum(b * exp(x))) over all axes or some, without overflow. Absent entries take no part.

    With `return_sign`, a dense x gives two results: the logarithm of the sum's size, and its sign."""

def mask_as(x: TensorLike, mask: TensorLike) -> Tensor:
    """The values of x at the stored entries of `mask`, in the mask's format and order."""

def masked_matmul(x: TensorLike, y: TensorLike, mask: TensorLike) -> Tensor:
    """x @ y at the stored entries of `mask`, in its format and order.

    Of dense x and y, only those entries are computed."""

def matmul(x: TensorLike, y: TensorLike) -> Tensor:
    """x @ y, with NumPy's rules for vectors and batches.

    Of two sparse tensors it is sparse, on exactly the entries that their patterns give rise to."""

def max(x: TensorLike, axis: int | Sequence[int] | None = None, keepdim: bool = False, stored: bool = False, *, keepdims: bool = False) -> Tensor:
    """The largest real value, over all axes or some. Ties share the gradient.

    Absent entries count as zeros, unless `stored`. The result is sparse where a sum would be."""

def max_pool3d(x: TensorLike, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[Any] | str = (0,), ceil_mode: bool = False, data_format: str | None = None) -> Tensor:
    """The largest stored value in each window of sparse x (N, D, H, W, C). Ties share the gradient.

    By default the windows lie side by side."""

def maximum(x: TensorLike, y: TensorLike) -> Tensor:
    """The larger of two real values, or NaN if either is. A tie shares the gradient.

    Patterns combine as in add. A sparse tensor keeps its own beside a scalar that is at most 0."""

def mean(x: TensorLike, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
    """The sum divided by the number of elements summed, absent ones included."""

def min(x: TensorLike, axis: int | Sequence[int] | None = None, keepdim: bool = False, stored: bool = False, *, keepdims: bool = False) -> Tensor:
    """The smallest real value, as for max."""

def minimum(x: TensorLike, y: TensorLike) -> Tensor:
    """The smaller of two real values, or NaN if either is. A tie shares the gradient.

    Patterns combine as in add. A sparse tensor keeps its own beside a scalar that is at least 0."""

def multiply(x: TensorLike, y: TensorLike) -> Tensor:
    """x * y. Two sparse tensors give the intersection of their patterns; one keeps its own."""

def mv(x: TensorLike, vec: TensorLike) -> Tensor:
    """A matrix, or a batch of them, times a vector."""

def neg(x: TensorLike) -> Tensor:
    """The negative, -x."""

def norm(x: TensorLike, ord: float | str | None = None, axis: int | Sequence[int] | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
    """The Euclidean or Frobenius norm, over all axes or some.

    `ord` may be from 1 to inf along one axis, and 1, inf or "fro" over two. It doesn't overflow
    unless the result does, and its gradient at 0 is 0."""

def not_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """x != y. A sparse tensor keeps its pattern, if the test is false at 0."""

def ones_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """The shape, pattern and by default the type of x, with 1 in every stored entry."""

def outer(x: TensorLike, y: TensorLike) -> Tensor:
    """The matrix of each element of x times each of y. It is sparse if either is."""

def pad(x: TensorLike, pad_width: int | Sequence[Any], mode: str = 'constant', constant_values: TensorLike | None = None) -> Tensor:
    """x with [before, after] more elements along each axis. One width or pair serves for all.

    They are `constant_values`, by default 0, or copies of x as in NumPy's mode of that name."""

def pow(x: TensorLike, factor: builtins.complex) -> Tensor:
    """x ** factor. For a sparse x the factor must be positive. A tensor as factor gives power."""

def power(x: TensorLike, y: TensorLike) -> Tensor:
    """x ** y, for a dense tensor y, which must be positive if x is sparse. Integers give floats."""

def rad2deg(x: TensorLike) -> Tensor:
    """Radians to degrees."""

def real(x: TensorLike) -> Tensor:
    """The real part."""

def reciprocal(x: TensorLike) -> Tensor:
    """1 / x."""

def relu(x: TensorLike) -> Tensor:
    """max(x, 0), of real values."""

def relu6(x: TensorLike) -> Tensor:
    """min(max(x, 0), 6), of real values."""

def remainder(x: TensorLike, y: TensorLike) -> Tensor:
    """x % y, which has the sign of y. Otherwise it is as floor_divide."""

def reshape(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """The same elements, row-major, in another shape. One length may be -1, for what is left."""

def rint(x: TensorLike) -> Tensor:
    """The nearest whole number in each part, or of two the even one."""

def roll(x: TensorLike, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Tensor:
    """x shifted along axes, with what leaves one end entering the other. By default, as if flat."""

def scale(x: TensorLike, factor: builtins.complex) -> Tensor:
    """x times a number."""

def scatter(x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0, add: bool = False) -> Tensor:
    """A dense x with `updates` put in, or added to, the slices that take would give.

    Where an index repeats, the last is put in, or all are added. `x.at[index].set(v)` and `.add(v)`
    do the same for any NumPy index."""

def select(x: TensorLike, index: int, axis: int = 0) -> Tensor:
    """One of the results of unstack."""

def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""

def sign(x: TensorLike) -> Tensor:
    """x / abs(x), and 0 at 0."""

def sin(x: TensorLike) -> Tensor:
    """The sine."""

def sinh(x: TensorLike) -> Tensor:
    """The hyperbolic sine."""

def slice(x: TensorLike, axes: int | Sequence[int], starts: int | Sequence[int], ends: int | Sequence[int], steps: int | Sequence[int] | None = None) -> Tensor:
    """x[start:end:step] along each of `axes`, with Python's rules for the bounds."""

def slogdet(A: TensorLike) -> tuple[Tensor, ...]:
    """The sign of the determinant and the logarithm of its modulus, as in NumPy.

    A is a square matrix or a batch of them. A singular one gives 0 and -inf. The gradient lies on
    A's pattern, and has no gradient of its own."""

def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """exp(x) divided by its sum along an axis, of real values. Absent entries take no part."""

def solve(A: TensorLike, b: TensorLike, method: str = 'direct', tolerance: float | None = None, max_iterations: int | None = None, preconditioner: str = 'auto', errors: str = 'raise', x0: TensorLike | None = None, restart: int | None = None, P: TensorLike | None = None) -> Tensor:
    """The dense x with A @ x = b, for a square matrix or a batch of them.

    b is a vector, a matrix of columns, or a batch of either. A singular or unconverged system
    raises SolveError. With `errors="nan"` that member of a batch is NaN instead, and passes back no
    gradient. With "ignore", a direct solve is backward stable however ill-conditioned the matrix.

    `method` is "direct", or an iteration: "gmres", "bicgstab", "qmr", "cg" or "minres". These go
    from `x0` until norm(b - A @ x) <= tolerance * norm(b): by default 1e-10, or 1e-6 in single
    precision, within 10,000 iterations. gmres starts afresh after `restart` of them, by default 30.
    Their `preconditioner` is "auto", "jacobi", "ilu", "none", or a matrix near A, which is factored
    once. In a raw request that matrix is `P`."""

def sparse_coo_tensor(indices: TensorLike, values: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """A COO tensor from `indices` (sparse_dim, nnz) and `values` (nnz, *dense axes).

    Entries keep their order, unless there are duplicates: then those are summed and all are sorted."""

def sparse_csr_tensor(crows: TensorLike, cols: TensorLike, values: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """A CSR matrix, or a batch of B with `crows` B·(M+1) long and restarting at 0 in each.

    Entries keep their order, unless there are duplicates: then those are summed and all are sorted."""

def sqrt(x: TensorLike) -> Tensor:
    """The principal square root. A negative real value gives NaN."""

def square(x: TensorLike) -> Tensor:
    """x * x."""

def stack(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis. The result is sparse if any of them is."""

def stop_gradient(x: TensorLike) -> Tensor:
    """x, treated as a constant by grad."""

def subm_conv2d(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
    """As subm_conv3d, for x of shape (N, H, W, C)."""

def subm_conv3d(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
    """conv3d at the entries of x alone, with the kernel centred whatever the `padding`."""

def subtract(x: TensorLike, y: TensorLike) -> Tensor:
    """x - y. Two sparse tensors give the union of their patterns; sparse - dense is dense."""

def sum(x: TensorLike, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
    """The sum over some axes, which keeps a sparse tensor sparse, or over all, which is dense.

    Integers and bools are summed as int64 unless `dtype` says otherwise."""

def take(x: TensorLike, indices: TensorLike, axis: int = 0) -> Tensor:
    """The slices of x at `indices` along an axis. Indices may repeat, or count from the end."""

def tan(x: TensorLike) -> Tensor:
    """The tangent."""

def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent."""

def to_dense(x: TensorLike) -> Tensor:
    """The dense tensor, with zeros for absent entries."""

def to_sparse_coo(x: TensorLike, sparse_dim: int | None = None) -> Tensor:
    """COO whose first `sparse_dim` axes are sparse: by default all, or as they are in COO.

    Of a dense tensor, it keeps the non-zeros, or the blocks that hold one."""

def to_sparse_csr(x: TensorLike) -> Tensor:
    """CSR, of a matrix or a batch of them. Of a dense tensor, it keeps the non-zeros."""

def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along a diagonal of two axes."""

def transpose(x: TensorLike, perm: int | Sequence[int] | None = None) -> Tensor:
    """x with its axes in the order `perm`, by default reversed. Also written `x.T`."""

def tril(x: TensorLike, k: int = 0, format: str | None = None) -> Tensor:
    """The entries of a matrix, or of each of a batch, on and below the k-th diagonal."""

def triu(x: TensorLike, k: int = 0, format: str | None = None) -> Tensor:
    """The entries of a matrix, or of each of a batch, on and above the k-th diagonal."""

def unstack(x: TensorLike, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of x along an axis, each without that axis."""

def values(x: TensorLike) -> Tensor:
    """The stored values of a sparse tensor, in its order, with shape (nnz, *dense axes)."""

def vdot(x: TensorLike, y: TensorLike) -> Tensor:
    """The sum of conj(x) * y over all elements, of which both have as many."""

def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """x where the condition holds, else y. What is not chosen gets gradient 0, never NaN.

    `where(A > 1, A, 0)` is sparse: so is any result that has only a sparse tensor or the scalar 0
    to choose at absent entries."""

def with_values(x: TensorLike, values: TensorLike) -> Tensor:
    """The pattern of a sparse tensor with other values, given in its order."""

def zeros_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """The shape, pattern and by default the type of x, with 0 in every stored entry."""
