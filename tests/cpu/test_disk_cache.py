import os

import psutil
import pytest

from argand.engine.cpu import compiling, jit, written
from argand.engine.cpu.assembler import I64, Code
from argand.engine.runtime import disk_cache
from argand.engine.runtime.disk_cache import on_disk

from .test_machines import python

COUNT_COMPILATIONS = """
import argand as ag
from argand.engine.cpu import jit

compile, sources = jit._compile, []
jit._compile = lambda source: sources.append(source) or compile(source)
x = ag.tensor([3 + 4j, 1])
print(ag.local("cpu").run(ag.grad(ag.sum(abs(x) ** 2), x)).tolist(), bool(sources))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_process_compiles_nothing(folder):
    assert python(COUNT_COMPILATIONS) == "[(6+8j), (2+0j)] True\n"
    assert python(COUNT_COMPILATIONS) == "[(6+8j), (2+0j)] False\n"
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")])


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: b"", lambda x: x[:-1] + b"?"])
def test_a_damaged_file_is_replaced(folder, damage):
    on_disk("source", lambda: b"old")
    [path] = folder.glob("*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert on_disk("source", lambda: b"new") == b"new"
    assert on_disk("source", lambda: b"newer") == b"new"


def test_code_that_others_could_have_written_is_not_used(folder):
    on_disk("source", lambda: b"theirs")
    folder.chmod(0o777)
    assert on_disk("source", lambda: b"ours") == b"ours"


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file")
    assert on_disk("source", lambda: b"code") == b"code"


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def full(*paths):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert on_disk("source", lambda: b"code") == b"code"
    assert not list(folder.glob("*/*"))


def test_it_stays_within_its_size(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "SHELVES", 2)
    monkeypatch.setattr(disk_cache, "SHELF_BYTES", 50_000)
    for number in range(100):
        on_disk(str(number), lambda: bytes(10_000))
    assert 50_000 < sum(path.stat().st_size for path in folder.glob("*/*")) <= 100_000


def test_later_kernels_are_compiled_in_children_that_come_and_go(monkeypatch):
    code = Code()
    code.array(I64).store(code.integer() * 3)
    monkeypatch.setattr(compiling, "MOST_IN_ONE_PROCESS", 3)
    compile, before = compiling.Compiler(jit.PROCESSOR, jit.FEATURES.flatten()), children()
    results, seen = [], []
    for _ in range(7):
        results.append(compile(str(code)))
        seen.append(children() - before)
    assert len(set(results)) == 1
    assert list(map(len, seen)) == [0, 0, 1, 1, 1, 1, 1] and seen[2] == seen[4] != seen[5]
    with pytest.raises(EOFError):
        compile("no IR")
    assert children() == before


def children():
    return {child.pid for child in psutil.Process().children()}


def test_a_routine_is_translated_once_for_each_state_of_the_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    made = []

    def write():
        made.append(Code())
        made[-1].fail()
        return made[-1]

    loaded = [written.written(recipe, write) for recipe in ("one", "one", "other")]
    assert len(made) == 2 and str(loaded[1]) == str(made[0]) and loaded[1].may_fail
    monkeypatch.setattr(written, "_VERSION", "as it was before an upgrade")
    assert [written.written("one", write) for _ in range(2)] == made[2:]
