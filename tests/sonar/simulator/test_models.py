import numpy as np
import pytest
import trimesh

from sacup.errors import ConfigError
from sacup.sonar.simulator.models import load_model, load_models


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "ply", "glb"])
def test_load_model_mesh_file_is_centred_on_floor(tmp_path, suffix):
    path = tmp_path / f"my crate é.{suffix}"
    extents = (0.4, 0.1, 0.2) if suffix == "glb" else (0.4, 0.2, 0.1)
    trimesh.creation.box(extents).apply_translation((3, 4, 5)).export(path)
    vertices = load_model(str(path)).reshape(-1, 3)
    assert vertices.min(axis=0) == pytest.approx((-0.2, -0.1, 0), abs=1e-5)
    assert vertices.max(axis=0) == pytest.approx((0.2, 0.1, 0.1), abs=1e-5)
    assert np.ptp(load_model(f"{path}:2x1x.5"), axis=(0, 1)) == pytest.approx((2, 1, 0.5))


@pytest.mark.parametrize("name", ["a.stl", "a.obj", "a.ply", "a.glb", "a.txt"])
def test_load_model_invalid_file_error_names_file(tmp_path, name):
    (tmp_path / name).write_text("not a mesh")
    with pytest.raises(ConfigError, match=f"{name}. Save it as"):
        load_model(str(tmp_path / name))


@pytest.mark.parametrize(
    ("model", "message"),
    [("bx", "The shapes are: box"), ("box:1x2", "A size in metres"), ("box:1x1x0", "flat")],
)
def test_load_model_invalid_specification_raises_config_error(model, message):
    with pytest.raises(ConfigError, match=message):
        load_model(model)


def test_load_models_missing_models_error_names_all_classes():
    with pytest.raises(ConfigError, match=r"for: boat, plane.*\+data.models.boat="):
        load_models(["boat", "can", "plane"], {"can": "box"}, "data.models")
