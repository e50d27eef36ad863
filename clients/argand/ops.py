"""Every op of the engine's table under its own name. Editors read `ops.pyi` instead."""

from argand.engine.ops import OPS

__all__ = [name for name in OPS if name != "grad"]
globals().update({name: OPS[name] for name in __all__})
