"""Renders docs/synthesis.png: simulated frames before and after the default augmentation."""

from pathlib import Path

import torch

from sacup import visualization
from sacup.augmentations.base import FitContext
from sacup.cli import factories
from sacup.cli.task import compose_config
from sacup.io.cache import Cache
from sacup.seeds import create_generator

CLASSES = "[bottle,chain,drink-carton,propeller,tire,wall]"
FRAME_INDICES = (0, 12, 27)
SEED = 2


def main() -> None:
    config = compose_config("train", ["data.frames=90", "data.size=[330,220]", f"data.classes={CLASSES}"])
    frames = factories.instantiate_group(config, "data").load(Cache()).frames
    batch_generator = factories.instantiate_group(config, "augmentation").build_generator(
        frames, FitContext()
    )
    batch = batch_generator.generate_batch(torch.tensor(FRAME_INDICES), create_generator(SEED))
    row_images = []
    for frame_index, image in zip(FRAME_INDICES, batch.images, strict=True):
        row_images += [frames[frame_index][0], image.numpy()]
    figure = visualization.make_grid([row_images], names=[["before", "after"] * len(FRAME_INDICES)])
    visualization.save_image(Path(__file__).parents[1] / "docs/synthesis.png", figure[..., 0])


if __name__ == "__main__":
    main()
