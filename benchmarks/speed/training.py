"""`sacup train` against a reference loop, and the fraction of a step that is spent on its batch."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed import stock
from benchmarks.speed.bench import Bench, print_table, run_python
from sacup import devices
from sacup.analysis.resolution import get_downsample_factor
from sacup.cli import factories
from sacup.models.initialization import create_segmenter
from sacup.training.batches import BatchSource
from sacup.training.config import MixConfig
from sacup.training.losses import CrossEntropyDiceLoss
from sacup.training.optimizers import Muon


def time_training(bench: Bench, *overrides: str) -> tuple[Path, float, float]:
    """The run directory, wall seconds and peak gigabytes of one `sacup train`."""
    output_override = f"output_dir={bench.scratch_directory / 'runs'}"
    seconds, peak_gigabytes, output = run_python(
        "-m", "sacup", "train", output_override, *bench.overrides, *overrides
    )
    return Path(output.rpartition("Run: ")[2].splitlines()[0]), seconds, peak_gigabytes


def compare_with_stock(bench: Bench) -> None:
    run_directory, seconds, peak_gigabytes = time_training(bench)
    result = json.loads((run_directory / "result.json").read_text())
    pixel_rate = result["train_pixels"] / result["seconds"]["train"]
    stock_rate = _measure_stock_rate(bench)
    rows: list[list[Any]] = [
        ["`sacup train`, validation included: kilopixels a second", pixel_rate / 1000],
        ["Stock float32 loop, no validation: kilopixels a second", stock_rate / 1000],
        ["Ratio", f"{pixel_rate / stock_rate:.2f}"],
        ["The whole command, seconds", seconds],
        ["Peak resident memory, GB", peak_gigabytes],
        ["Test mIoU", result["test"]["miou"]],
    ]
    print_table("Training", ["Measure", "Value"], rows)


def time_training_step(bench: Bench) -> None:
    devices.raise_malloc_thresholds()
    config = bench.compose_config("model.pretrained=false")
    recipe = factories.instantiate_group(config, "recipe")
    generator = bench.build_generator(config.augmentation.name)
    source = BatchSource(bench.frames, generator, MixConfig(**config.mix), recipe, 0, bench.device)
    segmenter = create_segmenter(
        factories.instantiate_group(config, "model"),
        bench.frames,
        255,
        0,
        shrink=get_downsample_factor(bench.frames, recipe.shrink),
        he_init=recipe.he_init,
        background_bias=recipe.background_bias,
    )
    optimizer = Muon(segmenter.to(bench.device), recipe.learning_rate, recipe.weight_decay)
    loss = CrossEntropyDiceLoss(recipe.dice)
    batch_indices = count()

    def run_step(is_mixed_precision: bool) -> None:
        optimizer.zero_grad()
        images, masks = source.get_batch(0)
        with torch.autocast(bench.device.type, torch.bfloat16, is_mixed_precision):
            logits = segmenter.forward_coarse(images)
        loss(logits, masks[:, :: segmenter.shrink, :: segmenter.shrink])["loss"].backward()
        optimizer.step()

    seconds = bench.time_calls(
        {
            "batch": lambda: source.get_batch(next(batch_indices) % 100 % source.total_steps),
            "step": lambda: run_step(devices.has_bf16(bench.device)),
            "float32": lambda: run_step(False),
        }
    )
    float32_rate = source.get_batch(0)[0].numel() / seconds["float32"]
    rows: list[list[Any]] = [
        ["A step, ms", 1000 * seconds["step"]],
        ["Sampling, synthesis and cropping, percent of it", 100 * seconds["batch"] / seconds["step"]],
        [
            "A step in float32, as a ratio to the stock loop",
            f"{float32_rate / _measure_stock_rate(bench):.2f}",
        ],
    ]
    print_table("One step", ["Measure", "Value"], rows)


def _measure_stock_rate(bench: Bench) -> float:
    frames = bench.frames
    output = run_python(stock.__file__, bench.device.type, len(frames.classes), *frames.sizes[0])[2]
    return float(output.split()[-1])
