"""Renders the scalar table's instructions as vector IR."""

from argand.engine.cpu.assembler import Code, Register, Type, type_of
from argand.engine.cpu.jit import VECTOR_BITS, math_symbol
from argand.engine.dtypes import DType
from argand.engine.scalar.trace import Instruction

INTRINSICS = {"sqrt", "fabs", "copysign", "floor", "rint", "trunc"}
VECTOR_ABI = {128: "b", 256: "d", 512: "e"}  # x86's letters in the names of vector functions


def render(
    code: Code, instruction: Instruction, args: list[Register], source: DType, lanes: int
) -> Register:
    """`source` is the type of the instruction's last argument."""
    op, dtype, _, detail = instruction
    type, kind = type_of(dtype, lanes), source.kind
    match op:
        case "const":
            spelled = {"True": "1", "False": "0"}.get(detail, detail)
            return code.constant(type, float(spelled) if type.is_float else int(spelled))
        case "add" | "sub" | "mul" | "div" | "and" | "or" | "xor" | "shl" | "shr":
            name = f"f{op}" if kind == "f" else "lshr" if op == "shr" else op
            return code.emit(type, f"{name} {args[0]}, {args[1].name}")
        case "neg":
            return code.emit(type, f"fneg {args[0]}") if kind == "f" else args[0].like(0) - args[0]
        case "lt" | "le" | "eq" | "ne":
            if kind == "f":
                return args[0].compare("fcmp une" if op == "ne" else f"fcmp o{op}", args[1])
            sign = "" if op in ("eq", "ne") else "s" if kind == "i" else "u"
            return args[0].compare(f"icmp {sign}{op}", args[1])
        case "select":
            return args[0].choose(args[1], args[2])
        case "fma":
            return args[0].multiply_add(args[1], args[2])
        case "bitcast":
            return args[0].cast("bitcast", type)
        case "convert":
            return _convert(args[0], kind == "i", type)
    if detail in INTRINSICS:
        return code.call(f"llvm.{detail}.{type.mangled}", type, *args)
    return _call_math(code, detail + ("f" if type.bits == 32 else ""), args)


def _convert(x: Register, signed: bool, type: Type) -> Register:
    grows = type.bits > x.type.bits
    if not x.type.is_float:
        if type.is_float:
            return x.cast("sitofp" if signed else "uitofp", type)
        return x.cast(("sext" if signed else "zext") if grows else "trunc", type)
    if type.is_float:
        return x.cast("fpext" if grows else "fptrunc", type)
    return x.code.emit(type, f"freeze {x.cast('fptosi', type)}")  # any number if out of range


def _call_math(code: Code, function: str, args: list[Register]) -> Register:
    type = args[0].type
    bits = type.lanes * type.bits
    vector = f"_ZGV{VECTOR_ABI.get(bits)}N{type.lanes}{'v' * len(args)}_{function}"
    if bits <= VECTOR_BITS and math_symbol(vector):
        return code.call(vector, type, *args)
    if type.lanes == 1:
        return code.call(function, Type(type.element), *(arg.lane(0) for arg in args)).splat(1)
    half = type.lanes // 2
    low, high = (
        _call_math(code, function, [arg.pick(range(start, start + half)) for arg in args])
        for start in (0, half)
    )
    return low.pick(range(type.lanes), high)
