import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import argand as ag
from argand.files import entries

SHARED = Path(__file__).resolve().parents[3] / "shared"
BANNER = "%%MatrixMarket matrix"
PLAIN = f"{BANNER} coordinate complex general\n2 2 4\n1 1 150 1\n2 1 2 3\n1 2 2 -3\n2 2 4 0.5\n"
EXPECTED = [[150 + 1j, 2 - 3j], [2 + 3j, 4 + 0.5j]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.mtx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ag.load(tmp_path / name)

    return read


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip("the shared data is absent")
    return SHARED / name


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.upper().replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\n" + PLAIN.replace("\n", " \n\n  "),
        PLAIN.replace(" ", "\t"),
        PLAIN[1:],
        "% exported\n" + PLAIN,
        PLAIN.replace("\n2 1", " % first\n% 9 9 9 9\n2 1"),
        PLAIN.replace("\n2 2 4\n", "\n% Universit\xe4t\n2 2 4\n").encode("cp1252"),
        PLAIN.replace("150 1", "1.5D+02 +10.d-1").replace("0.5", ".5"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    np.testing.assert_array_equal(read(content).toarray(), EXPECTED)


def test_entries_keep_the_order_of_the_file(read):
    matrix = read(gzip.compress(PLAIN.encode()), "A.MTX.GZ")
    assert matrix.format == "coo"
    assert matrix.data.tolist() == [150 + 1j, 2 + 3j, 2 - 3j, 4 + 0.5j]


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("coordinate complex hermitian", "2 2 2;1 1 5 0;2 1 2 3", [[5, 2 - 3j], [2 + 3j, 0]]),
        ("coordinate complex hermitian", "2 2 1;1 2 2 -3", [[0, 2 - 3j], [2 + 3j, 0]]),
        ("coordinate complex hermitian", "2 2 2;2 1 2 3;1 2 2 -3", [[0, 2 - 3j], [2 + 3j, 0]]),
        ("coordinate complex symmetric", "2 2 2;1 1 0 1;2 1 2 3", [[1j, 2 + 3j], [2 + 3j, 0]]),
        ("coordinate real symmetric", "3 3 3;2 1 1;1 2 1;1 3 4", [[0, 1, 4], [1, 0, 0], [4, 0, 0]]),
        ("coordinate real symmetric", "2 2 3;2 1 1;2 1 2;1 2 3", [[0, 3], [3, 0]]),
        ("coordinate integer skew-symmetric", "2 2 1;2 1 7", [[0, -7], [7, 0]]),
        ("coordinate pattern symmetric", "2 2 2;2 1;2 2", [[0, 1], [1, 1]]),
        ("coordinate double general", "1 2 2;1 1 1;1 1 2", [[3, 0]]),
        ("coordinate real symmetric", "2 2 0", [[0, 0], [0, 0]]),
        ("array real general", "2 3;1;2;3;4;5;6", [[1, 3, 5], [2, 4, 6]]),
        ("array complex hermitian", "2 2;1 0;2 3;4 0", [[1, 2 - 3j], [2 + 3j, 4]]),
        ("array integer skew-symmetric", "3 3;1;2;3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
    ],
)
def test_fields_and_symmetries(read, kind, body, expected):
    matrix = read(f"{BANNER} {kind}\n" + body.replace(";", "\n"))
    np.testing.assert_array_equal(matrix if "array" in kind else matrix.toarray(), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2 2 4 0.5\n", "", "cut short or miscounted: line 2 declares 4 entries.*line 5 with 3"),
        (" 0.5\n", "", "line 6 .*cut short before the imaginary part"),
        ("0.5\n", "0.5e", "line 6 .*'0.5e' is no imaginary part"),
        ("2 2 4\n", "2 2 3\n", "line 6 is one entry more than the 3"),
        ("2 2 4\n", f"2 2 {2**62}\n", "cut short or miscounted"),
        ("2 2 4\n", "2 2\n", "line 2 .*must count rows, columns, entries"),
        ("2 2 4\n", "-2 2 4\n", "line 2 .*must count"),
        ("2 1 2 3", "\n% note\n0 1 2 3", "line 6 .*row index out of bounds.*start at 1"),
        ("2 1 2 3", "2 3 2 3", "line 4 .*column index out of bounds"),
        ("2 1 2 3", f"2 {10**30} 2 3", "line 4 .*out of range"),
        ("2 1 2 3", "2 1.5 3", "line 4 .*'1.5' is no column"),
        ("150", "1,5", "line 3 .*write 1.5, not 1,5"),
        ("150", "1.5-100", "line 3 .*no real part"),
        ("150", "1.5.0", "line 3 .*no real part"),
        ("150", "\x1b[2J", r"line 3 .*'\\x1b\[2J' is no real part"),
        pytest.param("150", "1" * (1 << 23), "longer than", id="endless line"),
        ("complex", "real", "line 3 .*4 items, so the header's format or field may be wrong"),
        ("complex", "compex", "did you mean 'complex'"),
        (" general", "", "line 1 .*must be like"),
        ("general", "symmetric", r"both triangles are listed and disagree: entry \(2, 1\)"),
        ("general", "hermitian", r"diagonal entry \(1, 1\)"),
        ("general\n2 2", "symmetric\n2 3", "must be square"),
        (BANNER, "Title", "line 1 .*starts with a line like"),
        (PLAIN, "", "the file is empty"),
        (PLAIN, PLAIN.splitlines()[0], "ends at line 1, before the size line"),
    ],
)
def test_a_faulty_file_is_refused_with_the_line_or_cause(read, old, new, message):
    with pytest.raises(ag.FileError, match=f"a.mtx: .*{message}"):
        read(PLAIN.replace(old, new))


def test_line_numbers_run_on_through_blocks(read, monkeypatch):
    monkeypatch.setattr(entries, "_BLOCK", 20)
    head, lines = f"{BANNER} coordinate real general\n9 9 41\n", "1 1 1\n\n% note\n" * 40
    assert read(head + lines + "1 1 2\n").toarray()[0, 0] == 42
    with pytest.raises(ag.FileError, match="line 123 is '10 1 2'"):
        read(head + lines + "10 1 2\n")


def test_a_huge_shape_costs_nothing(read):
    matrix = read(f"{BANNER} coordinate real symmetric\n{2**40} {2**40} 1\n{2**40} 1 2.5\n")
    assert [axis.tolist() for axis in matrix.coords] == [[2**40 - 1, 0], [0, 2**40 - 1]]


def test_an_edited_file_keeps_its_values_rather_than_its_noted_type(tmp_path):
    path = tmp_path / "a.mtx"
    ag.save(path, np.array([7], np.int8))
    path.write_text(path.read_text().replace("\n7", "\n300"))
    assert ag.load(path).tolist() == [300]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("0123456789+-.eEdinfa,x", min_size=1, max_size=7))
def test_a_word_is_read_as_python_reads_it_or_refused(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "word.mtx"
    path.write_text(f"{BANNER} array real general\n1 1\n{word}\n")
    try:
        expected = float(word.replace("d", "e"))
    except ValueError:
        with pytest.raises(ag.FileError, match="line 3"):
            ag.load(path)
    else:
        np.testing.assert_equal(ag.load(path).item(), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plain", [[150 + 1j, 2 - 3j], [2 + 3j, 4]]),
        ("windows", [[150 + 1j, 2 - 3j], [2 + 3j, 4]]),
        ("hermitian", [[150, 2 - 3j], [2 + 3j, 4]]),
        ("both-triangles", [[150, 2 - 3j], [2 + 3j, 4]]),
        ("fortran", [[150, 0], [0, 4]]),
    ],
)
def test_files_as_people_save_them(name, expected):
    np.testing.assert_array_equal(ag.load(shared(f"cases/{name}.mtx")).toarray(), expected)


@pytest.mark.parametrize("name", ["young1c", "qc324", "mhd1280b", "dwg961a", "case118_Ybus"])
def test_public_matrices_read_as_scipy_reads_them(name):
    path = shared(f"data/{name}.mtx")
    ours, theirs = ag.load(path), scipy.io.mmread(path)
    assert ours.nnz == theirs.nnz
    np.testing.assert_array_equal(ours.toarray(), theirs.toarray())
