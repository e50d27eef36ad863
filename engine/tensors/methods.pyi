# Written by `python -m tools.stub` from the op table.
# ruff: noqa: E501, RUF022, RUF100
# fmt: off

import builtins
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from argand.engine.ops.updates import Regions
from argand.engine.runtime.dtypes import HostArray
from argand.engine.tensors.graph import Tensor

TensorLike: TypeAlias = Tensor | Any  # also SciPy's and NumPy's arrays, lists and numbers

F = TypeVar("F", bound=Callable[..., Any])

def method(function: F, name: str | None = None) -> F: ...

class Methods:
    def __and__(self, *operands: Any) -> Tensor: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray: ...

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any], /) -> Any: ...

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, /, *args: Any, **kwargs: Any) -> Any: ...

    def __bool__(self) -> bool: ...

    def __complex__(self) -> builtins.complex: ...

    def __contains__(self, item: Any) -> bool: ...

    def __divmod__(self, other: Any) -> Any: ...

    def __float__(self) -> float: ...

    def __floordiv__(self, other: Any) -> Any: ...

    def __format__(self, spec: str) -> str: ...

    def __getitem__(self, key: Any) -> Tensor: ...

    def __index__(self) -> int: ...

    def __int__(self) -> int: ...

    def __invert__(self, *operands: Any) -> Tensor: ...

    def __mod__(self, other: Any) -> Any: ...

    def __or__(self, *operands: Any) -> Tensor: ...

    def __rand__(self, *operands: Any) -> Tensor: ...

    def __rdivmod__(self, other: Any) -> Any: ...

    def __rfloordiv__(self, other: Any) -> Any: ...

    def __rmod__(self, other: Any) -> Any: ...

    def __ror__(self, *operands: Any) -> Tensor: ...

    def __round__(self, digits: int | None = None) -> Any: ...

    def __rxor__(self, *operands: Any) -> Tensor: ...

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def __xor__(self, *operands: Any) -> Tensor: ...

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]: ...

    def abs(self) -> Tensor:
        """The magnitude, which is real. Its gradient at 0 is 0."""

    def acos(self) -> Tensor:
        """The inverse cosine."""

    def add(self, y: TensorLike) -> Tensor:
        """x + y. Two sparse tensors give the union of their patterns; sparse + dense is dense."""

    def add_bias(self, bias: TensorLike) -> Tensor:
        """Adds a dense tensor, broadcast to the shape of x, to the stored entries only."""

    def addmm(self, x: TensorLike, y: TensorLike, beta: builtins.complex = 1, alpha: builtins.complex = 1) -> Tensor:
        """beta * input + alpha * (x @ y). It is sparse if all three are."""

    def all(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
        """Whether every element is non-zero."""

    def angle(self) -> Tensor:
        """The phase in radians, from -π to π."""

    def any(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
        """Whether any element is non-zero."""

    def argmax(self, axis: int | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
        """The first position of the largest value along an axis, or in x made flat. It is dense."""

    def argmin(self, axis: int | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
        """The first position of the smallest value, as for argmax."""

    def asin(self) -> Tensor:
        """The inverse sine."""

    def asinh(self) -> Tensor:
        """The inverse hyperbolic sine."""

    def astype(self, dtype: Any, copy: bool = True) -> Tensor:
        """The values in another type."""

    def atan(self) -> Tensor:
        """The inverse tangent."""

    def atan2(self, x: TensorLike) -> Tensor:
        """The angle of the point (x, y), from -π to π. Patterns combine as in add."""

    def atanh(self) -> Tensor:
        """The inverse hyperbolic tangent."""

    def attention(self, key: TensorLike, value: TensorLike, sparse_mask: TensorLike, key_padding_mask: TensorLike | None = None, attn_mask: TensorLike | None = None) -> Tensor:
        """softmax(query keyᵀ / √d) value, over the stored entries of `sparse_mask` (B·H, S, S).

        The first three are dense, of shape (B, H, S, d). Zeros in `key_padding_mask` (B, S) and in
        `attn_mask` (S, S) leave out more. A query with no key left gives zeros."""

    def broadcast_to(self, shape: int | Sequence[int]) -> Tensor:
        """x repeated along its axes of length 1, and along new ones in front."""

    def cast(self, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None) -> Tensor:
        """x with other types. Complex to real keeps the real part; float to integer truncates."""

    def ceil(self) -> Tensor:
        """The whole number at or above x."""

    def clip(self, min: float | None = None, max: float | None = None) -> Tensor:
        """Real values limited to the range from `min` to `max`. None is no limit."""

    def clone(self) -> Tensor:
        """x as a tensor of its own, whose gradient counts only the uses of the copy. It is free."""

    def coalesce(self) -> Tensor:
        """A sparse tensor with its entries sorted row-major."""

    def complex(self, im: TensorLike) -> Tensor:
        """re + i·im, from real tensors. Patterns combine as in add."""

    def conj(self) -> Tensor:
        """The complex conjugate."""

    def conjugate(self) -> Tensor:
        """The complex conjugate."""

    def conv2d(self, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
        """As conv3d, for x of shape (N, H, W, C)."""

    def conv3d(self, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
        """Correlates sparse x (N, D, H, W, C) with a dense weight (D, H, W, C, C out).

        The result stores the places that an entry reaches, and only they get the bias. `padding` is one
        width, one or two for each axis, "SAME" or "VALID". Plans are cached with no `key`."""

    def convolve(self, in2: TensorLike, mode: str = 'full', method: str = 'auto') -> Tensor:
        """The convolution of two dense tensors with as many axes, as in `scipy.signal`.

        "same" is its middle, in the shape of `in1`, and "valid" the part that needs no padding."""

    def copy(self) -> Tensor:
        """x as a tensor of its own, whose gradient counts only the uses of the copy. It is free."""

    def cos(self) -> Tensor:
        """The cosine."""

    def cosh(self) -> Tensor:
        """The hyperbolic cosine."""

    def count_nonzero(self, axis: Any = None, keepdims: bool = False) -> Tensor:
        """How many elements are not zero."""

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running sums along an axis of a dense tensor, or of its elements made flat."""

    def deg2rad(self) -> Tensor:
        """Degrees to radians."""

    def detach(self) -> Tensor:
        """x, treated as a constant by grad."""

    def diag(self, k: int = 0) -> Tensor:
        """The CSR matrix with a vector on its k-th diagonal, or that diagonal of a matrix."""

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The diagonal of two axes, as a new last axis. A positive offset is above the main one."""

    def divide(self, y: TensorLike) -> Tensor:
        """x / y. A sparse x keeps its pattern, or beside a sparse y of full shape gives the union."""

    def dot(self, b: Any) -> Tensor:
        """NumPy's dot product, which is `@` for vectors and matrices."""

    def eliminate_zeros(self) -> Tensor:
        """A sparse tensor without its stored zeros, or its blocks of them."""

    def equal(self, y: TensorLike) -> Tensor:
        """x == y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def exp(self) -> Tensor:
        """The exponential."""

    def exp_imaginary(self) -> Tensor:
        """exp, but quicker where the real part is 0 and slower elsewhere. `exp(1j * t)` uses it."""

    def expm1(self) -> Tensor:
        """exp(x) - 1, accurate for small x."""

    def expm_multiply(self, b: TensorLike) -> Tensor:
        """exp(A) @ b, to the type's precision times the norm of A. b is a vector, or columns.

        The method is chosen from the norm of A as it runs. A multiple of the identity costs nothing."""

    def fft(self, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
        """The discrete Fourier transform along an axis, which is first cut or padded to length `n`."""

    def fft2(self, s: int | Sequence[int] | None = None, axes: int | Sequence[int] = (-2, -1), norm: str | None = None) -> Tensor:
        """fft along several axes, by default the last two, with the lengths `s`."""

    def flatten(self, order: str = 'C') -> Tensor:
        """The elements along one axis: row-major, or with order "F" column-major."""

    def floor(self) -> Tensor:
        """The whole number at or below x."""

    def floor_divide(self, y: TensorLike) -> Tensor:
        """x // y, of real values. A sparse x keeps its pattern. An integer divided by 0 gives 0."""

    def full_like(self, fill_value: builtins.complex, dtype: DTypeLike | None = None) -> Tensor:
        """The shape, pattern and by default the type of x, with one value in every stored entry."""

    def grad(self, wrt: Any, cotangent: Any = None, allow_unused: bool = False) -> Any:
        """The gradient of `out` with respect to one tensor, or to each of a nest in one pass.

        For a real loss L it is ∂L/∂Re z + i·∂L/∂Im z, so `z - step * grad` descends. It has the format,
        shape, type and pattern of `wrt`. Without `cotangent`, `out` must be a real scalar. A `wrt` that
        `out` was not computed from is an error, or with `allow_unused` gets zeros."""

    def greater(self, y: TensorLike) -> Tensor:
        """x > y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def greater_equal(self, y: TensorLike) -> Tensor:
        """x >= y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def ifft(self, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
        """The inverse of fft."""

    def ifft2(self, s: int | Sequence[int] | None = None, axes: int | Sequence[int] = (-2, -1), norm: str | None = None) -> Tensor:
        """The inverse of fft2."""

    def indices(self) -> Tensor:
        """The coordinates of a sparse tensor's entries, in its order, with shape (sparse_dim, nnz)."""

    def isfinite(self) -> Tensor:
        """Whether neither part is infinite or NaN."""

    def isinf(self) -> Tensor:
        """Whether either part is infinite."""

    def isnan(self) -> Tensor:
        """Whether either part is NaN."""

    def item(self) -> Any:
        """Compute its one element, as a Python number."""

    def jacobian(self, wrt: Any, conjugate: bool = False, allow_unused: bool = False) -> Any:
        """A CSR matrix with a row for each element of `out`, and a column for each of `wrt`.

        Of a sparse tensor, only the stored entries count. The pattern is the one that the graph's
        structure gives. For a complex `wrt` it is ∂out/∂z, or with `conjugate` ∂out/∂z̄. The Jacobian
        of a gradient is a sparse Hessian. Nests give a nest like `out`, of nests like `wrt`."""

    def jvp(self, wrt: Any, tangent: Any, allow_unused: bool = False) -> Any:
        """The change in `out` as `wrt` moves along `tangent`, in the format and pattern of `out`.

        `out` may be a nest of tensors. So may `wrt`, with `tangent` arranged alike, and then their
        effects are summed. A `wrt` that `out` was not computed from is an error, unless `allow_unused`."""

    def kron(self, y: TensorLike) -> Tensor:
        """The Kronecker product. It is sparse if either factor is."""

    def kronsum(self, y: TensorLike, format: str | None = None) -> Tensor:
        """kron(I, x) + kron(y, I), of two square matrices. It is sparse."""

    def leaky_relu(self, negative_slope: float = 0.01) -> Tensor:
        """x where it is positive, else `negative_slope * x`, of real values."""

    def less(self, y: TensorLike) -> Tensor:
        """x < y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def less_equal(self, y: TensorLike) -> Tensor:
        """x <= y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def log(self) -> Tensor:
        """The principal natural logarithm."""

    def log10(self) -> Tensor:
        """The principal logarithm to base 10."""

    def log1p(self) -> Tensor:
        """log(1 + x), accurate for small x."""

    def log_determinant(self) -> Tensor:
        """The principal logarithm of the determinant, in complex128. `slogdet` gives its parts."""

    def log_softmax(self, axis: int | Sequence[int] | None = None) -> Tensor:
        """The logarithm of softmax, which stays finite. As in SciPy, it is by default over all axes."""

    def logical_and(self, y: TensorLike) -> Tensor:
        """Whether both are non-zero; of bools, `x & y`. Patterns combine as in multiply."""

    def logical_not(self) -> Tensor:
        """Whether a dense x is zero; of bools, `~x`."""

    def logical_or(self, y: TensorLike) -> Tensor:
        """Whether either is non-zero; of bools, `x | y`. Patterns combine as in add."""

    def logical_xor(self, y: TensorLike) -> Tensor:
        """Whether just one is non-zero; of bools, `x ^ y`. Patterns combine as in add."""

    def logsumexp(self, axis: int | Sequence[int] | None = None, b: TensorLike | None = None, keepdim: bool = False, return_sign: bool = False, *, keepdims: bool = False) -> Tensor:
        """log(sum(b * exp(x))) over all axes or some, without overflow. Absent entries take no part.

        With `return_sign`, a dense x gives two results: the logarithm of the sum's size, and its sign."""

    def mask_as(self, mask: TensorLike) -> Tensor:
        """The values of x at the stored entries of `mask`, in the mask's format and order."""

    def masked_matmul(self, y: TensorLike, mask: TensorLike) -> Tensor:
        """x @ y at the stored entries of `mask`, in its format and order.

        Of dense x and y, only those entries are computed."""

    def matmul(self, y: TensorLike) -> Tensor:
        """x @ y, with NumPy's rules for vectors and batches.

        Of two sparse tensors it is sparse, on exactly the entries that their patterns give rise to."""

    def max(self, axis: int | Sequence[int] | None = None, keepdim: bool = False, stored: bool = False, *, keepdims: bool = False) -> Tensor:
        """The largest real value, over all axes or some. Ties share the gradient.

        Absent entries count as zeros, unless `stored`. The result is sparse where a sum would be."""

    def max_pool3d(self, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[Any] | str = (0,), ceil_mode: bool = False, data_format: str | None = None) -> Tensor:
        """The largest stored value in each window of sparse x (N, D, H, W, C). Ties share the gradient.

        By default the windows lie side by side."""

    def maximum(self, y: TensorLike) -> Tensor:
        """The larger of two real values, or NaN if either is. A tie shares the gradient.

        Patterns combine as in add. A sparse tensor keeps its own beside a scalar that is at most 0."""

    def mean(self, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
        """The sum divided by the number of elements summed, absent ones included."""

    def min(self, axis: int | Sequence[int] | None = None, keepdim: bool = False, stored: bool = False, *, keepdims: bool = False) -> Tensor:
        """The smallest real value, as for max."""

    def minimum(self, y: TensorLike) -> Tensor:
        """The smaller of two real values, or NaN if either is. A tie shares the gradient.

        Patterns combine as in add. A sparse tensor keeps its own beside a scalar that is at least 0."""

    def multiply(self, y: TensorLike) -> Tensor:
        """x * y. Two sparse tensors give the intersection of their patterns; one keeps its own."""

    def mv(self, vec: TensorLike) -> Tensor:
        """A matrix, or a batch of them, times a vector."""

    def neg(self) -> Tensor:
        """The negative, -x."""

    def nonzero(self) -> tuple[Tensor, ...]:
        """For each axis, the positions of the non-zero elements, row-major."""

    def norm(self, ord: float | str | None = None, axis: int | Sequence[int] | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
        """The Euclidean or Frobenius norm, over all axes or some.

        `ord` may be from 1 to inf along one axis, and 1, inf or "fro" over two. It doesn't overflow
        unless the result does, and its gradient at 0 is 0."""

    def not_equal(self, y: TensorLike) -> Tensor:
        """x != y. A sparse tensor keeps its pattern, if the test is false at 0."""

    def numpy(self) -> Any:
        """Compute it, as a NumPy array, or a SciPy array if it is sparse."""

    def ones_like(self, dtype: DTypeLike | None = None) -> Tensor:
        """The shape, pattern and by default the type of x, with 1 in every stored entry."""

    def outer(self, y: TensorLike) -> Tensor:
        """The matrix of each element of x times each of y. It is sparse if either is."""

    def pad(self, pad_width: int | Sequence[Any], mode: str = 'constant', constant_values: TensorLike | None = None) -> Tensor:
        """x with [before, after] more elements along each axis. One width or pair serves for all.

        They are `constant_values`, by default 0, or copies of x as in NumPy's mode of that name."""

    def pow(self, factor: builtins.complex) -> Tensor:
        """x ** factor. For a sparse x the factor must be positive. A tensor as factor gives power."""

    def power(self, factor: builtins.complex) -> Tensor:
        """x ** factor. For a sparse x the factor must be positive. A tensor as factor gives power."""

    def prod(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
        """The product of a dense tensor's elements, whose gradient is right at zeros too."""

    def rad2deg(self) -> Tensor:
        """Radians to degrees."""

    def ravel(self, order: str = 'C') -> Tensor:
        """The elements along one axis: row-major, or with order "F" column-major."""

    def reciprocal(self) -> Tensor:
        """1 / x."""

    def relu(self) -> Tensor:
        """max(x, 0), of real values."""

    def relu6(self) -> Tensor:
        """min(max(x, 0), 6), of real values."""

    def remainder(self, y: TensorLike) -> Tensor:
        """x % y, which has the sign of y. Otherwise it is as floor_divide."""

    def repeat(self, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
        """Each slice along an axis so many times, or by default each element."""

    def reshape(self, *lengths: Any, shape: Any = None, order: str = 'C') -> Tensor:
        """The same elements, in row-major order or else "F", in another shape. One length may be -1."""

    def rint(self) -> Tensor:
        """The nearest whole number in each part, or of two the even one."""

    def roll(self, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Tensor:
        """x shifted along axes, with what leaves one end entering the other. By default, as if flat."""

    def round(self, decimals: int = 0) -> Tensor:
        """To so many decimals, with a half going to the even side."""

    def scale(self, factor: builtins.complex) -> Tensor:
        """x times a number."""

    def scatter(self, indices: TensorLike, updates: TensorLike, axis: int = 0, add: bool = False) -> Tensor:
        """A dense x with `updates` put in, or added to, the slices that take would give.

        Where an index repeats, the last is put in, or all are added. `x.at[index].set(v)` and `.add(v)`
        do the same for any NumPy index."""

    def select(self, index: int, axis: int = 0) -> Tensor:
        """One of the results of unstack."""

    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""

    def sign(self) -> Tensor:
        """x / abs(x), and 0 at 0."""

    def sin(self) -> Tensor:
        """The sine."""

    def sinh(self) -> Tensor:
        """The hyperbolic sine."""

    def slice(self, axes: int | Sequence[int], starts: int | Sequence[int], ends: int | Sequence[int], steps: int | Sequence[int] | None = None) -> Tensor:
        """x[start:end:step] along each of `axes`, with Python's rules for the bounds."""

    def slogdet(self) -> tuple[Tensor, ...]:
        """The sign of the determinant and the logarithm of its modulus, as in NumPy.

        A is a square matrix or a batch of them. A singular one gives 0 and -inf. The gradient lies on
        A's pattern, and has no gradient of its own."""

    def softmax(self, axis: int = -1) -> Tensor:
        """exp(x) divided by its sum along an axis, of real values. Absent entries take no part."""

    def solve(self, b: TensorLike, method: str = 'direct', tolerance: float | None = None, max_iterations: int | None = None, preconditioner: str = 'auto', errors: str = 'raise', x0: TensorLike | None = None, restart: int | None = None, P: TensorLike | None = None) -> Tensor:
        """The dense x with A @ x = b, for a square matrix or a batch of them.

        b is a vector, a matrix of columns, or a batch of either. A singular or unconverged system
        raises SolveError. With `errors="nan"` that member of a batch is NaN instead, and passes back no
        gradient. With "ignore", a direct solve is backward stable however ill-conditioned the matrix.

        `method` is "direct", or an iteration: "gmres", "bicgstab", "qmr", "cg" or "minres". These go
        from `x0` until norm(b - A @ x) <= tolerance * norm(b): by default 1e-10, or 1e-6 in single
        precision, within 10,000 iterations. gmres starts afresh after `restart` of them, by default 30.
        Their `preconditioner` is "auto", "jacobi", "ilu", "none", or a matrix near A, which is factored
        once. In a raw request that matrix is `P`."""

    def sparse_coo_tensor(self, values: TensorLike, shape: int | Sequence[int]) -> Tensor:
        """A COO tensor from `indices` (sparse_dim, nnz) and `values` (nnz, *dense axes).

        Entries keep their order, unless there are duplicates: then those are summed and all are sorted."""

    def sparse_csr_tensor(self, cols: TensorLike, values: TensorLike, shape: int | Sequence[int]) -> Tensor:
        """A CSR matrix, or a batch of B with `crows` B·(M+1) long and restarting at 0 in each.

        Entries keep their order, unless there are duplicates: then those are summed and all are sorted."""

    def sqrt(self) -> Tensor:
        """The principal square root. A negative real value gives NaN."""

    def square(self) -> Tensor:
        """x * x."""

    def squeeze(self, axis: int | Sequence[int] | None = None) -> Tensor:
        """Without some axes of length 1, or by default without all of them."""

    def std(self, axis: int | Sequence[int] | None = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
        """The standard deviation of a dense tensor."""

    def stop_gradient(self) -> Tensor:
        """x, treated as a constant by grad."""

    def subm_conv2d(self, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
        """As subm_conv3d, for x of shape (N, H, W, C)."""

    def subm_conv3d(self, weight: TensorLike, bias: TensorLike | None = None, stride: int | Sequence[int] = (1,), padding: int | Sequence[Any] | str = (0,), dilation: int | Sequence[int] = (1,), groups: int = 1, data_format: str | None = None, key: str | None = None) -> Tensor:
        """conv3d at the entries of x alone, with the kernel centred whatever the `padding`."""

    def subtract(self, y: TensorLike) -> Tensor:
        """x - y. Two sparse tensors give the union of their patterns; sparse - dense is dense."""

    def sum(self, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdim: bool = False, *, keepdims: bool = False) -> Tensor:
        """The sum over some axes, which keeps a sparse tensor sparse, or over all, which is dense.

        Integers and bools are summed as int64 unless `dtype` says otherwise."""

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """With two axes exchanged."""

    def take(self, indices: Any, axis: int | None = None) -> Tensor:
        """The slices at `indices` along an axis, or by default the elements at those flat places."""

    def tan(self) -> Tensor:
        """The tangent."""

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""

    def to_dense(self) -> Tensor:
        """The dense tensor, with zeros for absent entries."""

    def to_sparse_coo(self, sparse_dim: int | None = None) -> Tensor:
        """COO whose first `sparse_dim` axes are sparse: by default all, or as they are in COO.

        Of a dense tensor, it keeps the non-zeros, or the blocks that hold one."""

    def to_sparse_csr(self) -> Tensor:
        """CSR, of a matrix or a batch of them. Of a dense tensor, it keeps the non-zeros."""

    def toarray(self) -> Tensor:
        """The dense tensor, with zeros for absent entries."""

    def tocoo(self, sparse_dim: int | None = None) -> Tensor:
        """COO whose first `sparse_dim` axes are sparse: by default all, or as they are in COO.

        Of a dense tensor, it keeps the non-zeros, or the blocks that hold one."""

    def tocsr(self) -> Tensor:
        """CSR, of a matrix or a batch of them. Of a dense tensor, it keeps the non-zeros."""

    def todense(self) -> Tensor:
        """The dense tensor, with zeros for absent entries."""

    def tolist(self) -> Any:
        """Compute a dense tensor, as nested lists."""

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Tensor:
        """The sum along a diagonal of two axes."""

    def transpose(self, *axes: Any, perm: Any = None) -> Tensor:
        """With its axes in another order, by default reversed."""

    def tril(self, k: int = 0, format: str | None = None) -> Tensor:
        """The entries of a matrix, or of each of a batch, on and below the k-th diagonal."""

    def triu(self, k: int = 0, format: str | None = None) -> Tensor:
        """The entries of a matrix, or of each of a batch, on and above the k-th diagonal."""

    def unstack(self, axis: int = 0) -> tuple[Tensor, ...]:
        """The slices of x along an axis, each without that axis."""

    def values(self) -> Tensor:
        """The stored values of a sparse tensor, in its order, with shape (nnz, *dense axes)."""

    def var(self, axis: int | Sequence[int] | None = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
        """The variance of a dense tensor."""

    def vdot(self, y: TensorLike) -> Tensor:
        """The sum of conj(x) * y over all elements, of which both have as many."""

    def where(self, x: TensorLike, y: TensorLike) -> Tensor:
        """x where the condition holds, else y. What is not chosen gets gradient 0, never NaN.

        `where(A > 1, A, 0)` is sparse: so is any result that has only a sparse tensor or the scalar 0
        to choose at absent entries."""

    def with_values(self, values: TensorLike) -> Tensor:
        """The pattern of a sparse tensor with other values, given in its order."""

    def zeros_like(self, dtype: DTypeLike | None = None) -> Tensor:
        """The shape, pattern and by default the type of x, with 0 in every stored entry."""

    @property
    def at(self) -> Regions:
        """`x.at[index].set(values)` and `.add(values)` give a changed copy of a dense tensor."""
