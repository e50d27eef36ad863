"""Which tensors another was computed from."""

from collections import deque

from argand.engine.tensors.graph import Tensor


class Ancestry:
    """`x in Ancestry(out)` searches the nearest tensors first, and each only once for all `x`."""

    def __init__(self, *ends: Tensor) -> None:
        self.ends = ends
        self._found, self._pending = set(ends), deque(ends)

    def __contains__(self, tensor: Tensor) -> bool:
        found, pending = self._found, self._pending
        while pending and tensor not in found:
            for arg in pending.popleft().args:
                if arg not in found:
                    found.add(arg)
                    pending.append(arg)
        return tensor in found
