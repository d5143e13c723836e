import csv
import json
from pathlib import Path

import av
import numpy as np
import pytest

from sacup.data.frame_streams import StreamedFrame, find_inputs
from sacup.data.recordings.metadata import Pose
from sacup.errors import StorageError
from sacup.inference.contacts import OverlayVideoWriter, write_contact_files
from sacup.inference.tracking import ContactTracker, SonarTrack
from sacup.io.output_directory import OutputDirectory
from tests.data.recordings import scenes

CLASSES = ["background", "=1+1", "<b>x</b>"]


def write_contacts(path, output_directory):
    """Starboard echoes are class 2 with confidence 0.9, and port echoes are class 1 with 0.8."""
    with ContactTracker(CLASSES, 30) as tracker:
        for frame in find_inputs([path])[0].read_frames():
            is_starboard = np.indices(frame.image.shape)[1] > frame.image.shape[1] / 2
            labels = ((frame.image > 160) * (1 + is_starboard)).astype(np.uint8)
            tracker.update(frame, labels, 0.8 + 0.1 * is_starboard)
        return write_contact_files(tracker, OutputDirectory(output_directory))


@pytest.fixture
def survey_path(tmp_path):
    return scenes.write_xtf_scene(tmp_path / "<i>line.xtf", [(-10, 10, 2, 3), (15, 30, 2, 3)], 250)


def test_contact_files_are_consistent_sorted_by_confidence_and_escaped(survey_path, tmp_path):
    directory = tmp_path / "out"
    assert write_contacts(survey_path, directory) == 2
    rows = list(csv.DictReader((directory / "contacts.csv").read_text().splitlines()))
    assert [(row["class"], row["confidence"], row["bearing_degrees"]) for row in rows] == [
        ("<b>x</b>", "0.9", "90.0"),
        ("'=1+1", "0.8", "-90.0"),
    ]
    assert rows[0]["time"].startswith(("2023-11-14T22:13:34.9", "2023-11-14T22:13:35.0"))
    assert all((directory / row["thumbnail"]).read_bytes().startswith(b"\xff\xd8") for row in rows)
    features = json.loads((directory / "contacts.geojson").read_text())["features"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [
        [float(row["longitude"]), float(row["latitude"])] for row in rows
    ]
    page_html = (directory / "contacts.html").read_text()
    assert (page_html.count("data:image/jpeg"), page_html.count("<polyline"), page_html.count("<circle")) == (
        2,
        1,
        2,
    )
    assert not any(substring in page_html for substring in ("<b>", "<i>", "://"))


def test_rerun_removes_stale_files_and_preserves_edited_csv(survey_path, tmp_path):
    directory = tmp_path / "out"
    write_contacts(survey_path, directory)
    empty_path = scenes.write_aris_scene(tmp_path / "empty.aris", [[]] * 3)
    assert write_contacts(empty_path, directory) == 0
    assert {path.name for path in directory.rglob("[!.]*.*")} == {"contacts.csv", "contacts.html"}
    (directory / "contacts.csv").write_text("reviewed")
    with pytest.raises(StorageError, match=r"contacts\.csv"):
        write_contacts(survey_path, directory)


def test_sonar_track_is_bounded_and_preserves_endpoints():
    track = SonarTrack()
    for index in range(10_000):
        track.add_frame(StreamedFrame("a", Path("a"), np.zeros(0), poses=(Pose(index, 1, index / 1000),)))
    assert 1000 < len(track.points) <= 2048
    assert (track.points[0], track.points[-1]) == ((0, 1), (9.999, 1))
    assert np.diff(track.points, axis=0).max() < 0.02


def test_overlay_video_preserves_timestamps_and_pads_other_sizes(tmp_path):
    with OverlayVideoWriter(OutputDirectory(tmp_path)) as writer:
        for sequence in ("a/dive", "b"):
            for seconds, size in ((0, (51, 33)), (0.07, (51, 33)), (0.25, (80, 20)), (9, (51, 33))):
                frame = StreamedFrame("name", Path(sequence), np.zeros(size), seconds, sequence=sequence)
                writer.add(frame, np.full((*size, 3), (200, 0, 0), np.uint8))
    assert (tmp_path / "videos" / "b.mp4").is_file()
    with av.open(str(tmp_path / "videos" / "a" / "dive.mp4")) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.07, 0.25, 1.25])
    assert frames[0].to_ndarray(format="rgb24").shape == (52, 34, 3)
    assert frames[2].to_ndarray(format="rgb24")[20, 4] == pytest.approx((200, 0, 0), abs=10)
