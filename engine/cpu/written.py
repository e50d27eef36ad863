"""Keeps IR on disk, since a long routine takes far longer to translate than to load."""

import json
import os
from collections.abc import Callable, Iterator

from argand.engine.cpu.assembler import Code
from argand.engine.cpu.jit import FEATURES, TRIPLE
from argand.engine.runtime.disk_cache import on_disk


class _Loaded(Code):
    def __init__(self, stored: bytes) -> None:
        self._text, self.externals, self.may_fail = json.loads(stored)

    def __str__(self) -> str:
        text: str = self._text
        return text


class _Changed(Exception):
    """The engine's files are no longer those that this process began with."""


def _files(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            found = entry.stat()
            yield f"{entry.path} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files(entry.path)


def _version() -> str:
    return "\n".join(
        [TRIPLE, FEATURES.flatten(), *_files(os.path.dirname(os.path.dirname(__file__)))]
    )


_VERSION = _version()


def written(recipe: str, write: Callable[[], Code]) -> Code:
    """What `write` gives, which must follow from the recipe, the engine and the processor alone."""

    def store() -> bytes:
        code = write()
        if _version() != _VERSION:
            raise _Changed(code)
        return json.dumps([str(code), code.externals, code.may_fail]).encode()

    try:
        return _Loaded(on_disk(f"{_VERSION}\n{recipe}", store))
    except _Changed as changed:
        code: Code = changed.args[0]
        return code
