"""Methods that users of NumPy, SciPy, PyTorch and Paddle reach for, beyond the ops' own."""

from typing import Any

from argand.engine.ops.idioms import shapes
from argand.engine.ops.idioms.statistics import any_
from argand.engine.tensors.graph import OPS, Tensor, apply
from argand.engine.tensors.methods import Methods, method

SAME_AS_OPS = {
    **{"conjugate": "conj", "power": "pow", "detach": "stop_gradient", "clone": "copy"},
    **{"toarray": "to_dense", "todense": "to_dense"},
    **{"tocsr": "to_sparse_csr", "tocoo": "to_sparse_coo"},
}
ELSEWHERE = {
    "backward": "ag.grad(loss, x) gives the gradient as a tensor",
    "requires_grad": "ag.grad takes any tensor, with no flag",
    "requires_grad_": "ag.grad takes any tensor, with no flag",
    "data": "tensor.values() has the stored values, and tensor.numpy() computes a tensor",
    "indptr": "tensor.numpy() is SciPy's array",
    "tocsc": "every op takes CSR and COO, and tensor.numpy() is SciPy's array",
    "sorted_indices": "tensor.coalesce() sorts the entries",
    "sum_duplicates": "duplicates are summed on entry",
    "coords": "use tensor.indices()",
    "numel": "use tensor.size",
    "dim": "use tensor.ndim",
    "view": "use tensor.reshape",
    "permute": "use tensor.transpose",
    "unsqueeze": "index with None, as in tensor[:, None]",
    "to": "use tensor.astype; the client chooses the device",
    "cpu": "tensor.numpy() computes it",
    "cuda": "the client chooses the device, as in ag.local('gpu')",
}


def _spread(given: tuple[Any, ...]) -> Any:
    """Lengths or axes, given one by one or as one sequence."""
    return given[0] if len(given) == 1 else given


@method
def reshape(x: Tensor, *lengths: Any, shape: Any = None, order: str = "C") -> Tensor:
    """The same elements, in row-major order or else "F", in another shape. One length may be -1."""
    return shapes.reshape(x, _spread(lengths) if shape is None else shape, order)


@method
def transpose(x: Tensor, *axes: Any, perm: Any = None) -> Tensor:
    """With its axes in another order, by default reversed."""
    return apply("transpose", x, _spread(axes) if axes else perm)


method(shapes.ravel, "flatten")


@method
def __contains__(x: Tensor, item: Any) -> bool:
    return bool(any_(apply("equal", x, item)))


@method
def __setitem__(x: Tensor, key: Any, value: Any) -> None:
    raise TypeError("a tensor can't be changed; make a new one with x = x.at[index].set(value)")


def _as_op(name: str) -> Any:
    return lambda x, *args, **kwargs: OPS[name](x, *args, **kwargs)


def _pointer(name: str, hint: str) -> property:
    def fail(_: Tensor) -> None:
        raise AttributeError(f"a tensor has no {name!r}; {hint}")

    return property(fail)


for _name, _op in SAME_AS_OPS.items():
    setattr(Methods, _name, _as_op(_op))
for _name, _hint in ELSEWHERE.items():
    setattr(Methods, _name, _pointer(_name, _hint))
