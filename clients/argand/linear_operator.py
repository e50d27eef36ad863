"""A resident matrix, as SciPy's iterative solvers and eigensolvers take it."""

from typing import TYPE_CHECKING, Any

from scipy.sparse.linalg import LinearOperator

from argand.engine.errors import GraphError
from argand.engine.graph import Tensor
from argand.residents import Resident

if TYPE_CHECKING:
    from argand.client import Client


def linear_operator(client: "Client", matrix: Any) -> LinearOperator:
    is_resident = isinstance(matrix, Tensor) and isinstance(matrix.source, Resident)
    A: Tensor = matrix if is_resident else client.put(matrix)
    if A.ndim != 2:
        raise GraphError(f"linear_operator takes a matrix, not a {A.spec}")
    forward = client.function(lambda x: A @ x)
    adjoint = client.function(lambda x: A.H @ x)
    return LinearOperator(
        A.shape, forward, rmatvec=adjoint, matmat=forward, rmatmat=adjoint, dtype=A.dtype
    )
