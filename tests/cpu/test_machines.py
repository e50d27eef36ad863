"""Other processors, thread counts and address spaces, each in a process of its own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

DIGEST = """
import hashlib
import numpy as np
import argand as ag
from tests.cpu.test_large import SIDE, matrix, values

A, B, near = (ag.tensor(matrix(seed, reach)) for seed, reach in [(1, SIDE), (2, SIDE), (3, 20)])
x = ag.tensor(values(np.random.default_rng(0), SIDE))
loss = ag.norm((A + B) @ x) + ag.norm(near @ x) + ag.sum(ag.abs(ag.sqrt(near @ near)))
results = ag.local("cpu").run(loss, *ag.grad(loss, [A, near, x]))
dense = ag.tensor(values(np.random.default_rng(1), 1001**2).reshape(1001, 1001))
results += ag.local("cpu").run(dense @ dense[0], dense[0] @ dense)
print(hashlib.sha256(b"".join(bytes(result.data) for result in results)).hexdigest())
"""

OLDER_PROCESSOR = """
import sys
import llvmlite.binding as llvm
import pytest

name, kept = sys.argv[1], sys.argv[2].split()
features = llvm.get_host_cpu_features()
features.update({feature: on and feature in kept for feature, on in features.items()})
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: name, lambda: features
picked = "special or (different and 128-False) or columns1-20 or columns3-20 or (sparse and 20)"
picked = f"test_large and ({picked}) or real_powers or keeps_its_digits"
files = "tests/cpu/test_large.py", "tests/scalar/test_values.py"
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *files, "-k", picked]))
"""

FAR_APART = """
import numpy as np
import argand as ag

client, held = ag.local("cpu"), []
for number in range(1, 60):
    held.append(np.empty(3 << 30, np.uint8))  # address space only
    z = ag.tensor(np.ones(8, complex))
    for bit in f"{number:b}":
        z = z * z + 1 if bit == "1" else ag.sqrt(z)
    client.run(z)
print("survived")
"""


def python(program, *args, **variables):
    root, command = Path(__file__).parents[2], [sys.executable, "-c", program, *args]
    done = subprocess.run(
        command, cwd=root, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_results_do_not_depend_on_the_thread_count():
    one, five = (python(DIGEST, ARGAND_THREADS=n, OPENBLAS_NUM_THREADS=n) for n in "15")
    assert one == five


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize("extensions", ["", "sse3 ssse3 sse4.1 sse4.2 crc32 avx avx2 fma"])
def test_narrower_vectors(extensions):
    assert " passed" in python(
        OLDER_PROCESSOR, "x86-64", f"64bit cmov cx8 cx16 fxsr sse sse2 {extensions}"
    )


def test_kernels_link_between_huge_arrays():
    assert python(FAR_APART) == "survived\n"
