"""Renders the scalar table's instructions as CUDA expressions."""

import numpy as np

from argand.engine.gpu.compiler import c_type
from argand.engine.runtime.dtypes import DType
from argand.engine.scalar.trace import Instruction

OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
}


def render(instruction: Instruction, args: list[str]) -> str:
    """An expression to assign to a variable of the instruction's type."""
    op, dtype, _, detail = instruction
    if dtype.kind in "iu" and op in ("add", "sub", "mul", "neg"):  # only unsigned types wrap
        args = [f"{'u64' if dtype.itemsize == 8 else 'u32'}({arg})" for arg in args]
    match op:
        case "const":
            return _constant(detail, dtype)
        case "neg":
            return f"-{args[0]}"
        case "select":
            return "{} ? {} : {}".format(*args)
        case "convert":
            return f"{c_type(dtype)}({args[0]})"
        case "bitcast":
            return f"bit_cast<{c_type(dtype)}>({args[0]})"
        case "fma" | "call":
            name = detail if op == "call" else op
            return f"{name}{'f' if dtype.itemsize == 4 else ''}({', '.join(args)})"
    return f" {OPERATORS[op]} ".join(args)


def _constant(spelling: str, dtype: DType) -> str:
    """By its bits, since C++ has no literal for infinity, NaN or the lowest integer."""
    if dtype.kind == "b":
        return spelling.lower()
    number = float(spelling) if dtype.kind == "f" else int(spelling)
    bits = int(np.array(number, dtype).view(f"u{dtype.itemsize}"))
    return f"bit_cast<{c_type(dtype)}>(u{8 * dtype.itemsize}({bits:#x}ull))"
