"""The lines of numbers in a Matrix Market file.

SciPy's parser is fast, but drops what it doesn't understand: it reads 1.5D+02 as 1.5. So each
line is checked first. With every digit replaced by 0, a million lines take only a few hundred
forms, and it is enough to check those.
"""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from argand.engine.dtypes import COMPLEX128, FLOAT64, INT64, HostArray, index_dtype_for
from argand.engine.errors import FileError

LONGEST_LINE = 1 << 20
_BLOCK = 1 << 22

_INDEX = rb"\+?0++"
_INTEGER = rb"[-+]?0++"
_REAL = rb"[-+]?(?:(?:0++\.?0*+|\.0++)(?:[ed][-+]?0++)?|inf(?:inity)?|nan)"
_FIELDS = {  # the type, and the name and form of each number
    "complex": (COMPLEX128, {"real part": _REAL, "imaginary part": _REAL}),
    "real": (FLOAT64, {"real value": _REAL}),
    "integer": (INT64, {"integer value": _INTEGER}),
    "pattern": (FLOAT64, {}),
}
_TO_FORM = bytes.maketrans(b"123456789\t", b"000000000 ")
_FROM_FORTRAN = bytes.maketrans(b"dD", b"ee")
_COMMENT = re.compile(rb"%[^\n]*")


class Layout(NamedTuple):
    """What a header says about the lines that follow it."""

    indexed: bool
    field: str
    shape: tuple[int, int]
    entries: int
    header_lines: int
    ends_in_newline: bool


def read_entries(text: IO[str], layout: Layout) -> tuple[HostArray, HostArray, HostArray]:
    """The rows, columns and values. Rows and columns start at 0, and are all 0 in an array."""
    no_indices = np.empty(0, index_dtype_for(max(layout.shape)))
    parts = [(no_indices, no_indices, np.empty(0, _FIELDS[layout.field][0]))]
    found, last_line = 0, layout.header_lines
    for block in _blocks(text):
        first_line, last_line = last_line + 1, last_line + block.count(b"\n")
        if not block.endswith(b"\n"):
            last_line += 1
            if layout.ends_in_newline:
                raise FileError(f"it is cut short: line {last_line} has lost its line ending")
            block += b"\n"
        block, numbers = _checked(block, range(first_line, last_line + 1), layout)
        if found + len(numbers) > layout.entries:
            raise FileError(
                f"line {numbers[layout.entries - found]} is one entry more than the"
                f" {layout.entries:,} that line {layout.header_lines} declares"
            )
        if numbers:
            parts.append(_parse(block, numbers, layout))
            found += len(numbers)
    if found < layout.entries:
        raise FileError(
            f"it is cut short or miscounted: line {layout.header_lines} declares"
            f" {layout.entries:,} entries, but it ends at line {last_line} with {found:,}"
        )
    rows, cols, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, cols, values


def excerpt(text: str) -> str:
    text = text.strip(" \t\n")
    return repr(text if len(text) <= 80 else text[:80] + "...")


def _blocks(text: IO[str]) -> Iterator[bytes]:
    while block := text.read(_BLOCK):
        rest = text.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise FileError(f"it has a line longer than {LONGEST_LINE:,} characters")
        yield (block + rest).encode()


def _checked(block: bytes, numbers: range, layout: Layout) -> tuple[bytes, range | list[int]]:
    """The lines that hold entries, and their numbers in the file."""
    if b"%" in block:
        block = _COMMENT.sub(b"", block)
    expected = {"row": _INDEX, "column": _INDEX} if layout.indexed else {}
    expected |= _FIELDS[layout.field][1]
    matches = re.compile(rb" *+%b *+" % rb" ++".join(expected.values()), re.IGNORECASE).fullmatch
    forms = block.translate(_TO_FORM).split(b"\n")[:-1]
    odd = {form for form in set(forms) if not matches(form)}
    if not odd:
        return block, numbers
    lines = block.split(b"\n")
    kept = [at for at, form in enumerate(forms) if form not in odd]
    if wrong := {form for form in odd if form.strip()}:
        at = next(at for at, form in enumerate(forms) if form in wrong)
        raise FileError(
            f"line {numbers[at]} is {excerpt(lines[at].decode())}, but must hold"
            f" {', '.join(expected)}: {_fault(lines[at], expected)}"
        )
    return b"\n".join([lines[at] for at in kept]) + b"\n", [numbers[at] for at in kept]


def _fault(line: bytes, expected: dict[str, bytes]) -> str:
    words = re.findall(rb"[^ \t]+", line)
    for word, (name, form) in zip(words, expected.items(), strict=False):
        if not re.fullmatch(form, word.translate(_TO_FORM), re.IGNORECASE):
            hint = "; write 1.5, not 1,5, and put spaces between numbers" if b"," in word else ""
            return f"{excerpt(word.decode())} is no {name}{hint}"
    if len(words) < len(expected):
        return f"it is cut short before the {list(expected)[len(words)]}"
    return f"it has {len(words)} items, so the header's format or field may be wrong"


def _parse(
    block: bytes, numbers: range | list[int], layout: Layout
) -> tuple[HostArray, HostArray, HostArray]:
    from scipy.io import mmread  # slow to import

    plain = block.translate(_FROM_FORTRAN, delete=b"+")
    if not layout.indexed:  # SciPy's reader of arrays loses the sign of -0
        plain = b"1 1 " + plain.replace(b"\n", b"\n1 1 ", len(numbers) - 1)
    rows, cols = layout.shape
    header = f"%%MatrixMarket matrix coordinate {layout.field} general\n"
    header += f"{rows} {cols} {len(numbers)}\n"
    try:
        entries = mmread(io.BytesIO(header.encode() + plain), spmatrix=False)
    except (ValueError, OverflowError) as error:
        if not (place := re.match(r"Line (\d+): (.*?)\.?$", str(error))):
            raise
        at = int(place[1]) - 1 - header.count("\n")
        line = block.split(b"\n")[at].decode()
        raise FileError(
            f"line {numbers[at]} is {excerpt(line)}: {place[2].lower()}"
            f" (indices start at 1, and the matrix is {rows} by {cols})"
        ) from None
    return entries.row, entries.col, entries.data
