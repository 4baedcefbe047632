"""The `shoal` command."""

import argparse
import contextlib
import platform
import sys
from collections.abc import Sequence
from importlib import metadata

import shoal
from shoal._demo import run as _demo_run
from shoal._runtime import cache as _cache
from shoal._runtime import devices as _devices

__all__ = ["main"]

_PACKAGES = ("numpy", "llvmlite", "ml_dtypes", "cuda-bindings")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        return int(args.command(args))
    except (shoal.Error, OSError, MemoryError) as error:
        print(f"shoal: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="shoal", description=shoal.__doc__)
    parser.add_argument("--version", action="version", version=f"shoal {shoal.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{demo,info,cache}")

    demo = commands.add_parser("demo", help="integrate up to a million orbits and check them")
    demo.add_argument("--device", help="cpu, cuda or cuda:1 (default: a GPU if there is one)")
    demo.add_argument("-n", type=_count, help="how many orbits (default: what takes seconds)")
    demo.set_defaults(command=_demo)

    info = commands.add_parser("info", help="show the devices, the versions and the cache")
    info.set_defaults(command=_info)

    cache = commands.add_parser("cache", help="show the compile cache, or empty it")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.set_defaults(command=_show_or_clear_cache)
    return parser


def _count(text: str) -> int:
    with contextlib.suppress(ValueError):
        if 1 <= (number := float(text)) <= 1e12 and number.is_integer():
            return int(number)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1e12")


def _demo(args: argparse.Namespace) -> int:
    device = shoal.Device(args.device or ("cuda" if shoal.cuda.is_available() else "cpu"))
    return 0 if _demo_run.run(device, args.n) else 1


def _info(args: argparse.Namespace) -> int:
    versions = [f"shoal {shoal.__version__}", f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    print(", ".join(versions))
    for device in shoal.devices():
        print(f"{device}: {device.properties.name}")
        for name, value in _figures(device).items():
            print(f"  {name:<20}{value}")
    try:
        print(f"CUDA: {_devices.cuda_versions()}")
    except shoal.DeviceError as error:
        print(f"CUDA: not available. {error}")
    print(_cache_summary())
    return 0


def _figures(device: shoal.Device) -> dict[str, str]:
    p, figures = device.properties, {}
    if p.compute_capability:
        figures["compute capability"] = "{}.{}".format(*p.compute_capability)
    figures["multiprocessors" if p.compute_capability else "threads"] = str(p.processors)
    figures["memory"] = f"{p.memory / 1e9:,.1f} GB"
    figures["float32 : float64"] = f"{p.fp32_to_fp64} : 1"
    for name, peak, unit in (
        ("peak float32", p.peak_fp32, "GFLOP/s"),
        ("peak float64", p.peak_fp64, "GFLOP/s"),
        ("peak bandwidth", p.bandwidth, "GB/s"),
    ):
        if peak:
            figures[name] = f"{peak / 1e9:,.0f} {unit}"
    return figures


def _show_or_clear_cache(args: argparse.Namespace) -> int:
    if args.action == "clear":
        _cache.trim(0)
    print(_cache_summary())
    return 0


def _cache_summary() -> str:
    sizes = [size for _, size, _ in _cache.entries()]
    return (
        f"cache: {_cache.directory()} ({len(sizes):,} entries, {sum(sizes) / 1e6:,.1f} of "
        f"{_cache.size_limit() / 1e6:,.0f} MB)"
    )
