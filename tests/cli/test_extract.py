import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from sacup.data.frame_streams import find_inputs, read_frame_metadata
from sacup.errors import DatasetError
from tests.data.recordings import scenes, writers


@pytest.fixture
def survey_directory(tmp_path):
    scenes.write_aris_scene(tmp_path / "survey" / "dive.aris", [[(0, 5, 0.2)]] * 5)
    scenes.write_xtf_scene(tmp_path / "survey" / "line é.xtf", [(10, 20, 2, 2)], 400)
    return tmp_path / "survey"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "frames"


@pytest.fixture
def run_extract(run_sacup, output_directory):
    return lambda path, *overrides: run_sacup(
        "extract", f"input={path}", f"output_dir={output_directory}", *overrides
    )


def read_frames(path):
    return [frame for input_file in find_inputs([path]) for frame in input_file.read_frames()]


def test_extracted_directory_round_trips_recording_frames(run_extract, survey_directory, output_directory):
    assert run_extract(survey_directory) == 0
    records = [json.loads(line) for line in (output_directory / "frames.jsonl").read_text().splitlines()]
    assert {"name", "file", "seconds", "geometry", "metres_per_pixel", "max_range_metres"} <= set(records[0])
    assert all((output_directory / "images" / f"{record['name']}.png").is_file() for record in records)
    assert len(records) == 7
    for actual, expected in zip(read_frames(output_directory), read_frames(survey_directory), strict=True):
        assert np.array_equal(actual.image, expected.image)
        assert replace(actual, image=None, file=None) == replace(expected, image=None, file=None)


def test_stride_subsamples_fans_but_not_tiles(run_extract, survey_directory, output_directory):
    assert run_extract(survey_directory, "stride=4") == 0
    expected = ["dive/000000", "dive/000004", "line é/000000", "line é/000001"]
    assert list(read_frame_metadata(output_directory)) == expected


def test_second_command_preserves_existing_frames_and_rejects_name_collision(
    run_extract, survey_directory, output_directory, tmp_path, capsys
):
    assert run_extract(survey_directory) == 0
    metadata = read_frame_metadata(output_directory)
    assert run_extract(survey_directory / "dive.aris") == 0
    assert read_frame_metadata(output_directory) == metadata
    assert run_extract(scenes.write_aris_scene(tmp_path / "day2" / "dive.aris", [[]])) == 1
    assert "would replace" in capsys.readouterr().err


def test_truncated_and_corrupt_files_preserve_readable_frames(
    run_extract, survey_directory, output_directory, capsys
):
    path = survey_directory / "dive.aris"
    path.write_bytes(path.read_bytes()[:-100])
    assert run_extract(path) == 0
    assert "is truncated" in "".join(capsys.readouterr())
    writers.write_file(survey_directory / "broken.sl2", b"text")
    assert run_extract(survey_directory) == 1
    assert "broken.sl2" in capsys.readouterr().err
    assert len(read_frame_metadata(output_directory)) == 6


def test_resized_frame_and_invalid_metadata_are_rejected(run_extract, survey_directory, output_directory):
    assert run_extract(survey_directory / "dive.aris") == 0
    cv2.imwrite(str(output_directory / "images" / "dive" / "000001.png"), np.ones((9, 9), np.uint8))
    with pytest.raises(DatasetError, match=r"000001\.png has size \(9, 9\)"):
        read_frames(output_directory)
    for metadata_line in (
        "{",
        "[]",
        '{"name": "a", "file": "b", "metres_per_pixel": -1}',
        '{"geometry": {"apex": 1}}',
    ):
        (output_directory / "frames.jsonl").write_text(metadata_line)
        with pytest.raises(DatasetError, match="line 1"):
            read_frames(output_directory)


@pytest.mark.slow
def test_2_gb_recording_is_extracted_in_under_1_gb_of_memory(tmp_path, output_directory):
    pings = (5000 * scenes.render_side_scan([(20, 9, 2, 2)], np.arange(500) / 10, 50, 5, 4096)).astype("<u2")
    path = tmp_path / "large.xtf"
    try:
        with path.open("wb") as file:
            file.write(writers.encode_xtf_header())
            for index in range(2**31 // pings[0].nbytes):
                pose = (*scenes.convert_to_degrees(0, index / 10), 360)
                file.write(
                    writers.encode_xtf_ping(np.split(pings[index % 500], 2), 50, index / 10, pose, 1, 5)
                )
        command = [
            sys.executable,
            "-m",
            "sacup",
            "extract",
            f"input={path}",
            f"output_dir={output_directory}",
        ]
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        assert len(read_frame_metadata(output_directory)) == 350
        print(f"Peak memory: {usage.ru_maxrss / 1024:.0f} MiB")
        assert usage.ru_maxrss * 1024 < 1e9
    finally:
        shutil.rmtree(tmp_path)
