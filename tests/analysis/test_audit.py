import json
import re

import numpy as np
import pytest
from PIL import Image

from sacup.io.cache import Cache


@pytest.fixture(scope="module")
def labelled_frames(create_group, cache_dir):
    """Sixty simulated frames by name, and their classes."""
    frames = create_group("data", "data.frames=60").load(Cache(cache_dir)).frames
    return {f"f{index:02}": pair for index, pair in enumerate(frames)}, frames.classes


@pytest.fixture
def run_inspect(run_sacup, tmp_path):
    """Write frames to a directory and inspect it. Returns inspect.json and its directory."""

    def write_and_inspect(frames, *arguments):
        for name, pair in frames.items():
            subset, _, stem = name.rpartition("/")
            for kind, pixels in zip(("images", "masks"), pair, strict=True):
                (tmp_path / "data" / subset / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(tmp_path / "data" / subset / kind / f"{stem}.png")
        data_arguments = ["data=folder", f"data.root={tmp_path}/data", f"output_dir={tmp_path}/out"]
        assert run_sacup("inspect", *data_arguments, *arguments) == 0
        return json.loads((tmp_path / "out/inspect.json").read_text()), tmp_path / "out"

    return write_and_inspect


def test_inspect_clean_data_reports_totals_and_no_suspects(run_inspect, labelled_frames):
    frames, classes = labelled_frames
    record, output_directory = run_inspect(
        frames, f"data.classes=[{','.join(classes)}]", "+data.rules.tire.shadow=false"
    )
    counts = np.bincount(np.ravel([mask for _, mask in frames.values()]))
    assert (record["format"], record["frames"]) == (1, 60)
    assert record["pixels"] == dict(zip(classes, counts.tolist(), strict=True))
    assert set(record["scenes"]) == set(record["geometry"]) == set(frames)
    assert all(abs(entry["apex"][1] - 63.5) < 3 for entry in record["geometry"].values())
    for kind in ("objects", "pixels"):
        assert sum(subset[kind]["tire"] for subset in record["split"].values()) == record[kind]["tire"] > 0
    assert record["decisions"]["tire"]["configured"] == ["shadow"]
    assert len(record["suspect"]) <= 1
    html = (output_directory / "inspect.html").read_text()
    assert "no (configured)" in html
    assert html.count("data:image/svg+xml") >= 3
    assert not re.search(r'(src|href)="(?!data:|#)', html)


@pytest.mark.parametrize(
    ("heading", "aperture", "pixel_aspect", "expected_heading", "expected_aperture"),
    [
        (10, 40, 1, 10, 40),
        (0, 90, 3**0.5, 0, 60),
        (180, 90, 3**0.5, 180, 60),
        (22.5, 45, 3**-0.5, 30, 60),
        (0, 270, 3**0.5, 0, 300),
        (0, 360, 2, 0, 360),
    ],
)
def test_inspect_stretched_fan_reports_image_and_sonar_angles(
    run_inspect, labelled_frames, heading, aperture, pixel_aspect, expected_heading, expected_aperture
):
    fan_fields = f"apex:[96,64],heading:{heading},aperture:{aperture},far:90,pixel_aspect:{pixel_aspect}"
    record, _ = run_inspect(
        {"f00": labelled_frames[0]["f00"]}, f"data.geometry={{{fan_fields}}}", "pictures=0"
    )
    geometry = record["geometry"]["f00"]
    angles = np.degrees([geometry[key] for key in ("heading", "aperture", "sonar_heading", "sonar_aperture")])
    assert angles == pytest.approx([expected_heading, expected_aperture, heading, aperture], abs=1e-6)


def test_inspect_shifted_and_swapped_masks_are_listed_for_exclusion(run_inspect, labelled_frames):
    frames = dict(labelled_frames[0])
    frames["f05"] = frames["f05"][0], np.roll(frames["f05"][1], 40, axis=0)
    frames["f20"], frames["f41"] = (frames["f20"][0], frames["f41"][1]), (frames["f41"][0], frames["f20"][1])
    record, output_directory = run_inspect(frames)
    assert {entry["frame"] for entry in record["suspect"][:3]} == {"f05", "f20", "f41"}
    assert all(entry["reason"] for entry in record["suspect"])
    assert (output_directory / "inspect.html").read_text().partition("Most suspect first")[2].count(
        "data:image/jpeg"
    ) == len(record["suspect"])

    (exclusion_path,) = output_directory.glob("exclude-*.txt")
    exclusion_path.write_text(exclusion_text := exclusion_path.read_text() + "# Checked.\n")
    run_inspect({})
    cleaned_record, _ = run_inspect({}, f"data.exclude={exclusion_path}")
    assert cleaned_record["frames"] == 60 - len(record["suspect"])
    assert exclusion_path.read_text() == exclusion_text


def test_inspect_label_errors_have_specific_reasons(run_inspect, labelled_frames):
    frames = dict(labelled_frames[0])
    image, mask = frames["f10"]
    frames["duplicate"] = (image, mask)
    frames["unlabelled"] = (image, np.zeros_like(mask))
    frames["f30"] = frames["f30"][0], frames["f50"][1]
    outside_mask = np.zeros_like(mask)
    outside_mask[-20:, :12] = 1
    frames["f02"] = frames["f02"][0], outside_mask
    record, _ = run_inspect(frames)
    reasons = {entry["frame"]: entry["reason"] for entry in record["suspect"]}
    assert "near-duplicate" in reasons["unlabelled"]
    assert "nearly the mask of" in reasons["f30"]
    assert "outside the fan" in reasons["f02"]
    assert not {"duplicate", "f10", "f50"} & set(reasons)
    assert record["duplicates"] == [["duplicate", "f10", "unlabelled"]]
    assert record["scenes"]["duplicate"] == record["scenes"]["f10"]


def test_inspect_predefined_split_counts_leakage(run_inspect, labelled_frames, capsys):
    frames = {f"train/{name}": pair for name, pair in list(labelled_frames[0].items())[:20]}
    image, mask = frames["train/f01"]
    frames |= {"test/copy": frames["train/f00"], "test/dimmer": (image // 2, mask)}
    record, _ = run_inspect(frames)
    leak = next(entry for entry in record["leakage"] if entry["split"] == "given")
    assert (leak["part"], leak["frames"], leak["copies"], leak["twins"]) == ("test", 2, 1, 2)
    assert "the data's own split, 2 of 2 test frames" in capsys.readouterr().out


def test_inspect_single_frame_has_no_split_and_escapes_names(run_inspect, labelled_frames):
    image, mask = labelled_frames[0]["f00"]
    record, output_directory = run_inspect(
        {"<i>a": (image, (mask > 0).view(np.uint8))}, "data.classes=[background,'<b>$x$']"
    )
    assert record["split"] is None
    assert record["rare"] == {"<b>$x$": "few frames, few scenes"}
    html = (output_directory / "inspect.html").read_text()
    assert "cannot be split" in html
    assert not re.search("<[bi]>", html)


def test_inspect_without_fan_or_objects_succeeds(run_inspect):
    noise = np.random.default_rng(0).integers(30, 200, (6, 40, 70), np.uint8)
    record, output_directory = run_inspect(
        {str(index): (image, np.zeros_like(image)) for index, image in enumerate(noise)}
    )
    assert record["geometry"]["0"]["apex"] is None
    assert (record["suspect"], record["decisions"]) == ([], {})
    assert "No frame has a labelled object" in (output_directory / "inspect.html").read_text()


def test_inspect_fold_out_of_range_fails(run_sacup, tmp_path, capsys):
    assert (
        run_sacup("inspect", "data.frames=30", "data.size=[96,64]", "fold=7", f"output_dir={tmp_path}") == 1
    )
    assert "fold=7 does not exist" in capsys.readouterr().err


def test_inspect_marine_debris_ranks_frame_1_first(run_sacup, real_data_directory, tmp_path):
    data_overrides = ["data=marine_debris", f"data.root={real_data_directory / 'marine-debris'}"]
    assert run_sacup("inspect", *data_overrides, f"output_dir={tmp_path}") == 0
    suspects = json.loads((tmp_path / "inspect.json").read_text())["suspect"]
    assert suspects[0]["frame"] == "marine-debris-aris3k-1"
    assert len(suspects) < 100
