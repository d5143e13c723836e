"""Files that name the classes."""

import numpy as np
import pytest

from sacup.errors import DatasetError
from tests.data.dataset_files import (
    COLOURS,
    MASK_ENCODINGS,
    load_directory,
    make_image,
    make_mask,
    make_value_mapper,
    save_image,
    write_dataset,
)


@pytest.mark.parametrize(
    ("name", "file_content", "encoding"),
    [
        ("classes.txt", "\ufeffbackground\r\nboat\r\n\r\nsunken plane \r\n", "ids"),
        ("classes.txt", "boat\nsunken plane", "ids"),
        ("classes.txt", "2 sunken plane\n1 boat\n", "ids"),
        ("labels.txt", "__ignore__\n_background_\nboat\nsunken plane\n", "palette"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, boat\n2, sunken plane", "ids"),
        ("classes.csv", "Export\nid,name\n1.0,boat\n,\n2.0,sunken plane\n", "ids"),
        ("class_dict.csv", "name;r;g;b\nboat;250;50;83\nsunken plane;51;221;255\n", "RGB"),
        ("label_colors.txt", "0 0 0 background\n250 50 83 boat\n51 221 255 sunken plane\n", "colour JPEG"),
        *(
            (
                "labelmap.txt",
                "# label:color_rgb\nboat:250,50,83::\nbackground:0,0,0::\nsunken plane:51,221,255::",
                encoding,
            )
            for encoding in ("RGB", "ids", "renumbered palette")
        ),
    ],
)
def test_class_file_any_syntax_names_classes(tmp_path, name, file_content, encoding):
    write_dataset(tmp_path, [MASK_ENCODINGS[encoding][2](make_mask())], MASK_ENCODINGS[encoding][1])
    (tmp_path / name).write_bytes(file_content.encode())
    frames = load_directory(tmp_path).frames
    assert frames.classes == ("background", "boat", "sunken plane")
    assert (frames[0][1] == make_mask()).mean() > 0.998


def test_class_file_unnamed_colours_define_order(tmp_path):
    write_dataset(tmp_path, [COLOURS[make_mask()]])
    (tmp_path / "colormap.txt").write_text("0, 0, 0\n51, 221, 255\n250, 50, 83\n")
    assert load_directory(tmp_path).frames.classes == ("background", "class-1", "class-2")
    frames = load_directory(tmp_path, classes=["background", "a", "b"]).frames
    assert frames.classes == ("background", "a", "b")
    assert (frames[0][1] == make_value_mapper(0, 2, 1)(make_mask())).all()


def test_class_file_malformed_colour_raises(tmp_path):
    (write_dataset(tmp_path, [make_mask()]) / "labelmap.txt").write_text(
        "background:0,0.5,0::\nboat:250,5.5,83::"
    )
    with pytest.raises(DatasetError, match="not a name and a colour"):
        load_directory(tmp_path)


def test_class_file_over_class_limit_raises(tmp_path):
    (write_dataset(tmp_path, [make_mask()]) / "classes.txt").write_text(
        "\n".join(f"c{index}" for index in range(251))
    )
    with pytest.raises(DatasetError, match="limit is 250"):
        load_directory(tmp_path)


@pytest.mark.parametrize(
    ("file_content", "values", "expected"),
    [
        ("155 mm shell\n81 mm mortar", (0, 1, 2), ("background", "155 mm shell", "81 mm mortar")),
        ("2 m pipe\n1 m pipe", (0, 1, 2), ("background", "2 m pipe", "1 m pipe")),
        ("747 wing\n55 drum", (0, 1, 2), ("background", "747 wing", "55 drum")),
        ("747 wing\n55 drum", (0, 128, 255), ("background", "747 wing", "55 drum")),
        ("background\n747\n55 drum", (0, 1, 2), ("background", "747", "55 drum")),
        ("206 boat\n210 plane", (0, 206, 210), ("background", "boat", "plane")),
        ("1: 155 mm shell\n2: 81 mm mortar", (0, 1, 2), ("background", "155 mm shell", "81 mm mortar")),
        ("1 155 mm shell\n2 81 mm mortar", (0, 1, 2), ("background", "155 mm shell", "81 mm mortar")),
        ("boat\nplane\ntire", (0, 1, 2), ("background", "boat", "plane", "tire")),
        ("boat\nplane\ntire\nchain", (0, 1, 2), ("background", "boat", "plane", "tire", "chain")),
        ("Sea floor\nboat\nplane", (0, 1, 2), ("Sea floor", "boat", "plane")),
        ("unlabeled\nboat\nplane\ntire", (0, 1, 2), ("unlabeled", "boat", "plane", "tire")),
        ("boat\nplane\nbackground", (2, 0, 1), ("background", "boat", "plane")),
    ],
)
def test_class_file_numeric_absent_or_reordered_names_keep_their_pixels(
    tmp_path, file_content, values, expected
):
    write_dataset(tmp_path, [make_value_mapper(*values)(make_mask())])
    (tmp_path / "classes.txt").write_text(file_content)
    frames = load_directory(tmp_path).frames
    assert frames.classes == expected
    assert (frames[0][1] == make_mask()).all()


@pytest.mark.parametrize(
    ("file_content", "mask", "message"),
    [
        ("rock\nweed\nboat", make_value_mapper(1, 0, 2)(make_mask()), r"rock:0.*background:0,rock:1"),
        ("boat\nplane", 255 * make_mask(0, 2), "class of white"),
        ("boat\nplane", COLOURS[make_mask()], r"boat:\[250,50,83\].*boat:\[51,221,255\]"),
    ],
)
def test_class_file_ambiguity_raises_with_both_interpretations(tmp_path, file_content, mask, message):
    write_dataset(tmp_path, [mask])
    (tmp_path / "classes.txt").write_text(file_content)
    with pytest.raises(DatasetError, match=message):
        load_directory(tmp_path)


def test_class_file_voc_colours_are_ids(tmp_path):
    write_dataset(tmp_path, [np.array([(0, 0, 0), (0, 0, 128), (128, 0, 0)], np.uint8)[make_mask()]])
    (tmp_path / "classes.txt").write_text("background\na\nb\nc\nd")
    assert (load_directory(tmp_path).frames[0][1] == make_value_mapper(0, 4, 1)(make_mask())).all()


@pytest.mark.parametrize(
    ("classes", "expected_classes", "expected_ids"),
    [
        (["background", "plane", "boat"], ("background", "plane", "boat"), (0, 2, 1)),
        (["tire", "plane", "boat"], ("background", "tire", "plane", "boat"), (0, 3, 2)),
        (["ship", "plane"], ("background", "ship", "plane"), (0, 1, 2)),
        ({"background": 0, "plane": 1, "boat": 2}, ("background", "plane", "boat"), (0, 1, 2)),
    ],
)
def test_configured_classes_match_class_file_by_name(tmp_path, classes, expected_classes, expected_ids):
    write_dataset(tmp_path, [make_mask()])
    (tmp_path / "classes.txt").write_text("background\nboat\nplane")
    frames = load_directory(tmp_path, classes=classes).frames
    assert frames.classes == expected_classes
    assert (frames[0][1] == make_value_mapper(*expected_ids)(make_mask())).all()
    with pytest.raises(DatasetError, match=r"lists background, boat, plane, but data\.classes"):
        load_directory(tmp_path, classes=["plane", "ship"])


@pytest.mark.parametrize("classes", [None, ["background", "boat", "plane"], {"boat": 1, "plane": 2}])
@pytest.mark.parametrize("encoding", ["ids", "palette"])
def test_class_file_per_frame_ids_are_matched_by_name(tmp_path, classes, encoding):
    expected = [make_mask(), make_mask(), make_value_mapper(0, 0, 2)(make_mask())]
    class_lists = [("boat", "plane"), ("plane", "boat"), ("plane",)]
    for index, (names, ids) in enumerate(zip(class_lists, [(0, 1, 2), (0, 2, 1), (0, 0, 1)], strict=True)):
        directory = tmp_path / f"{index}_json"
        save_image(directory / "img.png", make_image(index))
        save_image(directory / "label.png", MASK_ENCODINGS[encoding][2](make_value_mapper(*ids)(make_mask())))
        (directory / "label_names.txt").write_text("\n".join(["_background_", *names]))
    frames = load_directory(tmp_path, classes=classes).frames
    assert frames.classes == ("background", "boat", "plane")
    assert (frames.masks.numpy() == expected).all()


def test_class_file_unrelated_yaml_is_ignored(tmp_path):
    write_dataset(tmp_path, [make_mask()])
    (tmp_path / "config.yaml").write_text("- {{ not yaml")
    assert len(load_directory(tmp_path).frames.classes) == 3


@pytest.mark.parametrize("first_name", ["seabed", "void"])
@pytest.mark.parametrize("values", [(1, 2), (128, 200)])
def test_class_file_starting_with_terrain_raises_when_unnamed_value_is_added(tmp_path, first_name, values):
    (tmp_path / "classes.txt").write_text(f"{first_name}\nboat")
    masks = [make_value_mapper(0, values[0], 0)(make_mask()), make_value_mapper(0, *values)(make_mask())]
    assert load_directory(write_dataset(tmp_path, masks[:1])).frames.classes == (first_name, "boat")
    expected_message = (
        rf"{first_name}:0,boat:{values[0]},.*background:0,{first_name}:{values[0]},boat:{values[1]}"
    )
    with pytest.raises(DatasetError, match=expected_message):
        load_directory(write_dataset(tmp_path, masks))


def test_class_file_starting_with_terrain_that_covers_frame_starts_at_1(tmp_path):
    (tmp_path / "classes.txt").write_text("seabed\nboat")
    frames = load_directory(write_dataset(tmp_path, [make_value_mapper(1, 2, 0)(make_mask())])).frames
    assert frames.classes == ("background", "seabed", "boat")


def test_class_file_with_several_terrains_raises_while_last_class_is_absent(tmp_path):
    (tmp_path / "classes.txt").write_text("sand\nrock\nmud")
    with pytest.raises(DatasetError, match=r"sand:0,rock:1,mud:2.*background:0,sand:1,rock:2,mud:3"):
        load_directory(write_dataset(tmp_path, [make_mask()]))
    write_dataset(tmp_path, [make_mask(), make_value_mapper(0, 1, 3)(make_mask())])
    assert load_directory(tmp_path).frames.classes == ("background", "sand", "rock", "mud")


@pytest.mark.parametrize(
    ("name", "file_content"),
    [("data.yaml", "names:\n  0: boat\n  1:\n"), ("labelmap.txt", ",0,0::\n,1,1::\n,2,2::")],
)
def test_class_file_with_missing_name_raises(tmp_path, name, file_content):
    (tmp_path / name).write_text(file_content)
    with pytest.raises(DatasetError, match=name):
        load_directory(write_dataset(tmp_path, [make_mask()]))
