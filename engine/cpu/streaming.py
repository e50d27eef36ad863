"""IR for arrays too large for the caches: reading ahead, and writing straight to memory.

An ordinary store first reads the line that it overwrites. Skipping that saves a third of a copy.
"""

import numpy as np

from argand.engine.cpu.assembler import I1, I8, I32, I64, Pointer, Register
from argand.engine.patterns.index import Index
from argand.engine.runtime.buffers import ALIGNMENT
from argand.engine.runtime.device import HOST
from argand.engine.runtime.symbols import recorded

STREAMED_BYTES = 1 << 22  # a smaller array is better left in the cache for its next reader
CACHED_BYTES = 1 << 20
SAMPLE = 512
LINE = ALIGNMENT
AHEAD = 32 * LINE


@recorded
def is_scattered(index: Index | None, nbytes: int) -> bool:
    """Whether rows of `nbytes` read through an index miss the caches, judging by a sample."""
    if index is None or index.bound * nbytes < CACHED_BYTES:
        return False
    sample = index.on(HOST)[index.size // 3 :][:SAMPLE].astype(np.int64)
    return len(np.unique(sample * nbytes // max(4096, 16 * nbytes))) > SAMPLE // 8


def prefetch(pointer: Pointer, nbytes: int = 1, ahead: int = AHEAD) -> None:
    code = pointer.address.code
    hints = [code.constant(I32, hint) for hint in (0, 3, 1)]  # to read, into every level, data
    for offset in range(ahead, ahead + nbytes, LINE):
        code.call("llvm.prefetch.p0", None, Pointer(pointer.address, I8).at(offset).address, *hints)


def stream(pointer: Pointer, value: Register, alignment: int) -> None:
    value.code.line(f"store {value}, {pointer.address}, align {alignment}, !nontemporal !0")


def copy_bytes(target: Pointer, source: Pointer, nbytes: Register) -> None:
    code = nbytes.code
    plain = code.constant(I1, 0)
    code.call("llvm.memcpy.p0.p0.i64", None, target.address, source.address, nbytes, plain)


def clear_bytes(target: Pointer, nbytes: Register) -> None:
    code = nbytes.code
    zero, plain = code.constant(I8, 0), code.constant(I1, 0)
    code.call("llvm.memset.p0.i64", None, target.address, zero, nbytes, plain)


def stream_bytes(target: Pointer, source: Pointer, nbytes: Register) -> None:
    """Copy, streaming the lines that are written whole."""
    target, source = Pointer(target.address, I8), Pointer(source.address, I8)
    head = ((nbytes.like(0) - target.address.cast("ptrtoint", I64)) & (LINE - 1)).at_most(nbytes)
    end = head + ((nbytes - head) & -LINE)
    copy_bytes(target, source, head)
    with nbytes.code.loop(head, end, LINE) as at:
        prefetch(source.at(at))
        stream(target.at(at), Pointer(source.at(at).address, I64).load(LINE // 8), LINE)
    copy_bytes(target.at(end), source.at(end), nbytes - end)
