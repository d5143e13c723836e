"""Contacts through `sacup predict`, with a network that thresholds the echo level."""

import csv
import json
import math

import av
import pytest
import torch

from sacup.models.segmenter import ModelConfig, Segmenter
from tests.data.recordings import scenes

BOXES = [(-12, 15, 1.5, 3), (18, 53, 2, 6)]


class ThresholdNetwork(torch.nn.Module):
    def __init__(self, class_count):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.0, 10.0]).reshape(1, class_count, 1, 1))

    def forward(self, images):
        return self.gain * images


@pytest.fixture(scope="module")
def threshold_run(tmp_path_factory):
    network = f"{__name__}.ThresholdNetwork"
    config = ModelConfig(name="custom", encoder=None, pretrained=False, options={}, network=network)
    directory = tmp_path_factory.mktemp("run")
    Segmenter(config, ("background", "mine"), 160.0, 20.0, 255).save(directory)
    return directory


@pytest.fixture
def predict_contacts(run_sacup, threshold_run, tmp_path):
    def run_predict(path, *overrides):
        arguments = f"run={threshold_run}", f"input={path}", f"output_dir={tmp_path / 'output'}"
        assert run_sacup("predict", *arguments, *overrides) == 0
        rows = csv.DictReader((tmp_path / "output" / "contacts.csv").read_text().splitlines())
        return sorted(rows, key=lambda row: float(row["range_metres"]))

    return run_predict


def test_predict_on_xtf_and_extracted_frames_writes_equal_georeferenced_contacts(
    predict_contacts, run_sacup, tmp_path
):
    path = scenes.write_xtf_scene(tmp_path / "line.xtf", BOXES, 500)
    rows = predict_contacts(path)
    features = json.loads((tmp_path / "output" / "contacts.geojson").read_text())["features"]
    assert len(features) == len(BOXES)
    for row, (x, y, _, length) in zip(rows, BOXES, strict=True):
        position = scenes.convert_to_metres(float(row["latitude"]), float(row["longitude"]))
        assert math.dist(position, scenes.rotate_to_world(x, y, 30)) < 0.3
        assert float(row["length_metres"]) == pytest.approx(length, abs=0.3)
    assert run_sacup("extract", f"input={path}", f"output_dir={tmp_path / 'frames'}") == 0
    extracted_rows = predict_contacts(tmp_path / "frames")
    assert [row | {"file": ""} for row in extracted_rows] == [row | {"file": ""} for row in rows]


def test_predict_on_aris_writes_one_contact_per_object_and_video(predict_contacts, tmp_path):
    discs = [[(0.05 * index - 0.5, 5, 0.15), (1, 8, 0.2)] for index in range(20)]
    rows = predict_contacts(scenes.write_aris_scene(tmp_path / "dive.aris", discs), "video=true")
    assert [float(row["range_metres"]) for row in rows] == pytest.approx([5, math.hypot(1, 8)], rel=0.01)
    assert {(row["class"], row["frame_count"], row["latitude"]) for row in rows} == {("mine", "20", "")}
    assert not (tmp_path / "output" / "contacts.geojson").exists()
    with av.open(str(tmp_path / "output" / "videos" / "dive.mp4")) as container:
        assert container.streams.video[0].frames == 20
