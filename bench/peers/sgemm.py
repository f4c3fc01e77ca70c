"""Times the float32 matrix product of OpenBLAS on one thread. Prints one JSON object."""

import ctypes
import json
import os
import statistics
import sys
import time
from pathlib import Path

ROW_MAJOR, NO_TRANSPOSE = 101, 111


def flops_per_second(blas: ctypes.CDLL, size: int, seconds: float = 0.3) -> float:
    a, b, c = ((ctypes.c_float * (size * size))() for _ in range(3))
    a[:] = b[:] = [(i % 97) / 97 for i in range(size * size)]
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    layout = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        blas.cblas_sgemm(*layout, size, size, size, one, a, size, b, size, zero, c, size)
        times.append(time.perf_counter() - start)
    return 2 * size**3 / statistics.median(times)


def main() -> None:
    # OpenBLAS takes some AVX-512 CPUs for older ones, and then runs at half its best rate.
    if "avx512vl" in Path("/proc/cpuinfo").read_text().split():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    blas = ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libopenblas.so.0"))
    blas.openblas_set_num_threads(1)
    blas.openblas_get_config.restype = ctypes.c_char_p
    best = max(flops_per_second(blas, size) for size in (256, 512, 1024))
    print(json.dumps({"flops_per_second": best, "version": blas.openblas_get_config().decode()}))


if __name__ == "__main__":
    main()
