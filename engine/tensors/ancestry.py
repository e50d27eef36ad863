"""Which tensors another was computed from."""

from argand.engine.tensors.graph import Tensor


class Ancestry:
    """`x in Ancestry(out)` searches the nearest tensors first, and each only once for all `x`."""

    def __init__(self, *ends: Tensor) -> None:
        self.ends = ends
        self._found: set[Tensor] = set()
        self._queue = [*ends]
        self._unvisited = iter(self._queue)

    def __contains__(self, tensor: Tensor) -> bool:
        found, queue = self._found, self._queue
        if tensor in found:
            return True
        for visited in self._unvisited:
            if visited not in found:
                found.add(visited)
                queue += visited.args
                if visited is tensor:
                    return True
        return False
