"""Renders the scalar table's instructions as vector IR."""

from collections.abc import Callable

from argand.engine.cpu.assembler import Code, Register, Type, type_of
from argand.engine.cpu.jit import HAS_FMA, VECTOR_BITS, c_function
from argand.engine.runtime.dtypes import DType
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
        case "div" if kind != "f":
            return code.emit(type, f"{'s' if kind == 'i' else 'u'}div {args[0]}, {args[1].name}")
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
        case "fma" if detail and not HAS_FMA:
            return _by_pieces(*args)
        case "fma":
            return args[0].multiply_add(args[1], args[2])
        case "bitcast":
            return args[0].cast("bitcast", type)
        case "convert":
            return _convert(args[0], kind == "i", type)
    if detail == "rsqrt":
        return _inverse_root(code, args[0])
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


def _by_pieces(x: Register, y: Register, addend: Register) -> Register:
    """x y + addend, from the upper and lower digits of x and y, whose products don't round."""
    whole, mask = Type(f"i{x.type.bits}", x.type.lanes), -1 << (27 if x.type.bits == 64 else 12)
    a, b = ((z.cast("bitcast", whole) & mask).cast("bitcast", z.type) for z in (x, y))
    return a * b + addend + a * (y - b) + (x - a) * b + (x - a) * (y - b)


def _inverse_root(code: Code, x: Register) -> Register:
    """Of a positive, normal number. Refining an estimate is much quicker than the divider."""
    type = x.type
    if VECTOR_BITS < 512 or type.lanes * type.bits < 512:
        return code.emit(
            type, f"fdiv {x.like(1)}, {code.call(f'llvm.sqrt.{type.mangled}', type, x).name}"
        )
    if type.lanes * type.bits > 512:
        return _by_halves(lambda half: _inverse_root(code, half), x)
    name = f"llvm.x86.avx512.rsqrt14.p{'d' if type.bits == 64 else 's'}.512"
    estimate = code.call(name, type, x, x.like(0), code.constant(Type(f"i{type.lanes}"), -1))
    error = (x * estimate).multiply_add(estimate, x.like(-1))
    series = x.like(-1 / 2)  # ((1 + error) ** -0.5 - 1) / error
    if type.bits == 64:
        series = error.multiply_add(error.multiply_add(x.like(-5 / 16), x.like(3 / 8)), series)
    return (estimate * error).multiply_add(series, estimate)


def _by_halves(compute: Callable[..., Register], *args: Register) -> Register:
    lanes = args[0].type.lanes
    halves = (range(lanes // 2), range(lanes // 2, lanes))
    low, high = (compute(*(arg.pick(half) for arg in args)) for half in halves)
    return low.pick(range(lanes), high)


def _call_math(code: Code, function: str, args: list[Register]) -> Register:
    type = args[0].type
    bits = type.lanes * type.bits
    vector = f"_ZGV{VECTOR_ABI.get(bits)}N{type.lanes}{'v' * len(args)}_{function}"
    if bits <= VECTOR_BITS and c_function(vector):
        return code.call(vector, type, *args)
    if type.lanes == 1:
        return code.call(function, Type(type.element), *(arg.lane(0) for arg in args)).splat(1)
    return _by_halves(lambda *halves: _call_math(code, function, list(halves)), *args)
