from itertools import product

import numpy as np
import pytest
import torch
import trimesh

from sacup.data.datasets.simulated import CONDITIONS
from sacup.errors import ConfigError
from sacup.io.cache import Cache
from sacup.sonar.geometry import Fan


@pytest.fixture
def load_dataset(create_group):
    def load_with_overrides(*overrides, cache=None):
        return create_group("data", "data.frames=30", "data.size=[96,64]", *overrides).load(Cache(cache))

    return load_with_overrides


def test_simulated_every_subset_has_every_class_and_condition(load_dataset):
    dataset = load_dataset()
    subsets = ("train", "val", "test")
    assert set(zip(dataset.subsets, dataset.frames.conditions, strict=True)) == set(
        product(subsets, CONDITIONS)
    )
    for subset in subsets:
        assert (
            dataset.frames.pixel_counts[torch.tensor([name == subset for name in dataset.subsets])]
            .sum(dim=0)
            .all()
        )


def test_simulated_near_duplicates_share_a_clip(frames):
    pooled = torch.nn.functional.avg_pool2d(frames.images.float(), 4)
    insonified_mask = torch.nn.functional.avg_pool2d((frames.images[:1] > 0).float(), 4)[0] == 1
    clip_indices = torch.arange(len(frames)) // 2
    assert torch.equal(pooled[:, insonified_mask].corrcoef() > 0.85, clip_indices[:, None] == clip_indices)
    assert len(set(frames.hashes)) == len(frames)


def test_simulated_high_sensitivity_is_brighter(frames):
    is_high_sensitivity = torch.tensor(["HS" in condition for condition in frames.conditions])
    assert (
        frames.images[is_high_sensitivity].float().mean()
        > 1.1 * frames.images[~is_high_sensitivity].float().mean()
    )


def test_simulated_frames_depend_only_on_seed(load_dataset, frames):
    rng_state = torch.get_rng_state()
    assert load_dataset().frames.digest == frames.digest != load_dataset("data.seed=1").frames.digest
    assert torch.equal(rng_state, torch.get_rng_state())


@pytest.mark.parametrize("size", ["[64,64]", "[60,120]", "[40,200]", "[200,48]"])
def test_simulated_any_size_has_fan_and_objects(load_dataset, size):
    frames = load_dataset("data.frames=3", f"data.size={size}").frames
    assert all(isinstance(geometry, Fan) for geometry in frames.geometry)
    assert frames.pixel_counts[:, 1:].sum(dim=1).all()


def test_simulated_configured_fan_is_rendered(load_dataset):
    fan_override = "data.geometry={apex:[0,32],heading:180,aperture:60,far:90}"
    frames = load_dataset("data.frames=2", fan_override).frames
    assert np.array_equal(frames[0][0] > 0, frames.get_insonified_mask(0))


def test_simulated_mesh_is_cached_by_content(load_dataset, tmp_path):
    def get_mesh_digest(name, extents):
        trimesh.creation.box(extents).export(tmp_path / name)
        overrides = ("data.frames=2", "data.classes=[crate]", f"+data.models.crate={tmp_path / name}")
        return load_dataset(*overrides, cache=tmp_path).frames.digest

    assert get_mesh_digest("a.stl", (0.3, 0.2, 0.1)) == get_mesh_digest("b.stl", (0.3, 0.2, 0.1))
    assert len(list(tmp_path.glob("*.pt"))) == 1
    assert get_mesh_digest("a.stl", (0.3, 0.3, 0.2)) != get_mesh_digest("b.stl", (0.3, 0.2, 0.1))
    with pytest.raises(ConfigError, match="300 m long"):
        get_mesh_digest("millimetres.stl", (300, 200, 100))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.classes=[boat]", "no 3-D model for: boat"),
        ("data.classes=[can,can]", "once"),
        ("data.size=[8,8]", "32"),
    ],
)
def test_simulated_invalid_settings_raise_config_error(load_dataset, override, message):
    with pytest.raises(ConfigError, match=message):
        load_dataset(override)
