"""Writes synthetic frames as a directory that `data=folder` reads back."""

import json
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, chain
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from sacup import visualization
from sacup.augmentations.base import AugmentedBatch, BatchGenerator
from sacup.data.frames import Frames
from sacup.data.readers.metadata import FITTED_FRAMES_FILE, PROVENANCE_FILE
from sacup.data.readers.provenance import mark_generated_png
from sacup.io.output_directory import OutputDirectory
from sacup.parallel import map_ordered
from sacup.progress import track_progress

FORMAT = 1

_CONTACT_SHEET_FRAME_COUNT = 12
_WORKER_COUNT = 8
_TOP_LEVEL_FILES = (PROVENANCE_FILE, FITTED_FRAMES_FILE, "classes.txt", "contact-sheet.png", "stages.png")


class _Sample(NamedTuple):
    provenance: dict[str, Any]
    image: np.ndarray
    mask: np.ndarray


class DatasetWriter:
    """Replaces a previous output in the same directory. Raises on files that sacup did not write."""

    def __init__(self, outputs: OutputDirectory) -> None:
        self.outputs = outputs
        self.directory = outputs.directory
        self.previous_files = [
            *self.directory.glob("images/[!.]*"),
            *self.directory.glob("masks/[!.]*"),
            *(self.directory / name for name in _TOP_LEVEL_FILES),
        ]
        outputs.claim(self.previous_files)

    def write_dataset(
        self, batch_generator: BatchGenerator, frames: Frames, count: int, seed: int, explain: int | None
    ) -> None:
        """Write `count` samples. `explain` is the index of the sample that stages.png shows."""
        for path in self.previous_files:
            path.unlink(missing_ok=True)
        for filename, names in (("classes.txt", frames.classes), (FITTED_FRAMES_FILE, frames.names)):
            self.outputs.write(self.directory / filename, "".join(f"{name}\n" for name in names).encode())
        plan = list(batch_generator.plan_batches(count, seed))
        start_indices = accumulate((len(frame_indices) for frame_indices, _ in plan), initial=0)
        batches = map_ordered(
            lambda job: self._write_batch(batch_generator, frames, *job[0], job[1], explain),
            zip(plan, start_indices, strict=False),
            _WORKER_COUNT,
        )
        previews: list[_Sample] = []
        with (
            self.outputs.write_atomically(self.directory / PROVENANCE_FILE) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as provenance_file,
            closing(batches),
        ):
            for sample in track_progress(chain.from_iterable(batches), "Generating", count):
                provenance_file.write(json.dumps(sample.provenance, ensure_ascii=False) + "\n")
                if len(previews) < _CONTACT_SHEET_FRAME_COUNT:
                    previews.append(sample)
        contact_sheet = visualization.make_contact_sheet(
            [sample.image for sample in previews],
            [sample.mask for sample in previews],
            classes=frames.classes,
            names=[sample.provenance["name"] for sample in previews],
        )
        self._write_figure("contact-sheet.png", contact_sheet)

    def _write_batch(
        self,
        batch_generator: BatchGenerator,
        frames: Frames,
        frame_indices: torch.Tensor,
        generator: torch.Generator,
        start_index: int,
        stages_sample_index: int | None,
    ) -> list[_Sample]:
        """Generate and write the samples that are numbered from `start_index`."""
        stages_batch_index = -1 if stages_sample_index is None else stages_sample_index - start_index
        if 0 <= stages_batch_index < len(frame_indices):
            batch = batch_generator.generate_with_stages(frame_indices, generator)
            base_image = frames[int(frame_indices[stages_batch_index])][0]
            self._write_figure(
                "stages.png", _draw_stages(batch, stages_batch_index, base_image, frames.classes)
            )
        else:
            batch = batch_generator.generate_batch(frame_indices, generator)
        images = batch.images.cpu().numpy()
        masks = batch.masks.cpu().numpy()
        sources = batch.sources.tolist()
        objects = [[]] * len(frame_indices) if batch.objects is None else batch.objects.tolist()
        samples = []
        for batch_index, frame_index in enumerate(frame_indices.tolist()):
            name = f"synthetic-{start_index + batch_index:06d}"
            height, width = frames.sizes[frame_index]
            provenance = {
                "format": FORMAT,
                "name": name,
                "sources": [
                    frames.names[source] for source in dict.fromkeys(sources[batch_index]) if source >= 0
                ],
                "objects": [
                    {
                        "class": frames.classes[label],
                        "centre": centre,
                        "source": frames.names[source] if source >= 0 else None,
                    }
                    for label, *centre, source in objects[batch_index]
                    if label
                ],
                "condition": frames.conditions[frame_index] or None,
            }
            sample = _Sample(
                provenance, images[batch_index, :height, :width], masks[batch_index, :height, :width]
            )
            for subdirectory, pixels in (("images", sample.image), ("masks", sample.mask)):
                png_bytes = mark_generated_png(cv2.imencode(".png", pixels)[1].tobytes())
                self.outputs.write(self.directory / subdirectory / f"{name}.png", png_bytes)
            samples.append(sample)
        return samples

    def _write_figure(self, filename: str, figure: np.ndarray) -> None:
        with self.outputs.write_atomically(self.directory / filename) as temporary_path:
            visualization.save_image(temporary_path, figure)


def _draw_stages(
    batch: AugmentedBatch, batch_index: int, base_image: np.ndarray, classes: Sequence[str]
) -> np.ndarray:
    """Draw the real frame, the image after each stage that changed it, and the labels."""
    window = np.s_[batch_index, : base_image.shape[0], : base_image.shape[1]]
    panels = {"real frame": base_image}
    for name, images in (batch.stages or {"synthetic": batch.images}).items():
        image = images[window].cpu().numpy()
        if not np.array_equal(image, [*panels.values()][-1]):
            panels[name] = image
    panels["labels"] = visualization.overlay_mask(
        batch.images[window].cpu().numpy(), batch.masks[window].cpu().numpy(), stretch=False
    )
    return visualization.make_grid([list(panels.values())], classes=classes, names=[list(panels)])
