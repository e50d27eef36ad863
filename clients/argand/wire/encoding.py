"""Documents to msgpack or JSON. Large arrays stay where they are, as chunks of the body."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np

from argand.engine.buffers import ALIGNMENT, POOLED_BYTES
from argand.engine.device import HOST
from argand.engine.dtypes import DType, HostArray, is_inexact, real_of

MSGPACK, JSON = "application/msgpack", "application/json"
MAX_BIN = 2**32 - 1
JSON_BLOCK = 1 << 14  # numbers spelled in one go, while other threads wait for the interpreter

Claim: TypeAlias = Callable[[int, str], None]  # told of each allocation beforehand; may refuse it
Chunk: TypeAlias = bytes | bytearray | memoryview

_pack = msgspec.msgpack.Encoder().encode
_spell = msgspec.json.Encoder().encode


class Flat:
    """An array field of a document: flat host arrays end to end, to be sent as `dtype`."""

    __slots__ = ("dtype", "nbytes", "parts")

    def __init__(self, parts: Sequence[HostArray], dtype: DType) -> None:
        self.parts, self.dtype = parts, dtype
        self.nbytes = sum([part.size for part in parts]) * dtype.itemsize


def encode(
    document: Any, media_type: str, claim: Claim = HOST.require, align: bool = False
) -> list[Chunk]:
    """The body, in chunks. With `align`, large values get padding that saves a reader a copy."""
    if media_type == JSON:
        return _to_json(document, claim)
    packer = _Packer(claim, align)
    packer.add(document)
    return [*packer.chunks, packer.tail]


def slices(chunks: Sequence[Chunk], size: int) -> Iterator[memoryview]:
    for chunk in chunks:
        view = memoryview(chunk)
        for start in range(0, len(view), size):
            yield view[start : start + size]


class _Packer:
    def __init__(self, claim: Claim, align: bool) -> None:
        self.claim, self.align = claim, align
        self.chunks: list[Chunk] = []
        self.tail = bytearray()
        self.before_tail = 0

    def add(self, item: Any) -> None:
        if type(item) is dict:
            self._map(item)
        elif type(item) is Flat:
            self._array(item)
        else:
            self.tail += _pack(item)

    def _map(self, fields: dict[str, Any]) -> None:
        values = fields.get("values")
        padded = self.align and type(values) is Flat and values.nbytes >= POOLED_BYTES
        count = len(fields) + padded
        if count < 16:
            self.tail.append(0x80 + count)
        else:
            self.tail += (
                b"\xde" + count.to_bytes(2) if count < 2**16 else b"\xdf" + count.to_bytes(4)
            )
        for name, item in fields.items():
            if padded and item is values:
                self.tail += _pack("padding")
                start = self.before_tail + len(self.tail) + 2 + len(_pack(name)) + 5
                self.tail += _pack(bytes(-start % ALIGNMENT))
            self.tail += _pack(name)
            self.add(item)

    def _array(self, flat: Flat) -> None:
        views = []
        for part in flat.parts:
            if part.dtype != flat.dtype:
                self.claim(part.size * flat.dtype.itemsize, "encoding indices")
                part = HOST.copy(part, flat.dtype)
            views.append(part.view(np.uint8).data)
        if flat.nbytes <= MAX_BIN:
            self._bin(views, flat.nbytes)
            return
        pieces = list(slices(views, MAX_BIN))
        self.tail += b"\xdc" + len(pieces).to_bytes(2)
        for piece in pieces:
            self._bin([piece], len(piece))

    def _bin(self, views: list[memoryview], nbytes: int) -> None:
        self.tail += b"\xc6" + nbytes.to_bytes(4)
        for view in views:
            if len(view) < POOLED_BYTES:
                self.claim(len(view), "encoding an array")
                self.tail += view
            else:
                self.chunks += (self.tail, view)
                self.before_tail += len(self.tail) + len(view)
                self.tail = bytearray()


def _to_json(document: Any, claim: Claim) -> list[Chunk]:
    chunks = [bytearray()]
    for text in _json_pieces(document):
        claim(len(text), "a JSON reply")
        if len(chunks[-1]) >= POOLED_BYTES:
            chunks.append(bytearray())
        chunks[-1] += text
    return [*chunks]


def _json_pieces(item: Any) -> Iterator[bytes]:
    separator = b""
    if type(item) is dict:
        yield b"{"
        for name, field in item.items():
            yield separator + _spell(name) + b":"
            yield from _json_pieces(field)
            separator = b","
        yield b"}"
    elif type(item) is Flat:
        yield b"["
        for part in item.parts:
            for start in range(0, part.size, JSON_BLOCK):
                yield separator + _spell(_numbers(part[start : start + JSON_BLOCK]))[1:-1]
                separator = b","
        yield b"]"
    else:
        yield _spell(item)


def _numbers(array: HostArray) -> Any:
    if not is_inexact(array.dtype):
        return array.tolist()
    if array.dtype.kind == "c":
        array = array.view(real_of(array.dtype)).reshape(-1, 2)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        array = array.astype(np.float64, copy=False)
    special = ~np.isfinite(array)
    if special.any():
        spelled = array.astype(object)
        spelled[special] = array[special].astype(str)
        return spelled.tolist()
    return array.tolist()
