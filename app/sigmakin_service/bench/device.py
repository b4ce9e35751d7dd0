"""What the benchmarks call a device."""

from typing import Any


def device_name(device: dict[str, Any]) -> str:
    """From `Backend.describe`."""
    if "threads" not in device:
        return device["name"]
    threads = f"{device['threads']} thread{'s' * (device['threads'] > 1)}"
    return f"{device['name']}, {threads}, {device['simd_bits']}-bit SIMD"
