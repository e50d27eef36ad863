"""Lazy tensors, and the flat graph of ops that some of them stand for."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from argand.engine.runtime.dtypes import DType
from argand.engine.runtime.spec import MAX_RANK, UNKNOWN, Format, Spec
from argand.engine.runtime.symbols import pinned
from argand.engine.runtime.traversal import in_order
from argand.engine.tensors.interop import to_value
from argand.engine.tensors.methods import Methods
from argand.engine.tensors.pickling import Reduced, reduced
from argand.engine.tensors.value import weak_scalar

# The op table. `engine.ops` fills it; it stands here so that operators can reach it.
OPS: dict[str, Any] = {}
MATRIX_CLASSES = (scipy.sparse.spmatrix, np.matrix)
_SERIALS = itertools.count()


class Call(NamedTuple):
    """An op with its arguments other than tensors."""

    op: str
    attrs: tuple[tuple[str, Any], ...] = ()
    spelling: str = ""  # of attrs: tells apart 2 and 2.0, which compare equal


def _operator(op: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        result: Tensor = OPS[op](other, self) if reflected else OPS[op](self, other)
        return result

    return method


def _comparison(op: str) -> Callable[["Tensor", Any], "Tensor"]:
    """With what is no array or number, Python's default holds: a tensor doesn't equal None."""

    def method(self: "Tensor", other: Any) -> "Tensor":
        is_data = isinstance(other, Number | list | tuple | range) or hasattr(other, "dtype")
        return apply(op, self, other) if is_data else NotImplemented

    return method


class Tensor(Methods):
    """A node of a graph. Nothing is computed until a client runs it, or its value is asked for."""

    __slots__ = ("__weakref__", "args", "call", "serial", "source", "spec")
    __hash__ = object.__hash__  # by identity, though == compares elements
    __array_priority__ = 100.0

    def __init__(
        self,
        spec: Spec,
        source: Any = None,
        call: Call | None = None,
        args: tuple["Tensor", ...] = (),
    ) -> None:
        self.spec, self.call, self.args = spec, call, args
        self.source = source  # of an input: a Value, or whatever a client finds one by
        self.serial = next(_SERIALS)  # a tensor depends only on those with lower ones

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The length of each axis; None where it depends on data."""
        return tuple(None if length is UNKNOWN else length for length in pinned(self.spec.shape))

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def format(self) -> Format:
        return self.spec.format

    @property
    def ndim(self) -> int:
        return self.spec.ndim

    @property
    def size(self) -> int | None:
        """The number of elements, absent ones included; None if it depends on data."""
        return None if None in self.shape else math.prod(pinned(self.spec.shape))

    @property
    def nnz(self) -> int | None:
        """The number of stored entries; None if dense, or if it depends on data."""
        return pinned(self.spec.nnz) if self.spec.sparse and self.spec.nnz is not UNKNOWN else None

    @property
    def T(self) -> "Tensor":
        return apply("transpose", self)

    @property
    def mT(self) -> "Tensor":
        """The transpose of each matrix of a batch."""
        axes = list(range(self.ndim))
        return apply("transpose", self, axes[:-2] + axes[-2:][::-1])

    @property
    def H(self) -> "Tensor":
        """The conjugate transpose; of each matrix, for a batch."""
        return apply("conj", self).mT

    @property
    def real(self) -> "Tensor":
        return apply("real", self)

    @property
    def imag(self) -> "Tensor":
        return apply("imag", self)

    def __radd__(self, other: Any) -> "Tensor":
        is_start = self.spec.sparse and type(other) is int and other == 0  # of Python's sum
        return apply("copy", self) if is_start else apply("add", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        if type(other) is not Tensor and not self.spec.sparse:
            _refuse_matrix_class(other, self)
        result: Tensor = OPS["multiply"](self, other)
        return result

    def __rmul__(self, other: Any) -> "Tensor":
        _refuse_matrix_class(other, self)
        result: Tensor = OPS["multiply"](other, self)
        return result

    __add__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __eq__, __ne__ = _comparison("equal"), _comparison("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")

    def __neg__(self) -> "Tensor":
        return apply("neg", self)

    def __pos__(self) -> "Tensor":
        return apply("copy", self)

    def __abs__(self) -> "Tensor":
        return apply("abs", self)

    def __len__(self) -> int:
        if not self.ndim or self.spec.shape[0] is UNKNOWN:
            raise TypeError(f"a tensor of shape {self.spec.shape} has no known length")
        return self.spec.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        len(self)  # refuses a tensor without one now, and not at the first item
        return itertools.chain.from_iterable(map(OPS["unstack"], [self]))

    def __reduce__(self) -> Reduced:
        return reduced(self)

    def __copy__(self) -> "Tensor":
        return Tensor(self.spec, self.source, self.call, self.args)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tensor":
        """A graph of its own, on the same data."""
        for each in in_order([self], lambda each: id(each) in memo):
            if id(each) not in memo:
                args = tuple([memo[id(arg)] for arg in each.args])
                memo[id(each)] = Tensor(each.spec, each.source, each.call, args)
        copied: Tensor = memo[id(self)]
        return copied

    def __repr__(self) -> str:
        return f"<Tensor {self.spec}{f', nnz={self.spec.nnz!r}' if self.spec.sparse else ''}>"


ONLY_TENSORS = frozenset([Tensor])  # for a quick test of the types in a sequence


def _refuse_matrix_class(other: Any, x: Tensor) -> None:
    if isinstance(other, MATRIX_CLASSES) and x.ndim in (1, 2):
        raise TypeError(
            f"* is the matrix product for a {type(other).__name__}, but elementwise for a tensor;"
            " write @, or ag.multiply"
        )


def apply(op: str, *args: Any) -> Tensor:
    result: Tensor = OPS[op](*args)
    return result


def as_tensor(data: Any) -> Tensor:
    """A tensor as it is; anything else as a constant that holds a copy."""
    if isinstance(data, Tensor):
        return data
    if isinstance(data, list | tuple) and holds_tensors(data):
        return apply("stack", data)
    value = weak_scalar(data) if type(data) in (float, int, complex, bool) else to_value(data)
    return Tensor(value.spec, value)


def holds_tensors(items: Sequence[Any], depth: int = MAX_RANK) -> bool:
    """Whether nested lists have a tensor in them, which NumPy would compute to read them."""
    kinds = set(map(type, items))
    if any(issubclass(kind, Tensor) for kind in kinds):
        return True
    is_nested = depth > 0 and any(issubclass(kind, list | tuple) for kind in kinds)
    return is_nested and holds_tensors(
        [inner for item in items if isinstance(item, list | tuple) for inner in item], depth - 1
    )


class Graph(NamedTuple):
    """Ops without data, hashable and picklable. Inputs are numbered first, then the steps."""

    inputs: int
    steps: tuple[tuple[Call, tuple[int, ...]], ...]
    outputs: tuple[int, ...]


def outline(outputs: Sequence[Tensor]) -> tuple[Hashable, list[Tensor]]:
    """A quick stand-in for `flatten`: a key, and the tensors in an order that the key fixes.

    Equal keys mean equal graphs, whose inputs have the same specs.
    """
    key: list[object] = []
    numbers: dict[Tensor, int] = {}
    queue = [*outputs]
    for tensor in queue:
        if tensor in numbers:
            key.append(numbers[tensor])
        else:
            numbers[tensor] = len(numbers)
            key += tensor.call or tensor.spec, len(tensor.args)
            queue += tensor.args
    return tuple(key), [*numbers]


def flatten(outputs: Sequence[Tensor]) -> tuple[Graph, list[Tensor]]:
    """The graph that computes `outputs`, and the tensor that each of its numbers stands for."""
    inputs: list[Tensor] = []
    computed: list[Tensor] = []
    for tensor in in_order(outputs):
        (inputs if tensor.call is None else computed).append(tensor)
    tensors = inputs + computed
    number = dict(zip(tensors, itertools.count())).__getitem__
    steps: Any = [(tensor.call, tuple(map(number, tensor.args))) for tensor in computed]
    return Graph(len(inputs), tuple(steps), tuple(map(number, outputs))), tensors
