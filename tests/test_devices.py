from unittest.mock import Mock

import pytest
import torch

from sacup import devices
from sacup.errors import ConfigError


@pytest.fixture
def mock_gpu(monkeypatch):
    def patch_gpu(capability, architectures):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Test GPU")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)

    return patch_gpu


@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ((6, 1), "sm_75 sm_80 sm_90a sm_120 compute_120", "cpu"),
        ((7, 0), "sm_75 sm_80", "cpu"),
        ((12, 0), "sm_75 sm_90", "cpu"),
        ((8, 9), "sm_75 sm_86", "cuda"),
        ((9, 0), "sm_90a", "cuda"),
        ((12, 1), "sm_100 sm_120", "cuda"),
        ((12, 0), "sm_90 compute_90", "cuda"),
    ],
)
def test_select_device_auto_uses_only_supported_gpu(
    mock_gpu, monkeypatch, capability, architectures, expected
):
    mock_gpu(capability, architectures)
    log = Mock()
    monkeypatch.setattr(devices, "log", log)
    assert devices.select_device("auto").type == expected
    assert ("Using the CPU" in str(log.warning.call_args)) == (expected == "cpu")


def test_select_device_cuda_with_unsupported_gpu_raises(mock_gpu):
    mock_gpu((6, 1), "sm_75")
    with pytest.raises(ConfigError, match=r"Test GPU has compute capability 6\.1.*sm_75.*device=cpu"):
        devices.select_device("cuda")


def test_select_device_mps_requires_apple_gpu(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ConfigError, match="no Apple GPU"):
        devices.select_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    device = devices.select_device("mps")
    assert device.type == "mps"
    assert not devices.has_bf16(device)
