"""`data=folder` and `data=usi`."""

import pytest

from sacup.errors import ConfigError, DatasetError
from sacup.io.cache import Cache
from tests.data.dataset_files import load_directory, make_image, make_mask, save_image, write_dataset


def test_directory_missing_or_empty_root_raises(tmp_path):
    with pytest.raises(ConfigError, match=r"needs data\.root"):
        load_directory(None)
    with pytest.raises(ConfigError, match="does not exist"):
        load_directory(tmp_path / "typo")
    with pytest.raises(DatasetError, match="has no frames"):
        load_directory(tmp_path)


def test_directory_conditions_come_from_table_or_names(tmp_path):
    for name in ("day1/images/a", "day10/images/b", "images/c_DAY1"):
        save_image(tmp_path / f"{name}.png", make_image())
        save_image(tmp_path / f"{name.replace('images', 'masks')}.png", make_mask())
    assert load_directory(tmp_path).frames.conditions == ("", "", "")
    assert load_directory(tmp_path, conditions=["day1", "day10"]).frames.conditions == (
        "day1",
        "day10",
        "day1",
    )
    (tmp_path / "conditions.csv").write_text("Frame;Condition\na.png;pool\nB;sea\n")
    with pytest.raises(DatasetError, match="no condition for 1 frames: c_DAY1"):
        load_directory(tmp_path)
    for spelling in ("Sea", "sea.", "\uff53\uff45\uff41"):
        (tmp_path / "conditions.csv").write_text(
            f"Frame;Condition\na.png;pool\nB;sea\nc_DAY1;{spelling}", "utf-8"
        )
        assert load_directory(tmp_path).frames.conditions == ("pool", "sea", "sea")


def test_usi_layout_provides_conditions_test_set_and_supplied_frames(tmp_path, create_group):
    conditions = ("PHS", "PLS", "RHS", "RLS")
    for subset in ("train", "synthetic", "test"):
        if subset == "test":
            with pytest.raises(DatasetError, match="needs train/, test/"):
                create_group("data", "data=usi", f"data.root={tmp_path}").load(Cache())
        for condition in conditions:
            write_dataset(tmp_path / subset / condition, [255 * make_mask(0, 2)])
    dataset = create_group("data", "data=usi", f"data.root={tmp_path}").load(Cache())
    assert dataset.frames.names[0] == "test-PHS-0"
    assert dataset.subsets == ("test",) * 4 + ("train",) * 4
    assert dataset.frames.conditions == conditions * 2
    assert dataset.supplied.frames.conditions == conditions
    assert (dataset.supplied.frames.masks.numpy() == make_mask(0, 2)).all()


def test_directory_boat_plane_loads_without_settings(real_data_directory, cache_dir):
    frames = load_directory(real_data_directory / "boat-plane", cache_dir).frames
    assert (len(frames), len(frames.classes), len(set(frames.sizes))) == (400, 3, 7)
    assert frames.pixel_counts[:, 1:].sum() / frames.pixel_counts.sum() == pytest.approx(0.006, abs=0.001)
