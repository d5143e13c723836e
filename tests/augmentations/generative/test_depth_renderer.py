import numpy as np
import pytest
import trimesh

from sacup.augmentations.generative.depth_renderer import DepthRenderer
from sacup.config import load_defaults
from sacup.data.arrays import create_frames
from sacup.errors import ConfigError, DatasetError
from sacup.seeds import create_generator

MODELS = load_defaults("models/builtin")


def test_scenes_match_fan_and_class_statistics_of_labels(frames):
    renderer = DepthRenderer(frames, MODELS)
    generator = create_generator(0)
    scenes = [renderer.render_scene(index % len(frames), generator) for index in range(120)]
    depths, masks = map(np.stack, zip(*scenes, strict=True))
    assert np.array_equal(depths[0] > 0, frames.get_insonified_mask(0))
    assert depths[masks > 0].mean() > depths[(masks == 0) & (depths > 0)].mean() + 60
    for label in range(1, len(frames.classes)):
        rendered = masks == label
        expected = frames.masks.numpy() == label
        assert rendered.mean() == pytest.approx(expected.mean(), rel=0.4)
        assert np.nonzero(rendered)[1].mean() == pytest.approx(np.nonzero(expected)[1].mean(), abs=8)


def test_same_seed_renders_same_scene(frames):
    renderer = DepthRenderer(frames, MODELS)
    first_depth, repeated_depth, other_depth = (
        renderer.render_scene(0, create_generator(seed))[0] for seed in (0, 0, 1)
    )
    assert np.array_equal(first_depth, repeated_depth)
    assert not np.array_equal(first_depth, other_depth)


def test_digest_depends_on_mesh_and_not_on_path(frames, tmp_path):
    def compute_digest(filename, mesh):
        mesh.export(tmp_path / filename)
        return DepthRenderer(frames, {**MODELS, frames.classes[1]: str(tmp_path / filename)}).digest

    box = trimesh.creation.box((300, 200, 100))
    cone = trimesh.creation.cone(1, 1)
    assert compute_digest("a.stl", box) == compute_digest("b.stl", box) != compute_digest("a.stl", cone)


def test_class_without_model_raises_config_error(frames):
    with pytest.raises(ConfigError, match=r"\+augmentation.models.bottle="):
        DepthRenderer(frames, {})


def test_frames_without_objects_raise_dataset_error(frames):
    with pytest.raises(DatasetError, match="no labelled object"):
        DepthRenderer(create_frames(frames.images, 0 * frames.masks), MODELS)
