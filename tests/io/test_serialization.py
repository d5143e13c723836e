import re

import numpy as np
import pytest
import torch

from sacup.errors import StorageError
from sacup.io.serialization import load_state, save_state


@pytest.fixture
def state():
    generator = torch.Generator().manual_seed(0)
    return {f"layer{index}": torch.rand(20_000, generator=generator) for index in range(4)}


def test_load_state_zeroed_block_names_file_and_hint(tmp_path, state):
    path = tmp_path / "model.pt"
    save_state(path, state)
    content = path.read_bytes()
    for offset in range(0, len(content), 20_000):
        path.write_bytes((content[:offset] + bytes(2**16) + content[offset + 2**16 :])[: len(content)])
        with pytest.raises(StorageError, match=rf"{re.escape(str(path))} is damaged.* Train again\."):
            load_state(path, "Train again.")


def test_load_state_changed_byte_raises_or_loads_original_values(tmp_path):
    path = tmp_path / "model.pt"
    expected = torch.arange(1, 100)
    save_state(path, {"values": expected})
    content = path.read_bytes()
    rng = np.random.default_rng(0)
    error_count = 0
    for offset in range(0, len(content), 3):
        corrupt_content = bytearray(content)
        corrupt_content[offset] ^= int(rng.integers(1, 256))
        path.write_bytes(corrupt_content)
        try:
            assert torch.equal(load_state(path)["values"], expected), offset
        except StorageError:
            error_count += 1
    assert error_count > len(content) / 9


def test_load_state_missing_file_is_not_reported_as_damaged(tmp_path):
    with pytest.raises(StorageError, match="does not exist"):
        load_state(tmp_path / "model.pt")
