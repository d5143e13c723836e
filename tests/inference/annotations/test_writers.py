"""Pre-labels: polygon fidelity, the pre-label marker, and preservation of saved labels."""

import json
import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from sacup.errors import ConfigError, DatasetError, StorageError
from sacup.inference.annotations import create_annotation_writer
from sacup.inference.annotations.polygons import trace_polygons
from sacup.io.cache import Cache
from sacup.io.output_directory import OutputDirectory
from tests.data.dataset_files import SIZE, load_directory, make_image, make_mask, save_image

# pycocotools' decoder predates NumPy 2's `copy` keyword.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

FORMATS = ["labelme", "coco", "cvat", "yolo"]
CLASSES = ("background", "55 gallon drum", "<b>&é", "no", "absent")


def write_prelabels(directory, label_format, masks, classes=CLASSES):
    writer = create_annotation_writer(label_format, OutputDirectory(directory), classes)
    for index, (name, mask) in enumerate(masks.items()):
        writer.add(name, make_image(index, mask.shape), mask)
    writer.close()
    return writer


def simulate_tool_save(directory, label_format, name):
    """Rewrite one frame's label unedited, as its tool does. A multi-frame export lists only that frame."""
    if label_format == "labelme":
        path = directory / "images" / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": "5.8.1"}, indent=2))
    elif label_format == "yolo":
        path = directory / "labels" / f"{name}.txt"
        rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
        path.write_text(
            "".join(f"{row[0]} {' '.join(repr(float(value)) for value in row[1:])}\n" for row in rows)
        )
    elif label_format == "coco":
        path = directory / "annotations" / "instances_default.json"
        content = json.loads(path.read_text())
        [image] = [image for image in content["images"] if image["file_name"] == f"{name}.png"]
        content["images"] = [{key: image[key] for key in ("id", "file_name", "height", "width")}]
        content["annotations"] = [
            shape for shape in content["annotations"] if shape["image_id"] == image["id"]
        ]
        path.write_text(json.dumps(content))
    else:
        path = directory / "annotations.xml"
        tree = ElementTree.parse(path)
        for image in tree.findall("image"):
            image.attrib = {key: image.get(key) for key in ("id", "name", "height", "width")}
            if image.get("name") != f"{name}.png":
                tree.getroot().remove(image)
        tree.write(path)
    return path


def make_edge_case_mask():
    """Nested rings, one-pixel lines, single pixels, and objects on the border."""
    mask = np.zeros((96, 128), np.uint8)
    for radius, class_id in ((40, 1), (34, 0), (26, 2), (20, 1), (9, 0), (3, 1)):
        cv2.circle(mask, (45, 48), radius, class_id, -1)
    cv2.line(mask, (90, 5), (127, 60), 3, 1)
    cv2.circle(mask, (105, 75), 12, 3, 1)
    mask[[0, 0, -1, -1], [0, -1, 0, -1]] = 3
    return mask


def make_random_mask(seed):
    rng = np.random.default_rng(seed)
    scores = cv2.GaussianBlur(rng.normal(size=(40, 56, 4)), (0, 0), [0.3, 0.8, 1.5, 4][seed % 4])
    return scores.argmax(axis=2).astype(np.uint8)


def compute_min_iou(actual, expected):
    return min(
        ((actual == class_id) & (expected == class_id)).sum()
        / ((actual == class_id) | (expected == class_id)).sum()
        for class_id in np.unique(expected[expected > 0])
    )


@pytest.mark.parametrize("label_format", FORMATS)
def test_writer_holes_thin_objects_and_noise_round_trip(tmp_path, label_format):
    masks = {"a": make_edge_case_mask()} | {f"random-{seed}": make_random_mask(seed) for seed in range(4)}
    write_prelabels(tmp_path, label_format, masks)
    dataset = load_directory(tmp_path)
    assert dataset.frames.classes == CLASSES
    for index, ((image, actual), expected) in enumerate(zip(dataset.frames, masks.values(), strict=True)):
        assert (image == make_image(index, expected.shape)).all()
        assert compute_min_iou(actual, expected) >= 0.97


@pytest.mark.parametrize("convention", ["edges", "centres"])
def test_trace_polygons_smooth_object_has_few_valid_vertices(convention):
    mask = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (70, 40), 30, 0, 360, 1, -1)
    [polygon] = trace_polygons(mask, 2, convention)
    assert len(polygon.points) <= 32
    for polygon in trace_polygons(make_edge_case_mask(), 4, convention):
        assert len(np.unique(polygon.points, axis=0)) >= 3
        assert not (polygon.points[1:] == polygon.points[0]).all(axis=1).any()


@pytest.mark.parametrize("label_format", FORMATS)
def test_prelabels_after_copy_are_not_ground_truth(tmp_path, label_format):
    write_prelabels(tmp_path / "output", label_format, {"a": make_mask(), "empty": 0 * make_mask()})
    root = shutil.copytree(tmp_path / "output", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    for path in (*root.rglob("*.txt"), *root.rglob("*.xml"), *root.rglob("*.json")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    dataset = load_directory(root)
    assert dataset.prelabeled
    assert dataset.generated
    with pytest.raises(DatasetError, match="pre-labels"):
        dataset.require_ground_truth("test a model")
    save_image(root / "images" / "labeled.png", make_image(7))
    save_image(root / "masks" / "labeled.png", make_mask())
    dataset = load_directory(root)
    assert not dataset.generated
    assert dataset.frames.names == ("labeled",)
    assert dataset.unlabeled.names == ("a", "empty")


@pytest.mark.parametrize("label_format", FORMATS)
def test_prelabel_saved_without_edit_is_ground_truth_and_never_replaced(tmp_path, label_format):
    names = ["dive/000001", "dive/000002", "tank/000001"]
    write_prelabels(tmp_path, label_format, dict.fromkeys(names, make_mask()))
    saved_path = simulate_tool_save(tmp_path, label_format, names[0])
    saved_bytes = saved_path.read_bytes()
    # A later model has different class ids.
    classes = ("background", "new", *CLASSES[1:])
    writer = write_prelabels(tmp_path, label_format, dict.fromkeys(names, make_mask(9)), classes)
    assert writer.skipped_names == {names[0]}
    assert writer.written_names == set(names[1:])
    assert saved_path.read_bytes() == saved_bytes
    dataset = load_directory(tmp_path)
    assert len(dataset.frames) == 1
    assert len(dataset.unlabeled) == 2
    assert dataset.frames.classes[:3] == CLASSES[:3]
    assert compute_min_iou(dataset.frames[0][1], make_mask()) >= 0.97
    assert "2 frames have only an unsaved pre-label" in " ".join(dataset.notes)


@pytest.mark.parametrize("label_format", ["labelme", "yolo"])
def test_prelabel_empty_and_saved_is_empty_frame(tmp_path, label_format):
    write_prelabels(tmp_path, label_format, {"a": make_mask(), "b": 0 * make_mask(), "c": 0 * make_mask()})
    for name in "ab":
        simulate_tool_save(tmp_path, label_format, name)
    dataset = load_directory(tmp_path)
    assert dataset.frames.names == ("a", "b")
    assert dataset.unlabeled.names == ("c",)


def test_prelabel_edited_by_script_is_ground_truth(tmp_path):
    write_prelabels(tmp_path, "coco", {"a": make_mask(), "b": make_mask()})
    path = tmp_path / "annotations" / "instances_default.json"
    content = json.loads(path.read_text())
    content["annotations"][0]["segmentation"][0][0] += 2
    path.write_text(json.dumps(content, indent=2))
    assert load_directory(tmp_path).frames.names == ("a",)


def test_saved_export_with_prelabels_takes_precedence(tmp_path):
    write_prelabels(tmp_path, "cvat", {"a": make_mask(), "b": make_mask()})
    prelabel_bytes = (tmp_path / "annotations.xml").read_bytes()
    simulate_tool_save(tmp_path, "cvat", "a").rename(tmp_path / "export.xml")
    (tmp_path / "annotations.xml").write_bytes(prelabel_bytes)
    assert load_directory(tmp_path).frames.names == ("a",)


@pytest.mark.parametrize("label_format", FORMATS)
def test_predicted_masks_with_prelabels_are_not_ground_truth(tmp_path, label_format):
    masks = {"a": make_mask(), "b": make_mask()}
    outputs = write_prelabels(tmp_path, label_format, masks).outputs
    outputs.write(tmp_path / "objects.jsonl", b"")
    outputs.write(tmp_path / "classes.txt", "\n".join(CLASSES).encode())
    for name, mask in masks.items():
        outputs.write(tmp_path / "masks" / f"{name}.png", cv2.imencode(".png", mask)[1].tobytes())
    assert load_directory(tmp_path).prelabeled
    simulate_tool_save(tmp_path, label_format, "a")
    assert load_directory(tmp_path).frames.names == ("a",)
    save_image(tmp_path / "masks" / "b.png", make_mask(5))
    frames = load_directory(tmp_path).frames
    assert frames.classes == CLASSES
    assert (frames[1][1] == make_mask(5)).all()


def test_coco_writer_output_loads_in_pycocotools(tmp_path):
    expected = make_edge_case_mask()
    write_prelabels(tmp_path, "coco", {"a": expected, "empty": np.zeros(SIZE, np.uint8)})
    coco = COCO(tmp_path / "annotations" / "instances_default.json")
    assert [category["name"] for category in coco.loadCats(coco.getCatIds())] == list(CLASSES[1:])
    assert all((tmp_path / "images" / image["file_name"]).is_file() for image in coco.imgs.values())
    actual = np.zeros_like(expected)
    for annotation in coco.imgToAnns[1]:
        actual[coco.annToMask(annotation) > 0] = annotation["category_id"]
    assert compute_min_iou(actual, expected) >= 0.97


def test_writer_unmanaged_image_is_not_overwritten(tmp_path):
    save_image(tmp_path / "images" / "a.png", make_image(5))
    with pytest.raises(StorageError, match=r"a\.png"):
        write_prelabels(tmp_path, "labelme", {"a": make_mask()})


def test_create_annotation_writer_unknown_format_raises(tmp_path):
    with pytest.raises(ConfigError, match="labelme, coco, cvat, yolo"):
        create_annotation_writer("voc", OutputDirectory(tmp_path), CLASSES)


@pytest.mark.slow
@pytest.mark.parametrize("label_format", FORMATS)
@pytest.mark.parametrize("name", ["marine-debris", "boat-plane"])
def test_writer_real_masks_round_trip(
    tmp_path, real_data_directory, create_group, cache_dir, label_format, name
):
    frames = (
        create_group("data", "data=folder", f"data.root='{real_data_directory / name}'")
        .load(Cache(cache_dir))
        .frames
    )
    masks = {
        f"{index:04d}": frames[index][1] for index in range(0, len(frames), 20) if frames[index][1].any()
    }
    write_prelabels(tmp_path, label_format, masks, frames.classes)
    for (_, actual), expected in zip(load_directory(tmp_path).frames, masks.values(), strict=True):
        assert compute_min_iou(actual, expected) >= 0.97
