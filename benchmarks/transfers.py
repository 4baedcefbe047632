"""Copies between ordinary host memory and the GPU, beside the driver's own.

Run with `python -m benchmarks.transfers`.
"""

import numpy as np
from cuda.bindings import driver

import shoal
from benchmarks.timing import checked, seconds

SIZES = (2**20, 2**22, 2**23, 2**26, 2**30)


def compare(size: int) -> str:
    source = np.random.default_rng(0).random(size // 8)
    target, there = np.ones_like(source), shoal.empty(len(source), device="cuda")
    landing, address = shoal.asarray(target), there.__cuda_array_interface__["data"][0]

    def drivers_upload():
        checked(*driver.cuMemcpyHtoD(address, source.ctypes.data, size))
        checked(*driver.cuCtxSynchronize())

    arms = (
        lambda: there.__setitem__(..., source),
        drivers_upload,
        lambda: landing.__setitem__(..., there),
        lambda: checked(*driver.cuMemcpyDtoH(target.ctypes.data, address, size)),
    )
    arms[0](), arms[2]()
    if not np.array_equal(source, target):
        raise RuntimeError("the round trip changed the data")
    up, their_up, down, their_down = (size / seconds(arm) / 1e9 for arm in arms)
    return (
        f"| {size >> 20} MiB | {up:.1f} | {their_up:.1f} | {up / their_up:.1f}x "
        f"| {down:.1f} | {their_down:.1f} | {down / their_down:.1f}x |"
    )


def main() -> None:
    print(shoal.Device("cuda").properties.name)
    checked(*driver.cuCtxSetCurrent(*checked(*driver.cuDevicePrimaryCtxRetain(0))))
    print("\n| GB/s | upload | driver | ratio | download | driver | ratio |\n" + "|---" * 7 + "|")
    for size in SIZES:
        print(compare(size), flush=True)


if __name__ == "__main__":
    main()
