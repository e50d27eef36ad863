"""NumPy's functions on tensors: the op or idiom of the same name, or else a TypeError."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from argand.engine.ops.idioms import IDIOMS
from argand.engine.ops.table import SYNONYMS
from argand.engine.tensors.graph import OPS, Tensor, as_tensor
from argand.engine.tensors.methods import method

OUR_NAMES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "tanh")},
    **{"absolute": "abs", "negative": "neg", "positive": "copy", "conjugate": "conj"},
    **{"power": "pow", "radians": "deg2rad", "degrees": "rad2deg", "expit": "sigmoid"},
    **{"amax": "max", "amin": "min"},
}
OUR_ARGUMENTS = {"a_min": "min", "a_max": "max", "axes": "perm"}
# Other modules reuse these names for other things, as do the functions listed.
MODULES = ("numpy", "numpy.fft", "numpy.linalg")
NAMESAKES = (np.select, np.linalg.diagonal, np.linalg.outer, np.linalg.trace)
OF_SCIPY = ("expit", "log1p", "expm1")  # ufuncs of scipy.special
REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
WITHOUT_EFFECT = ("optimize", "subok")


def _ours(name: str) -> Callable[..., Any] | None:
    return IDIOMS.get(name) or OPS.get(OUR_NAMES.get(name, name))


def _refusal(what: str) -> TypeError:
    return TypeError(
        f"{what} can't be applied to a lazy tensor. To work on its value, without gradients, pass"
        " tensor.numpy()"
    )


@method
def __array_ufunc__(_: Tensor, ufunc: np.ufunc, how: str, /, *args: Any, **kwargs: Any) -> Any:
    name = ufunc.__name__
    ours = _ours(name) if getattr(np, name, None) is ufunc or name in OF_SCIPY else None
    if "out" in kwargs:
        raise TypeError(f"an array can't hold a lazy {name}; write `a = a + tensor`, not `+=`")
    if how == "reduce" and ufunc in REDUCTIONS and kwargs.keys() <= {"axis", "keepdims"}:
        return REDUCTIONS[ufunc](*args, **{"axis": 0} | kwargs)
    if ours and how == "outer" and not kwargs:
        x, y = map(as_tensor, args)
        return ours(x[(..., *[None] * y.ndim)], y)
    if not ours or how != "__call__" or kwargs:
        suffix = "" if how == "__call__" else f".{how}"
        raise _refusal(f"{name}{suffix}({', '.join(f'{key}=' for key in kwargs)})")
    return ours(*args)


@method
def __array_function__(
    _: Tensor, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any], /
) -> Any:
    is_known = function.__module__ in MODULES and function not in NAMESAKES
    if not is_known or not (ours := _ours(function.__name__)):
        raise _refusal(f"{function.__module__}.{function.__name__}")
    args, kwargs = _as_changed(function, args, kwargs)
    taken, renamed = _signature(ours).parameters, {}
    for name, value in kwargs.items():
        spellings = (name, SYNONYMS.get(name), OUR_ARGUMENTS.get(name))
        if spelling := next((each for each in spellings if each in taken), None):
            renamed[spelling] = value
        elif name not in WITHOUT_EFFECT:
            raise _refusal(f"{function.__module__}.{function.__name__}({name}=)")
    return ours(*args, **renamed)


_signature = functools.cache(inspect.signature)


def _as_changed(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """NumPy's required arguments in order, and by name the others that aren't at their defaults."""
    try:
        signature = _signature(function)
    except ValueError:  # before NumPy 2.4, functions written in C have none
        return list(args), kwargs
    required: list[Any] = []
    changed: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        kind, default = signature.parameters[name].kind, signature.parameters[name].default
        if kind is inspect.Parameter.VAR_POSITIONAL:
            required += value
        elif kind is inspect.Parameter.VAR_KEYWORD:
            changed |= value
        elif default is inspect.Parameter.empty:
            required.append(value)
        elif type(value) is not type(default) or value != default:
            changed[name] = value
    return required, changed
