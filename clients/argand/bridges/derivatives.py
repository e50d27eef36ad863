"""A traced function's derivatives, as traced functions. The PyTorch and JAX bridges share them."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from argand import ops
from argand.calls.tracing import Function
from argand.engine.runtime.dtypes import is_complex, is_inexact
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import Tensor
from argand.tensors import grad
from argand.transforms.batching import map_some

Positions: TypeAlias = tuple[int, ...]
Flat: TypeAlias = Callable[..., Sequence[Tensor]]


def stored(x: Tensor) -> Tensor:
    """The values that a tensor of any format holds, as a dense tensor."""
    return ops.values(x) if x.spec.sparse else x


def inner(xs: Sequence[Tensor], ys: Sequence[Tensor]) -> Tensor:
    """The real inner product of two lists. Its gradient with respect to an x is that y."""
    return ops.add_n([ops.real(ops.vdot(y, x)) for x, y in zip(xs, ys, strict=True)])


class Differentiable:
    """A function from positional arguments to a tuple of dense results.

    Each derivative is one too, so any order follows. `wrt` is the positions of some arguments.
    None refers back to this object, so that all are freed with it, and their constants too.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self._derived: dict[Hashable, Differentiable] = {}

    def with_gradients(self, wrt: Positions) -> "Differentiable":
        """args -> the only result, a real scalar, and its gradients."""
        function = self.function

        def flat(*args: Tensor) -> Sequence[Tensor]:
            [loss] = function.expand(*args)
            return loss, *grad(loss, [args[at] for at in wrt], allow_unused=True)

        return self._derive(("gradients", wrt), flat)

    def pullback(self, wrt: Positions, seeded: Positions) -> "Differentiable":
        """args, and a cotangent for each `seeded` result -> the gradients."""
        function = self.function

        def flat(*given: Tensor) -> Sequence[Tensor]:
            args, cotangents = given[: -len(seeded)], given[-len(seeded) :]
            results = function.expand(*args)
            return grad(
                inner([results[at] for at in seeded], cotangents),
                [args[at] for at in wrt],
                allow_unused=True,
            )

        return self._derive(("pullback", wrt, seeded), flat)

    def pushforward(self, wrt: Positions, moved: Positions) -> "Differentiable":
        """args, and a tangent for each `wrt` -> the tangent of each `moved` result.

        The gradients are linear in the cotangents, and this is the adjoint of that map.
        """
        function, pullback = self.function, self.pullback(wrt, moved).function

        def flat(*given: Tensor) -> Sequence[Tensor]:
            args, tangents = given[: -len(wrt)], given[-len(wrt) :]
            results = function.expand(*args)
            cotangents = [_uneven_like(results[at]) for at in moved]
            gradients = pullback.expand(*args, *cotangents)
            return grad(inner(gradients, tangents), cotangents, allow_unused=True)

        return self._derive(("pushforward", wrt, moved), flat)

    def with_tangents(self, wrt: Positions, moved: Positions) -> "Differentiable":
        """As `pushforward`, but with the results first."""
        function, pushforward = self.function, self.pushforward(wrt, moved).function

        def flat(*given: Tensor) -> Sequence[Tensor]:
            return *function.expand(*given[: -len(wrt)]), *pushforward.expand(*given)

        return self._derive(("tangents", wrt, moved), flat)

    def batched(self, mapped: Positions, numbers: Positions) -> "Differentiable":
        """args, with members along the first axis of the `mapped` ones -> the stacked results.

        The members of those in `numbers` are Python's.
        """
        function = self.function

        def flat(*args: Tensor) -> Sequence[Tensor]:
            return map_some(lambda given: function.expand(*given), args, mapped, numbers)

        return self._derive(("batched", mapped, numbers), flat)

    def _derive(self, key: Hashable, flat: Flat) -> "Differentiable":
        if key not in self._derived:
            self._derived[key] = Differentiable(self.function.client.function(flat))
        return self._derived[key]


def _uneven_like(x: Tensor) -> Tensor:
    """Any cotangent would do, but a rule may check that it has a gradient, and zero always has."""
    ramp = ops.cumsum(ops.ones_like(x, "float64"))
    return ops.reshape(ops.cast(ops.sin(ramp), value_dtype=x.dtype), x.spec.shape)


def is_loss(results: Sequence[Spec]) -> bool:
    """Whether there is one result, a real scalar. Its gradients can come in the same request."""
    if len(results) != 1 or results[0].shape:
        return False
    return is_inexact(results[0].dtype) and not is_complex(results[0].dtype)


def where(flags: Sequence[bool]) -> Positions:
    return tuple(at for at, flag in enumerate(flags) if flag)
