"""Selection of the compute device and the numeric precision."""

import ctypes
import logging
import platform
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from sacup.errors import ConfigError

log = logging.getLogger(__name__)

_DEVICE_NAMES = ("auto", "cpu", "cuda", "mps")
# Parameter numbers of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def select_device(name: str = "auto") -> torch.device:
    """Resolve the `device` setting. `auto` is a supported CUDA GPU or else the CPU; `mps` is untested."""
    if name == "gpu":  # the name that Lightning's trainer.accelerator uses
        name = "cuda"
    if name not in _DEVICE_NAMES:
        raise ConfigError(f"Unknown device={name}. Choose from: {', '.join(_DEVICE_NAMES)}.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise ConfigError("device=mps, but torch detects no Apple GPU. Use device=auto or device=cpu.")
    if name in ("cpu", "mps"):
        return torch.device(name)
    if not torch.cuda.is_available():
        if name == "cuda":
            raise ConfigError("device=cuda, but torch detects no GPU. Use device=auto or device=cpu.")
        return torch.device("cpu")
    if incompatibility := _describe_cuda_incompatibility():
        if name == "cuda":
            raise ConfigError(f"{incompatibility} Install a torch build that supports it, or use device=cpu.")
        log.warning(f"{incompatibility} Using the CPU. To use the GPU, install a build that supports it.")
        return torch.device("cpu")
    return torch.device("cuda")


def _describe_cuda_incompatibility() -> str | None:
    """Return the reason why the installed torch has no kernels for the current GPU, or None if it has."""
    if torch.version.cuda is None:  # ROCm builds name their architectures differently
        return None
    with warnings.catch_warnings(action="ignore"):  # torch's own warning does not prevent the later failure
        architectures = torch.cuda.get_arch_list()
        capability = torch.cuda.get_device_capability()
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures)):
        # Binary code (sm) runs within one major version. PTX (compute) is compiled for any newer GPU.
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return None
    if not architectures:
        return None
    return (
        f"The GPU {torch.cuda.get_device_name()} has compute capability {capability[0]}.{capability[1]}, "
        f"but torch {torch.__version__} was built for {', '.join(architectures)}."
    )


def has_bf16(device: torch.device) -> bool:
    """Whether `device` computes bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def create_autocast(device: torch.device) -> torch.autocast:
    """Create a context that enables bfloat16 mixed precision if `device` supports it in hardware."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def raise_malloc_thresholds() -> None:
    """Stop glibc from returning each step's buffers to the system, which costs a quarter of CPU training.

    This affects the whole process, so commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**27)


def describe_hardware(device: torch.device) -> dict[str, Any]:
    """Return the `hardware` record of `result.json`."""
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    cpu_names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    gpu_name = "Apple GPU (MPS)" if device.type == "mps" else None
    return {
        "cpu": next(cpu_names, platform.machine()),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else gpu_name,
        "bf16": has_bf16(device),
    }
