import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from sacup import SACuP, Synthesiser, SyntheticStream
from sacup.augmentations.base import FitContext
from sacup.augmentations.inpainting.exemplar import ExemplarInpainter
from sacup.data.frames import IGNORE
from sacup.errors import DatasetError, StorageError
from sacup.seeds import create_generator


@pytest.fixture(scope="module")
def synthesiser(frames):
    return SACuP().build_generator(frames, FitContext())


def create_flat_frames(grey_levels, *blocks):
    """Return one uniform frame for each of `grey_levels`, with (label, grey, slice) `blocks` in the first."""
    images = np.stack([np.full((128, 128), grey_level, np.uint8) for grey_level in grey_levels])
    masks = np.zeros_like(images)
    for label, grey_level, window in blocks:
        images[0][window] = grey_level
        masks[0][window] = label
    return images, masks


@pytest.mark.parametrize(("rule", "expected"), [("difference", 160), ("ratio", 250)])
def test_pasted_object_matches_target_brightness(rule, expected):
    arrays = create_flat_frames([40, 100], (1, 100, np.s_[50:62, 50:62]))
    synthesiser = SACuP(objects=(1, 1)).fit(*arrays, rules={"1": {"brightness": rule, "shadow": False}})
    batch = synthesiser.generate_batch(torch.ones(8, dtype=torch.long), create_generator(0))
    assert (batch.masks == 1).sum() == 8 * 144
    assert (batch.images[batch.masks == 1] == expected).all()
    assert (batch.images[batch.masks == 0] == 100).all()


def test_neighbour_in_ring_is_never_pasted_unlabelled():
    arrays = create_flat_frames([50] * 2, (1, 150, np.s_[50:62, 50:62]), (2, 250, np.s_[50:62, 65:77]))
    images, masks = SACuP(shadow=False).fit(*arrays).sample(32, seed=0)
    assert {1, 2} <= set(masks.unique().tolist())
    for label, grey in enumerate([50, 150, 250]):
        assert (images[masks == label] == grey).all()


def test_object_without_free_position_is_dropped_from_image_and_mask():
    synthesiser = SACuP(objects=(3, 3)).fit(*create_flat_frames([50], (1, 200, np.s_[44:84, 44:84])))
    images, masks = create_flat_frames([70], (2, 90, np.s_[::20]))
    for seed in range(10):
        pasted_images, pasted_masks = synthesiser.paste(images, masks, seed=seed)
        assert np.array_equal(pasted_images, images)
        assert np.array_equal(pasted_masks, masks)


def test_no_object_is_pasted_on_blank_frame():
    synthesiser = SACuP().fit(*create_flat_frames([5, 0], (1, 200, np.s_[50:62, 50:62])))
    batch = synthesiser.generate_batch(torch.ones(4, dtype=torch.long), create_generator(0))
    assert not batch.images.any()
    assert not batch.masks.any()


def test_frames_without_objects_raise_dataset_error():
    with pytest.raises(DatasetError, match="no object to paste"):
        SACuP().fit(*create_flat_frames([50, 60]))


@pytest.mark.parametrize("flag", ["adjust_brightness", "shadow", "inpaint"])
def test_ablation_changes_images_and_keeps_masks(synthesiser, frames, flag):
    images, masks = synthesiser.sample(24, seed=0)
    ablated_images, ablated_masks = (
        SACuP(**{flag: False}).build_generator(frames, FitContext()).sample(24, seed=0)
    )
    assert not torch.equal(images, ablated_images)
    assert torch.equal(masks, ablated_masks)


@pytest.mark.parametrize("seed", range(3))
def test_objects_are_disjoint_and_inside_fan(synthesiser, frames, seed):
    batch = synthesiser.generate_batch(torch.arange(len(frames)), create_generator(seed))
    assert (batch.objects[..., 0] > 0).sum() > len(frames)
    for index, (image, mask) in enumerate(zip(batch.images.numpy(), batch.masks.numpy(), strict=True)):
        outside_mask = ~frames.get_insonified_mask(index, inset=-2)
        assert not image[outside_mask].any()
        assert not mask[outside_mask].any()
        labels = [label for label in batch.objects[index, :, 0].tolist() if label]
        assert set(np.unique(mask)) - {0} == set(labels)
        assert frames.classes.index("wall") not in labels
        assert cv2.connectedComponents((mask > 0).view(np.uint8), connectivity=4)[0] - 1 >= len(labels)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_shadows_point_away_from_apex_in_any_orientation(frames, quarter_turns):
    images, masks = (planes.rot90(quarter_turns, (1, 2)) for planes in (frames.images, frames.masks))
    synthesiser = SACuP(objects=(1, 1)).fit(images, masks)
    batch = synthesiser.generate_with_stages(torch.arange(len(frames)), create_generator(0))
    darkening = (batch.stages["objects"].int() - batch.stages["shadows"]).rot90(-quarter_turns, (1, 2))
    masks = batch.masks.rot90(-quarter_turns, (1, 2))
    assert darkening.min() == 0
    assert not darkening[masks > 0].any()
    shadowed_indices = darkening.flatten(1).any(dim=1).nonzero()[:, 0].tolist()
    assert len(shadowed_indices) > len(frames) / 3
    for index in shadowed_indices:
        apex = torch.tensor(frames.geometry[index].apex)
        shadow_range, object_range = (
            (planes[index].nonzero() - apex).norm(dim=1).mean() for planes in (darkening, masks)
        )
        assert shadow_range > object_range


@pytest.mark.parametrize(
    ("selection", "expected_fraction"), [("proportional", 0.25), ("uniform", 0.5), ("balancing", 0.75)]
)
def test_selection_sets_class_frequencies(selection, expected_fraction):
    blocks = [(1 + (row == 90), 200, np.s_[row : row + 6, 60:66]) for row in (15, 40, 65, 90)]
    synthesiser = SACuP(selection=selection).fit(*create_flat_frames([50], *blocks))
    objects = synthesiser.placer.select_objects(np.zeros(4000, int), (1, 1), np.random.default_rng(0))
    labels = synthesiser.bank.labels[objects.object_indices]
    assert (labels == 2).mean() == pytest.approx(expected_fraction, abs=0.03)


def test_positions_follow_heatmap():
    synthesiser = SACuP(objects=(1, 1)).fit(*create_flat_frames([50], (1, 200, np.s_[26:34, 86:94])))
    centres = (
        synthesiser.generate_batch(torch.zeros(200).long(), create_generator(0)).objects[:, 0, 1:3].float()
    )
    assert centres.mean(dim=0).tolist() == pytest.approx([30, 90], abs=2)
    assert centres.std(dim=0).tolist() == pytest.approx([5, 5], abs=1.5)


def test_exemplar_inpainter_keeps_mean_and_speckle_and_changes_only_holes():
    rng = np.random.default_rng(0)
    expected = (np.linspace(60, 140, 200)[:, None] + rng.normal(0, 12, (200, 200))).astype(np.uint8)
    hole_mask = np.zeros_like(expected, bool)
    hole_mask[80:120, 70:130] = True
    inpainted = ExemplarInpainter()(
        expected | hole_mask * np.uint8(255), hole_mask, np.ones_like(hole_mask), rng
    )
    assert np.array_equal(inpainted[~hole_mask], expected[~hole_mask])
    assert inpainted[hole_mask].mean() == pytest.approx(expected[hole_mask].mean(), abs=3)
    assert inpainted[hole_mask].std() == pytest.approx(expected[hole_mask].std(), rel=0.15)


def test_saved_synthesiser_generates_same_samples(synthesiser, tmp_path):
    synthesiser.save(tmp_path / "fitted.pt")
    loaded = Synthesiser.load(tmp_path / "fitted.pt")
    assert all(map(torch.equal, synthesiser.sample(9, seed=1), loaded.sample(9, seed=1), strict=True))
    (tmp_path / "other.pt").write_text("not tensors")
    with pytest.raises(StorageError, match=r"other\.pt"):
        Synthesiser.load(tmp_path / "other.pt")


def test_synthesiser_of_format_1_loads_with_objects_backgrounds_and_settings(tmp_path):
    """sacup 0.1.0 and 0.2.0 write identical files. This one was fitted on backgrounds of grey 60 and 90."""
    synthesiser = Synthesiser.load(Path(__file__).parent / "data/synthesiser-0.2.0.pt")
    assert (synthesiser.settings.objects, synthesiser.settings.tries) == ((1, 1), 7)
    assert any(note.startswith("block: object, with shadow") for note in synthesiser.notes())
    batch = synthesiser.generate_batch(torch.ones(8, dtype=torch.long), create_generator(0))
    assert (batch.masks[:, 58:] == IGNORE).all()
    assert (batch.images[:, :, 0] == 90).all()
    offset = round(90 - float(synthesiser.bank.ring_means[0]))
    for image, mask, ((_, row, column, _),) in zip(batch.images, batch.masks, batch.objects, strict=True):
        assert image[mask == 1].tolist() == list(range(150 + offset, 162 + offset)) * 10
        assert image[row - 12, column] < 45
    synthesiser.save(tmp_path / "migrated.pt")
    reloaded = Synthesiser.load(tmp_path / "migrated.pt")
    assert torch.equal(reloaded.sample(4, seed=0)[0], synthesiser.sample(4, seed=0)[0])


def test_paste_keeps_existing_objects_and_input_arrays(synthesiser, frames):
    images = frames.images[:8].clone()
    masks = frames.masks[:8].clone()
    pasted_images, pasted_masks = synthesiser.paste(images, masks, seed=0)
    assert torch.equal(images, frames.images[:8])
    object_mask = masks > 0
    assert torch.equal(pasted_images[object_mask], images[object_mask])
    assert torch.equal(pasted_masks[object_mask], masks[object_mask])
    assert (pasted_masks > 0).sum() > object_mask.sum()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_stream_never_repeats_across_workers_and_epochs(synthesiser):
    loader = DataLoader(SyntheticStream(synthesiser, 11), batch_size=4, num_workers=2)
    samples = [image.numpy().tobytes() for _ in range(2) for images, _ in loader for image in images]
    assert len(set(samples)) == len(samples) == 22


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (np.zeros((2, 9, 9)), np.zeros((2, 9, 9), int), "must be uint8"),
        (np.zeros((9, 9), np.uint8), np.zeros((9, 9), int), r"\(N, H, W\)"),
        (np.zeros((2, 9, 9), np.uint8), np.full((2, 9, 9), 300), "class ids"),
        (np.zeros((2, 9, 9), np.uint8), np.full((2, 9, 9), 255), "masks // 255"),
    ],
)
def test_invalid_arrays_raise_dataset_error(images, masks, message):
    with pytest.raises(DatasetError, match=message):
        SACuP().fit(images, masks)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_library_documentation_examples_run(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"images": frames.images.numpy(), "masks": frames.masks.numpy()}
    markdown_text = (Path(__file__).parents[3] / "docs/library.md").read_text()
    for example_code in re.findall(r"```python\n(.*?)```", markdown_text, re.DOTALL):
        exec(example_code, namespace)
    assert namespace["new_images"].shape == (64, 96, 64)
    assert namespace["pasted_masks"].shape == (8, 96, 64)


def test_maximum_object_count_must_be_positive():
    assert SACuP(objects=(0, 200)).objects == (0, 200)
    with pytest.raises(ValueError, match="objects"):
        SACuP(objects=(0, 0))
