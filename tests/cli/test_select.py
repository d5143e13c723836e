import json
import shutil

import cv2
import pytest

from sacup.data.frame_streams import read_frame_metadata
from tests.data.recordings import scenes


@pytest.fixture
def pool_directory(frames, tmp_path):
    (tmp_path / "pool").mkdir()
    for index, (image, _) in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"pool/frame {index}.bmp"), image)
    return tmp_path / "pool"


def read_selected_names(output_directory):
    return [
        json.loads(line)["name"] for line in (output_directory / "selection.jsonl").read_text().splitlines()
    ]


def test_second_round_prelabels_new_frames_and_keeps_corrections(
    run_sacup, trained_run, frames, pool_directory, tmp_path
):
    first_directory = tmp_path / "first"
    second_directory = tmp_path / "second"
    assert run_sacup("select", f"input={pool_directory}", "count=5", f"output_dir={first_directory}") == 0
    first_names = read_selected_names(first_directory)
    assert sorted(path.stem for path in (first_directory / "images").iterdir()) == sorted(set(first_names))
    assert len(first_names) == 5
    assert (first_directory / "contact-sheet.png").is_file()
    (first_directory / "masks").mkdir()
    (first_directory / "classes.txt").write_text("\n".join(frames.classes))
    for name in first_names:
        image, mask = frames[int(name.removeprefix("frame "))]
        assert (cv2.imread(str(first_directory / f"images/{name}.png"), cv2.IMREAD_UNCHANGED) == image).all()
        cv2.imwrite(str(first_directory / f"masks/{name}.png"), mask)

    command = [
        "select",
        f"input={pool_directory}",
        "count=4",
        f"data.root={first_directory}",
        f"run={trained_run}",
        f"output_dir={second_directory}",
    ]
    assert run_sacup(*command) == 0
    second_names = read_selected_names(second_directory)
    assert len(set(second_names) - set(first_names)) == 4
    label_paths = sorted(second_directory.glob("*/*.json"))
    assert [path.stem for path in label_paths] == sorted(second_names)
    correction = json.dumps(json.loads(label_paths[0].read_text()) | {"version": "5.0.1", "shapes": []})
    label_paths[0].write_text(correction)
    assert run_sacup(*command) == 0
    assert label_paths[0].read_text() == correction


def test_duplicates_and_masks_are_never_selected(run_sacup, frames, pool_directory, tmp_path):
    shutil.copytree(pool_directory, pool_directory / "copies")
    (pool_directory / "masks").mkdir()
    cv2.imwrite(str(pool_directory / "masks/frame 0.png"), frames[0][1])
    assert (
        run_sacup("select", f"input={pool_directory}", "count=100", f"output_dir={tmp_path / 'selected'}")
        == 0
    )
    assert len(list((tmp_path / "selected/images").iterdir())) == len(frames)


def test_corrupt_file_is_reported_after_selecting_from_valid_files(
    run_sacup, pool_directory, tmp_path, capsys
):
    (pool_directory / "damaged.png").write_bytes(b"not an image")
    assert (
        run_sacup("select", f"input={pool_directory}", "count=2", f"output_dir={tmp_path / 'selected'}") == 1
    )
    assert "damaged.png" in capsys.readouterr().err
    assert len(read_selected_names(tmp_path / "selected")) == 2


def test_second_recording_with_the_same_name_overwrites_no_image(run_sacup, tmp_path):
    output_directory = tmp_path / "selected"
    for day, disc in enumerate([(0, 5, 0.2), (0.5, 7, 0.3)]):
        recording = scenes.write_aris_scene(tmp_path / f"day{day}/dive.aris", [[disc]])
        assert run_sacup("select", f"input={recording}", f"output_dir={output_directory}") == 0
    names = sorted(path.stem for path in (output_directory / "images").iterdir())
    assert len(names) == 2
    assert names == sorted(read_frame_metadata(output_directory))


def test_extracted_frames_keep_the_name_of_their_recording(run_sacup, tmp_path):
    recording = scenes.write_aris_scene(tmp_path / "dive.aris", [[(0, 5, 0.2)]])
    assert run_sacup("extract", f"input={recording}", f"output_dir={tmp_path / 'frames'}") == 0
    assert run_sacup("select", f"input={tmp_path / 'frames'}", f"output_dir={tmp_path / 'selected'}") == 0
    assert read_selected_names(tmp_path / "selected") == ["dive-000000"]
