"""What is particular to NVIDIA GPUs."""

from shoal._runtime import devices as _devices

__all__ = ["is_available"]


def is_available() -> bool:
    """Whether a GPU can be used. To learn why not, run `shoal info`."""
    return len(_devices.devices()) > 1
