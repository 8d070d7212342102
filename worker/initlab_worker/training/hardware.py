"""Detects the device to train on, and recognizes out-of-memory errors."""

import platform

import torch

from initlab_shared.errors import Unavailable
from initlab_shared.specs.base import Device
from initlab_worker.messages import DeviceInfo


def detect(device: Device) -> DeviceInfo:
    """`auto` is the first visible GPU, if there is one. Raises `Unavailable` for a missing GPU."""
    version = str(torch.__version__)
    if device != "cpu" and torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        return DeviceInfo("gpu", gpu.name, gpu.major >= 8, gpu.total_memory, version)
    if device == "gpu":
        raise Unavailable(f"PyTorch {version} sees no CUDA device on this machine.")
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return DeviceInfo("cpu", features.get("cpu_name") or platform.machine(), native, 0, version)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's caching allocator has an error class. Others are recognized by their message."""
    signs = (
        "DefaultCPUAllocator",
        "CUDA error: out of memory",
        "_ALLOC_FAILED",
        "ALLOCATION_FAILED",
    )
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
