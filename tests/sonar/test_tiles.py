import numpy as np
import pytest
import torch

from sacup.sonar.affine import create_affine, create_boxes
from sacup.sonar.tiles import Canvas, Tiles, cover_patches, write_tiles


@pytest.mark.parametrize("seed", range(10))
def test_tiled_rendering_equals_dense_rendering(seed):
    rng = np.random.default_rng(seed)
    poses = create_affine(
        rng.uniform(-3, 3, 12), *rng.uniform(0.5, 2, (2, 12)), *rng.uniform(-20, 100, (2, 12))
    )
    half_sizes = rng.uniform(2, 25, (12, 2))
    sample_indices = rng.integers(3, size=12)
    tiles, patch_indices = cover_patches(
        poses, create_boxes(-half_sizes, half_sizes), sample_indices, (64, 96)
    )
    tiles = Tiles(
        torch.from_numpy(tiles.coefficients), torch.from_numpy(tiles.word_offsets), tiles.layer_sizes
    )
    is_inside = (tiles.compute_coordinates().abs().numpy() <= half_sizes[patch_indices].T[..., None]).all(
        axis=0
    )
    values = torch.from_numpy(is_inside * (patch_indices[:, None] + 1)).byte()
    canvas = Canvas(*torch.zeros(2, 3, 64, 96, dtype=torch.uint8))
    write_tiles(canvas.images, canvas.get_word_indices(tiles), tiles.merge_layers(values))

    expected = np.zeros((3, 64 * 96), np.uint8)
    points = np.vstack([np.indices((64, 96)).reshape(2, -1), np.ones(64 * 96)])
    for index, pose in enumerate(poses):
        is_inside = (np.abs(np.linalg.solve(pose, points)[:2].T) <= half_sizes[index]).all(axis=1)
        expected[sample_indices[index], is_inside] = index + 1
    assert (canvas.images.flatten(1).numpy() != expected).sum() <= 1
