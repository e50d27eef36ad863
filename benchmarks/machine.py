"""The machine under the benchmark: its clock, copy bandwidth and memory."""

import ctypes
import gc
import importlib
import os
import platform
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe(device: str) -> str:
    if device == "gpu":
        runtime = importlib.import_module("cupy").cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.machine()}, {CORES} cores"


def seconds(call: Callable[[], object], device: str) -> float:
    """On a GPU, this waits for all of the device's work, whichever library queued it."""
    wait = importlib.import_module("cupy").cuda.Device().synchronize if device == "gpu" else int
    wait()
    start = time.perf_counter()
    _result = call()  # freed after the clock stops
    wait()
    return time.perf_counter() - start


def settle() -> None:
    """Wait until the last library's idle threads stop spinning, or they would slow the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def foreign_cpu_seconds() -> float:
    """A clock of the CPU time used by all but this process and its finished children."""
    everyone = psutil.cpu_times()
    return float(everyone.user + everyone.nice + everyone.system - sum(os.times()[:4]))


def copy_bandwidth(device: str) -> float:
    """Bytes read plus bytes written per second, at best, in a copy far larger than any cache."""
    if device == "gpu":
        cupy = importlib.import_module("cupy")
        source, target = cupy.ones((2, 2**27))
        best = min(seconds(lambda: cupy.copyto(target, source), device) for _ in range(5))
    else:
        source, target = np.ones((2, CORES, 2**25 // CORES))
        with ThreadPoolExecutor(CORES) as pool:
            best = min(
                seconds(lambda: list(pool.map(np.copyto, target, source)), device) for _ in range(5)
            )
    return float(2 * source.nbytes / best)


def cap_memory(nbytes: int) -> None:
    """Make a peer that asks for a dense n-by-n array fail, rather than exhaust the machine."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        soft = min(nbytes, psutil.virtual_memory().available * 3 // 4)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def peak_bytes(call: Callable[[], object]) -> int:
    """How far the call raises this process's resident memory. It needs Linux and glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _high_water_mark()
    call()
    return _high_water_mark() - before


def _high_water_mark() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
