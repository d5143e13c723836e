"""Compares inpainters on object-shaped holes in the backgrounds of validation frames.

Takes the overrides of `sacup train`:

    python benchmarks/inpainters.py data=marine_debris data.root=DIR
"""

import logging
import sys
import time

import cv2
import numpy as np
from scipy.stats import ks_2samp

from sacup import devices, visualization
from sacup.analysis.instances import dilate_mask
from sacup.analysis.partition import partition_dataset
from sacup.augmentations.base import FitContext
from sacup.augmentations.inpainting.exemplar import ExemplarInpainter, Inpainter
from sacup.augmentations.inpainting.pix2pix import Pix2PixInpainter, sample_holes
from sacup.cli import factories
from sacup.cli.task import compose_config
from sacup.data.frames import Frames
from sacup.models.gan.training import extract_speckle

COLUMN_NAMES = (
    "Error",
    "Smooth error",
    "Speckle",
    "Speckle distance",
    "Grain down",
    "Grain across",
    "CPU ms",
)
FIGURE_FRAME_COUNT = 6


class MeanInpainter:
    key = "mean"

    def __call__(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return np.where(hole_mask, np.uint8(round(image[insonified_mask & ~hole_mask].mean())), image)


def create_cases(frames: Frames) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return an image, a hole mask and an insonified mask for each frame that has space for a hole."""
    rng = np.random.default_rng(0)
    cases = []
    for index, (image, mask) in enumerate(frames):
        insonified_mask = frames.get_insonified_mask(index, inset=2)
        hole_mask = sample_holes(mask, insonified_mask, frames[int(rng.integers(len(frames)))][1], rng)
        if np.count_nonzero(erode_holes(hole_mask)) >= 50:
            cases.append((image, hole_mask, insonified_mask))
    return cases


def erode_holes(hole_mask: np.ndarray) -> np.ndarray:
    """Exclude the boundary, where an intensity discontinuity would be measured as speckle."""
    return ~dilate_mask(~hole_mask, 4)


def compute_autocorrelation(speckle: np.ndarray, region_mask: np.ndarray, axis: int) -> float:
    """Return the correlation of neighbouring pixels along `axis`, or NaN for a constant fill."""
    values = speckle[region_mask]
    neighbours = np.roll(speckle, 1, axis)[region_mask]
    return float(np.corrcoef(values, neighbours)[0, 1]) if values.std() > 0.5 else np.nan


def compute_metrics(inpainted: np.ndarray, expected: np.ndarray, hole_mask: np.ndarray) -> list[float]:
    difference = inpainted.astype(np.float32) - expected
    region_mask = erode_holes(hole_mask)
    speckle = extract_speckle(inpainted)
    expected_speckle = extract_speckle(expected)
    return [
        np.abs(difference[hole_mask]).mean(),
        np.abs(cv2.GaussianBlur(difference, (0, 0), 4)[hole_mask]).mean(),
        speckle[region_mask].std() / expected_speckle[region_mask].std(),
        ks_2samp(speckle[region_mask], expected_speckle[region_mask], method="asymp").statistic,
        compute_autocorrelation(speckle, region_mask, axis=0),
        compute_autocorrelation(speckle, region_mask, axis=1),
    ]


def main(overrides: list[str]) -> None:
    config = compose_config("train", ["augmentation=sacup", *overrides])
    cache = factories.create_cache(config)
    dataset = factories.load_dataset(config)
    fold = partition_dataset(dataset, factories.instantiate_group(config, "split"), config.fold, cache).fold
    context = FitContext(cache, devices.select_device(config.device))
    gan_settings = factories.instantiate_group(config, "augmentation").gan
    pix2pix_inpainter = Pix2PixInpainter(dataset.frames.take(fold.train), gan_settings, context)
    devices.raise_malloc_thresholds()
    pix2pix_inpainter.translator.get_trained_gan()
    inpainters: dict[str, Inpainter | None] = {
        "the real pixels": None,
        "mean fill": MeanInpainter(),
        "quick": ExemplarInpainter(),
        "pix2pix": pix2pix_inpainter,
    }

    cases = create_cases(dataset.frames.take(fold.val))
    figure_rows = []
    print(f"Means over {len(cases)} validation frames.\n")
    print(f"| Fill | {' | '.join(COLUMN_NAMES)} |\n{'|---' * (len(COLUMN_NAMES) + 1)}|")
    for name, inpainter in inpainters.items():
        rng = np.random.default_rng(0)
        start_time = time.process_time()
        images = [inpainter(*case, rng) if inpainter else case[0] for case in cases]
        milliseconds = 1000 * (time.process_time() - start_time) / len(cases)
        metrics = [compute_metrics(image, *case[:2]) for image, case in zip(images, cases, strict=True)]
        cells = ["" if np.isnan(mean) else f"{mean:.2f}" for mean in np.mean(metrics, axis=0)]
        print(f"| {name} | {' | '.join(cells)} | {milliseconds:.0f} |")
        figure_rows.append(images[:FIGURE_FRAME_COUNT])
    figure_path = factories.to_path(config.output_dir) / "inpainters.png"
    visualization.save_image(
        figure_path, visualization.make_grid(figure_rows, names=[[name] for name in inpainters])
    )
    print(f"\nThe first frames, with one row per inpainter: {figure_path}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main(sys.argv[1:])
