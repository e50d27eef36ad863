"""Stands in for cuDSS 0.7's C functions, with SuperLU behind them."""

import ctypes
import itertools
from collections import Counter

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

VALUE_TYPES = {1: np.float64, 5: np.complex128}


def _array(pointer, size, dtype):
    memory = (ctypes.c_char * (size.value * np.dtype(dtype).itemsize)).from_address(pointer.value)
    return np.frombuffer(memory, dtype)


class Cudss:
    """`phases` counts what was executed. The phase `failing` gives an error status."""

    def __init__(self, failing=None):
        self.objects, self.phases, self.failing = {}, Counter(), failing
        self._numbers = itertools.count(1)

    def _create(self, reference, content=None):
        reference._obj.value = next(self._numbers)
        self.objects[reference._obj.value] = content

    def _destroy(self, *handles):
        assert all(handle.value in self.objects for handle in handles)
        del self.objects[handles[-1].value]

    cudssCreate = cudssConfigCreate = _create
    cudssDestroy = cudssConfigDestroy = cudssDataDestroy = cudssMatrixDestroy = _destroy

    def cudssConfigSet(self, config, setting, value, nbytes):
        assert nbytes.value == ctypes.sizeof(value._obj)

    def cudssDataCreate(self, handle, reference):
        self._create(reference, {})

    def cudssDataGet(self, handle, data, what, value, nbytes, written):
        value._obj.value = self.objects[data.value]["fill"]

    def cudssMatrixCreateDn(self, reference, rows, cols, leading, values, value_type, layout):
        assert (cols.value, leading.value) == (1, rows.value)
        self._create(reference, _array(values, rows, VALUE_TYPES[value_type]))

    def cudssMatrixCreateCsr(self, reference, rows, _, nnz, starts, ends, cols, values, *codes):
        assert ends is None and codes in [(10, code, 0, 0, 0) for code in VALUE_TYPES]
        offsets = _array(starts, ctypes.c_int64(rows.value + 1), np.int32)
        data = _array(values, nnz, VALUE_TYPES[codes[1]])
        self._create(reference, (data, _array(cols, nnz, np.int32), offsets))

    def cudssExecute(self, handle, phase, *operands):
        _, data, matrix, x, b = (self.objects[operand.value] for operand in operands)
        name = {0x3: "analysis", 0x4: "factorization", 0x3F0: "solve"}[phase]
        self.phases[name] += 1
        if name == self.failing:
            return 5
        if name == "analysis":
            data["fill"] = 10 * len(matrix[0])
        elif name == "factorization":
            assert "fill" in data
            data["factors"] = splu(sp.csr_array(matrix).tocsc())
        else:
            x[:] = data["factors"].solve(b)
        return 0
