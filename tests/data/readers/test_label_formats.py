"""Vector label formats: LabelMe, COCO, YOLO and CVAT."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from sacup.data.frames import IGNORE
from sacup.errors import DatasetError
from tests.data.dataset_files import load_directory

# pycocotools' decoder predates NumPy 2's `copy` keyword.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SIZE = HEIGHT, WIDTH = 40, 80
BOAT = [10, 5, 30, 5, 30, 25, 10, 25]
SEABED = [0, 0, 50, 0, 50, 40, 0, 40]


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", SIZE[::-1], 90).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def make_expected_mask():
    mask = np.zeros(SIZE, np.uint8)
    mask[:, :50] = 2
    mask[5:25, 10:30] = 1
    return mask


def make_labelme(*shapes):
    return {
        "shapes": list(shapes),
        "imagePath": "..\\elsewhere\\a.png",
        "imageHeight": HEIGHT,
        "imageWidth": WIDTH,
    }


def make_shape(shape_type, points, label="boat", **fields):
    return {"label": label, "shape_type": shape_type, "points": points, **fields}


def make_coco(*segmentations, file_name="a.png"):
    categories = [(0, "project", "none"), (3, "boat", "project"), (17, "seabed", "project")]
    return {
        "images": [{"id": 0, "file_name": file_name, "height": HEIGHT, "width": WIDTH}],
        "categories": [
            dict(zip(("id", "name", "supercategory"), category, strict=True)) for category in categories
        ],
        "annotations": [
            {"image_id": 0, "category_id": category, "segmentation": segmentation, "bbox": [10, 5, 20, 20]}
            for category, segmentation in zip((3, 17), segmentations, strict=False)
        ],
    }


def make_yolo_line(label, outline):
    return " ".join(map(str, [label, *(np.reshape(outline, (-1, 2)) / (WIDTH, HEIGHT)).ravel()]))


def make_cvat(body):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("boat", "seabed"))
    return (
        f"<annotations><meta><task><labels>{labels}</labels></task></meta>"
        f'<image name="dive/a.png" subset="Validation" '
        f'width="{WIDTH}" height="{HEIGHT}">{body}</image></annotations>'
    )


def encode_runs(mask):
    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=not mask.ravel()[-1]))
    return np.diff(edges, prepend=0).tolist()


def encode_compressed_runs(mask):
    return {"size": list(SIZE), "counts": coco_mask.encode(np.asfortranarray(mask))["counts"].decode()}


def encode_triangle_png():
    file = io.BytesIO()
    Image.fromarray(np.tri(10, dtype=np.uint8)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


EXPORTS = {
    "LabelMe": {
        "a.png": None,
        "a.json": make_labelme(
            make_shape("rectangle", [[49, 39], [0, 0]], "seabed"),
            make_shape("polygon", [[10, 5], [29, 5], [29, 24], [10, 24]]),
        ),
    },
    "COCO polygons": {
        "images/a.png": None,
        "annotations/instances_val2017.json": make_coco([BOAT], [SEABED]),
    },
    "COCO from Roboflow": {"valid/a.png": None, "valid/_annotations.coco.json": make_coco([BOAT], [SEABED])},
    "COCO runs": {
        "a.png": None,
        "val.json": make_coco(
            encode_compressed_runs(make_expected_mask() == 1),
            {"size": SIZE, "counts": encode_runs((make_expected_mask() == 2).T)},
            file_name="C:\\Users\\x\\a.png",
        ),
    },
    "YOLO": {
        "images/val/a.png": None,
        "labels/val/a.txt": f"{make_yolo_line(0, BOAT)}\r\n\r\n{make_yolo_line(1, SEABED)}",
        "data.yaml": "names:\n  1: seabed\n  0: boat\n",
    },
    "CVAT": {
        "images/dive/a.png": None,
        "annotations.xml": make_cvat(
            '<box label="boat" xtl="10" ytl="5" xbr="30" ybr="25" rotation="90" z_order="1"/><tag label="x"/>'
            '<polygon label="seabed" points="0,0;50,0;50,40;0,40" z_order="0"/>'
        ),
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_formats_equivalent_exports_give_same_labels(tmp_path, export):
    dataset = load_directory(write_files(tmp_path, EXPORTS[export]))
    assert dataset.frames.classes == ("background", "boat", "seabed")
    assert (dataset.frames[0][1] == make_expected_mask()).all()
    assert dataset.subsets == ("" if export == "LabelMe" else "val",)


@pytest.mark.parametrize(
    ("shape", "area", "interior_point"),
    [
        (make_shape("circle", [[40, 20], [46, 28]]), 10.5**2 * np.pi, (11, 40)),
        (make_shape("line", [[10, 20], [60, 20]]), 510, (23, 30)),
        (make_shape("linestrip", [[10, 10], [60, 10], [60, 35]]), 745, (30, 62)),
        (make_shape("point", [[40, 20]]), 5.5**2 * np.pi, (20, 44)),
        (make_shape("points", [[10, 20], [40, 20]]), 2 * 5.5**2 * np.pi, (20, 44)),
        (make_shape("oriented_rectangle", [[40, 10], [50, 20], [40, 30], [30, 20]]), 221, (20, 49)),
        (make_shape("mask", [[60, 20], [69, 29]], mask=encode_triangle_png()), 55, (29, 60)),
        (make_shape("mask", [[75, -5], [84, 4]], mask=encode_triangle_png()), 25, (0, 79)),
    ],
)
def test_labelme_every_shape_type_is_rasterized(tmp_path, shape, area, interior_point):
    mask = load_directory(write_files(tmp_path, {"a.png": None, "a.json": make_labelme(shape)})).frames[0][1]
    assert mask.sum() == pytest.approx(area, rel=0.05)
    assert mask[interior_point]


@pytest.mark.parametrize(
    ("body", "area", "interior_point"),
    [
        ('<ellipse label="boat" cx="40" cy="20" rx="18" ry="5" rotation="45"/>', 90 * np.pi, (30, 50)),
        ('<mask label="boat" rle="1, 2, 3" left="70" top="9" width="3" height="2"/>', 2, (9, 72)),
        ('<polyline label="boat" points="10,20;60,20"/>', 510, (23, 30)),
        ('<points label="boat" points="40,20"/>', 5.5**2 * np.pi, (20, 44)),
    ],
)
def test_cvat_every_shape_type_is_rasterized(tmp_path, body, area, interior_point):
    mask = load_directory(write_files(tmp_path, {"a.png": None, "annotations.xml": make_cvat(body)})).frames[
        0
    ][1]
    assert mask.sum() == pytest.approx(area, rel=0.05)
    assert mask[interior_point]


@pytest.mark.parametrize("seed", range(5))
def test_coco_random_run_length_masks_round_trip(tmp_path, seed):
    expected = np.random.default_rng(seed).integers(0, 3, SIZE)
    content = make_coco(
        encode_compressed_runs(expected == 1), {"size": SIZE, "counts": encode_runs((expected == 2).T)}
    )
    assert (
        load_directory(write_files(tmp_path, {"a.png": None, "a.json": content})).frames[0][1] == expected
    ).all()


def test_labelme_ignore_and_background_shapes_add_no_class(tmp_path):
    boxes = {"boat": [[0, 0], [9, 9]], "_background_": [[0, 0], [4, 9]], "__ignore__": [[20, 0], [29, 9]]}
    content = make_labelme(*(make_shape("rectangle", points, label) for label, points in boxes.items()))
    frames = load_directory(write_files(tmp_path, {"a.png": None, "a.json": content})).frames
    assert frames.classes == ("background", "boat")
    assert frames[0][1][0, [0, 5, 20]].tolist() == [0, 1, IGNORE]


def test_labelme_configured_classes_set_order_and_reject_unknown_names(tmp_path):
    write_files(tmp_path, EXPORTS["LabelMe"])
    assert load_directory(tmp_path, classes=["background", "seabed", "boat"]).frames[0][1][10, 20] == 2
    with pytest.raises(DatasetError, match=r"a\.json has the class 'seabed', which data\.classes"):
        load_directory(tmp_path, classes=["boat", "sea bed"])


@pytest.mark.parametrize("classes", [None, ["boat"], ["background", "boat"]])
def test_yolo_missing_label_file_is_empty_frame(tmp_path, classes):
    frames = load_directory(
        write_files(tmp_path, {"a.png": None, "b.png": None, "a.txt": make_yolo_line(0, BOAT)}),
        classes=classes,
    ).frames
    assert frames.classes == ("background", "boat" if classes else "class-1")
    assert frames.pixel_counts[:, 1].tolist() == [400, 0]


def test_yolo_directory_without_labels_is_not_empty(tmp_path):
    dataset = load_directory(write_files(tmp_path, {**EXPORTS["YOLO"], "images/test/b.png": None}))
    assert dataset.frames.names == ("a",)


def test_formats_boxes_only_or_two_formats_need_setting(tmp_path):
    write_files(tmp_path, {"a.png": None, "coco.json": make_coco([])})
    with pytest.raises(DatasetError, match=r"bounding boxes but no outlines.*data\.format=coco"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, format="coco").frames.pixel_counts[0, 1] == 400
    write_files(tmp_path, {**EXPORTS["LabelMe"], "coco.json": make_coco([BOAT])})
    with pytest.raises(DatasetError, match=r"data\.format=labelme or data\.format=coco"):
        load_directory(tmp_path)
    assert (load_directory(tmp_path, format="labelme").frames[0][1] == make_expected_mask()).all()


@pytest.mark.parametrize(
    ("export", "name", "content", "message"),
    [
        ("LabelMe", "b.json", '{"shapes": [', r"b\.json is not valid JSON"),
        ("LabelMe", "b.json", make_labelme(make_shape("blob", [[1, 1], [2, 2]])), "'blob' is not supported"),
        ("LabelMe", "b.json", make_labelme(make_shape("circle", [[1, 1], [1e30, 2]])), "far outside"),
        ("LabelMe", "b.json", make_labelme() | {"imageWidth": 160}, r"b\.json labels 160 x 40"),
        (
            "LabelMe",
            "b.json",
            make_labelme(make_shape("mask", [[1, 1], [2, 2]], mask="AAAA")),
            r"b\.json cannot be read",
        ),
        ("YOLO", "b.txt", "0 10 5 30 5 30 25", "Line 1 of .*not pixels"),
        ("YOLO", "b.txt", "\n0 .1 .1 .5 .1 .5 .5 .9", "Line 2 of .*7 coordinates"),
        ("YOLO", "b.txt", make_yolo_line(2, BOAT), r"class '2', which .*data\.yaml does not list"),
        (
            "COCO runs",
            "b.json",
            make_coco({"size": SIZE, "counts": [5, 5]}, file_name="b.png"),
            "does not add up",
        ),
        (
            "COCO runs",
            "b.json",
            make_coco({"size": [9, 9], "counts": "55"}, file_name="b.png"),
            "frame of size",
        ),
        ("COCO runs", "b.json", make_coco([BOAT], file_name="c.png"), r"c in .*b\.json has no frame"),
        ("CVAT", "b.xml", "<annotations><track/></annotations>", "CVAT for images"),
    ],
)
def test_formats_invalid_label_error_names_file_and_cause(tmp_path, export, name, content, message):
    with pytest.raises(DatasetError, match=message):
        load_directory(write_files(tmp_path, {**EXPORTS[export], "b.png": None, name: content}))


@pytest.fixture
def export_samples(real_data_directory):
    if not (real_data_directory.parent / "label-formats").is_dir():
        pytest.skip("label-formats is not beside SACUP_DATA")
    return real_data_directory.parent / "label-formats"


def test_formats_real_exports_have_objects_in_every_frame(export_samples):
    for directory in (path for path in export_samples.iterdir() if path.is_dir()):
        assert load_directory(directory).frames.pixel_counts[:, 1:].sum(dim=1).all(), directory


def test_labelme_real_export_matches_reference_rendering(export_samples):
    rendered = load_directory(export_samples / "voc-palette").frames
    rasterized = load_directory(export_samples / "labelme", classes=list(rendered.classes)).frames
    for (_, actual), (_, expected) in zip(rasterized, rendered, strict=True):
        assert (actual == expected).mean() >= 0.99


@pytest.mark.parametrize(
    ("class_files", "classes", "class_ids", "expected_name"),
    [
        ({"classes.txt": "55 gallon drum"}, None, [0], "55 gallon drum"),
        ({"classes.txt": "55 drum\n747 wing"}, None, [1], "747 wing"),
        ({"classes.txt": "0 boat\n1 plane"}, None, [1], "plane"),
        ({"classes.txt": "1 boat\n2 plane"}, None, [1], "boat"),
        ({"harbour-seg.yml": "names: [boat, plane]"}, None, [1], "plane"),
        ({"data.yaml": "names: [background, boat, plane]"}, ["background", "boat", "plane"], [1], "boat"),
        ({"data.yaml": "names: [background, boat, plane]"}, ["plane", "boat"], [1], "boat"),
        ({"data.yaml": "names: [plane, boat]"}, ["background", "boat", "plane"], [0], "plane"),
        ({"data.yaml": "names: [plane, boat]"}, {"background": 0, "boat": 1, "plane": 2}, [0], "plane"),
        ({"data.yaml": "names: ['0', '1']"}, ["background", "boat", "plane"], [1], "plane"),
        ({"data.yaml": "names: [boat, plane]", "classes.txt": "background\nboat\nplane"}, None, [1], "plane"),
        ({}, ["background", "boat", "plane"], [0, 1], "plane"),
        ({}, ["background", "boat", "plane"], [2, 1], "boat"),
        ({}, {"boat": 1, "plane": 2}, [1], "boat"),
    ],
)
def test_yolo_class_ids_resolve_by_name(tmp_path, class_files, classes, class_ids, expected_name):
    label_text = "\n".join(map(make_yolo_line, class_ids[::-1], [BOAT, SEABED], strict=False))
    frames = load_directory(
        write_files(tmp_path, {"a.png": None, "a.txt": label_text, **class_files}), classes=classes
    ).frames
    assert frames.classes[frames[0][1][10, 20]] == expected_name


def test_yolo_ambiguous_ids_raise_with_both_interpretations(tmp_path):
    write_files(tmp_path, {"a.png": None, "a.txt": make_yolo_line(1, BOAT)})
    with pytest.raises(DatasetError, match=r"\{boat:0,plane:1\}.*\{background:0,boat:1,plane:2\}"):
        load_directory(tmp_path, classes=["background", "boat", "plane"])
    for classes, expected_id in (({"boat": 0, "plane": 1}, 2), ({"background": 0, "boat": 1, "plane": 2}, 1)):
        assert load_directory(tmp_path, classes=classes).frames[0][1].max() == expected_id


@pytest.mark.parametrize("label_format", ["auto", "yolo"])
def test_yolo_all_labels_empty_raises(tmp_path, label_format):
    write_files(
        tmp_path, {"images/a.png": None, "images/b.png": None, "labels/a.txt": "", "labels/b.txt": "\n"}
    )
    with pytest.raises(DatasetError, match=r"are empty.*YOLO"):
        load_directory(tmp_path, format=label_format)


def test_coco_box_rotation_is_applied(tmp_path):
    content = make_coco([], [SEABED])
    content["annotations"][0] |= {"bbox": [45, 18, 30, 4], "attributes": {"rotation": 45}}
    mask = load_directory(write_files(tmp_path, {"a.png": None, "coco.json": content})).frames[0][1]
    assert mask[[28, 12, 20], [68, 68, 72]].tolist() == [1, 0, 0]


def test_formats_on_different_frames_merge_by_class_name(tmp_path):
    files = {**EXPORTS["LabelMe"], "b.png": None, "b.txt": make_yolo_line(1, BOAT)}
    with pytest.raises(DatasetError, match=r"others have only ids"):
        load_directory(write_files(tmp_path, files))
    frames = load_directory(write_files(tmp_path, {"data.yaml": "names: [seabed, boat]"})).frames
    assert [frames.classes[mask[10, 20]] for _, mask in frames] == ["boat", "boat"]


def test_labelme_class_names_differing_in_case_raise(tmp_path):
    shapes = (make_shape("rectangle", [[0, 0], [9, 9]], label) for label in ("boat", "Boat"))
    with pytest.raises(DatasetError, match="'Boat' and 'boat'"):
        load_directory(write_files(tmp_path, {"a.png": None, "a.json": make_labelme(*shapes)}))


def test_labelme_class_names_with_equal_normal_form_are_one_class(tmp_path):
    labels = ("épave de bois", "e\u0301pave\u00a0de  bois ")
    shapes = (make_shape("rectangle", [[0, 0], [9, 9]], label) for label in labels)
    frames = load_directory(write_files(tmp_path, {"a.png": None, "a.json": make_labelme(*shapes)})).frames
    assert frames.classes == ("background", "épave de bois")
