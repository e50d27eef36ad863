"""Whether this machine has an NVIDIA GPU."""

import ctypes
import sys

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def has_gpu() -> bool:
    """Asks the driver, which is much quicker than importing CuPy."""
    try:
        return bool(ctypes.CDLL(DRIVER).cuInit(0) == 0)
    except OSError:
        return False


def count_gpus() -> int:
    count = ctypes.c_int()
    if has_gpu():
        ctypes.CDLL(DRIVER).cuDeviceGetCount(ctypes.byref(count))
    return count.value
