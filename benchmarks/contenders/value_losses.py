"""The losses on dense value arrays, for frameworks that differentiate them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.families import Array


@dataclass(frozen=True)
class Framework:
    xp: Any
    take: Callable[[Array, Array], Array]  # (x, index) -> x[index]
    add_at: Callable[[Array, Array, Array], Array]  # (x, sorted index, terms) -> a new x
    zeros: Callable[[Array, tuple[int, ...]], Array]  # (an array of the same type, shape)
    energy: Callable[[Array], Array]  # sum(abs(z)**2)

    def loss(self, job: str, maps: dict[str, Array], a: Array, b: Array = None) -> Array:
        xp, take, energy = self.xp, self.take, self.energy
        match job:
            case "abs":
                return xp.abs(a).sum()
            case "sqrt":
                return xp.sqrt(a).real.sum()
            case "add":
                on_a = self.add_at(a, maps["a"], take(b, maps["b"]))
                return energy(on_a) + energy(take(b, maps["only_b"]))
            case "multiply":
                return energy(take(a, maps["a"]) * take(b, maps["b"]))
            case "divide":
                return energy(a / b)
            case "chain":
                return xp.abs(xp.sqrt(a * b + a)).sum()
            case "matvec" | "matmat":
                terms = (a if b.ndim == 1 else a[:, None]) * take(b, maps["cols"])
                return energy(self.add_at(self.zeros(b, b.shape), maps["rows"], terms))
            case "spgemm":
                terms = take(a, maps["a"]) * take(b, maps["b"])
                product = self.zeros(a, (len(maps["starts"]) - 1,))
                return energy(self.add_at(product, maps["c"], terms))
        raise ValueError(f"{job} is not a function of value arrays")
