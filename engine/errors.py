"""Every error that bad input or the server can cause."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

import numpy as np


class ArgandError(Exception):
    """Base of Argand's errors. `code` names its kind wherever it travels."""

    code = "error"
    node: str | None = None  # id of the request's node at fault
    step: int | None = None  # position of the graph's step at fault
    index: int | None = None  # position of the item of `client.map` at fault
    results: list[object] | None = None  # of `client.map`: each item's result or error
    total: object = None  # of `client.map_sum`: the sum over the items that did not fail


class DecodeError(ArgandError):
    """A body is not valid JSON or msgpack."""

    code = "undecodable"


class UnauthorizedError(ArgandError):
    """The API key is missing or wrong."""

    code = "unauthorized"


class ForbiddenError(ArgandError):
    """A server without a key was addressed by a name other than loopback's."""

    code = "forbidden"


class UnknownHandleError(ArgandError):
    """A resident tensor is not, or no longer, on the server."""

    code = "unknown_handle"


class LimitError(ArgandError):
    """Something is past a limit of size or memory."""

    code = "too_large"


class BudgetError(LimitError):
    """An allocation of `needed` bytes is `short` bytes past the memory budget."""

    code = "out_of_memory"

    def __init__(self, message: str, needed: int = 0, short: int = 0) -> None:
        super().__init__(message)
        self.needed, self.short = needed, short


class MediaTypeError(ArgandError):
    """A body is neither declared as JSON nor as msgpack."""

    code = "unsupported_media_type"


class TensorError(ArgandError, ValueError):
    """A tensor's data or structure is invalid."""

    code = "invalid_tensor"


class GraphError(ArgandError, ValueError):
    """An op is unknown, or does not take these arguments, shapes or types."""

    code = "invalid_graph"


class SolveError(ArgandError, ArithmeticError):
    """A linear system is singular, or its solver did not converge."""

    code = "solve_failed"


class FileError(ArgandError):
    """A file can't be read or written."""

    code = "invalid_file"


class DeviceError(ArgandError):
    """The device asked for can't be used."""

    code = "device_unavailable"


class BusyError(ArgandError):
    """The server has no room for the request now, but may have soon."""

    code = "busy"


class DeadlineError(ArgandError, TimeoutError):
    """A run or a transfer took longer than is allowed."""

    code = "deadline_exceeded"


class ServerError(ArgandError):
    """The server failed, or did not answer as Argand does."""

    code = "internal"


class UnreachableError(ArgandError, ConnectionError):
    """The server can't be reached, or the connection to it broke."""

    code = "unreachable"


class WorkerLostError(ArgandError):
    """A cluster's workers kept dying under one run."""

    code = "worker_lost"


class ClosedError(ArgandError):
    """A client was used after it was closed."""

    code = "closed"


# Our names for ops and arguments, each with those that NumPy, SciPy, PyTorch or Paddle use.
OTHER_NAMES = {
    "axis": "dim dims axes",
    "axes": "dim dims axis",
    "perm": "axes dims",
    "keepdim": "keepdims keep_dims",
    "tolerance": "tol rtol atol xtol",
    "max_iterations": "maxiter max_iter",
    "max_steps": "maxiter max_iter max_iterations",
    "preconditioner": "M",
    "guess": "x0",
    "wrt": "inputs",
    "cotangent": "grad_outputs",
    "value_dtype": "dtype",
    "shape": "size newshape",
    "ord": "p",
    "k": "diagonal offset",
    "abs": "absolute fabs",
    "acos": "arccos",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "block": "bmat block_array",
    "cast": "astype",
    "clip": "clamp",
    "concat": "concatenate cat hstack vstack",
    "conj": "conjugate",
    "convolve": "conv1d convolve2d fftconvolve",
    "diags": "diags_array spdiags",
    "divide": "div true_divide",
    "eigs": "eig eigvals",
    "eigsh": "eigvalsh lobpcg",
    "eye": "identity eye_array speye",
    "fft2": "fftn",
    "ifft2": "ifftn",
    "jacobian": "jacfwd jacrev hessian",
    "matmul": "dot mm bmm spmm",
    "max": "amax",
    "min": "amin",
    "multiply": "mul",
    "neg": "negative",
    "remainder": "mod",
    "rint": "round",
    "root": "fsolve newton",
    "scan": "fori_loop",
    "sigmoid": "expit",
    "slogdet": "det logdet",
    "solve": "spsolve splu factorized gmres cg bicgstab",
    "stop_gradient": "detach no_grad",
    "subtract": "sub",
    "take": "gather index_select",
    "tensor": "array asarray to_tensor as_tensor from_numpy",
    "to_dense": "toarray todense",
    "transpose": "permute",
    "grad": "backward vjp value_and_grad",
}
# For what has no op, since another does its job better.
ADVICE = {
    "inv": "solve(A, b) applies the inverse without forming it",
    "expm": "expm_multiply(A, b) applies the exponential without forming it",
    "jit": "client.function traces a function",
    "run": "a client runs graphs, as in ag.local().run(x)",
    **dict.fromkeys(["zeros", "ones", "arange", "linspace"], "NumPy's arrays serve as tensors"),
}


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, which may be another library's, or mistyped."""
    given, names = str(name)[:100], list(known)
    meant = [ours for ours in names if given in OTHER_NAMES.get(ours, "").split()]
    if not meant and "matmul" in names:  # an op was asked for
        if given in ADVICE:
            return f"; {ADVICE[given]}"
        if given in dir(np):  # it is spelled as it was meant
            return ""
    meant = meant or [x for x in get_close_matches(given, names) if _is_slip(given, x)]
    meant = meant or [x for x in names if x.lower() == given.lower()]
    return f"; did you mean {meant[0]!r}?" if meant else ""


def _is_slip(given: str, known: str) -> bool:
    """Whether letters were swapped, or one in about seven was added, dropped or changed."""
    if sorted(given) == sorted(known):
        return True
    if given[0] != known[0] or len(given) == len(known) <= 3:
        return False
    changes = SequenceMatcher(None, given, known).get_opcodes()
    wrong = sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")
    return wrong <= 1 + len(known) // 8
