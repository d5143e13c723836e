from dataclasses import replace

import numpy as np
import pytest
import torch

from sacup.augmentations.generative.depth_renderer import DepthRenderer
from sacup.augmentations.generative.pix2pix import MaskToSonar
from sacup.augmentations.generative.sim2real import DepthToSonar
from sacup.augmentations.inpainting.pix2pix import InpaintingProblem
from sacup.config import load_defaults
from sacup.errors import ConfigError, TrainingError
from sacup.io.cache import Cache
from sacup.models.gan import task
from sacup.models.gan.base import FULL_WINDOW, GanBatch
from sacup.models.gan.layers import Noise
from sacup.models.gan.training import Translator
from sacup.progress import MetricLogger

CPU = torch.device("cpu")
GAN_NAMES = {"sacup": "inpainter", "pix2pix": "pix2pix", "sim2real": "cut"}


class RecordingLogger(MetricLogger):
    def __init__(self, failure_step=None):
        self.failure_step = failure_step
        self.steps = set()
        self.values = {}
        self.images = []

    def log_scalars(self, stage, step, values):
        if step == self.failure_step:
            raise InterruptedError
        self.steps.add(step)
        self.values |= values

    def log_image(self, stage, step, name, image):
        self.images.append(image)


@pytest.fixture(scope="module")
def create_problem(create_group, frames):
    training_frames = frames.take(range(8))

    def create_small_problem(name, recipe="fast", **overrides):
        augmentation = create_group("augmentation", f"augmentation={name}", f"recipe={recipe}")
        settings = augmentation.gan.model_copy(update={"steps": 2, "width": 4, **overrides})
        if name == "sim2real":
            return DepthToSonar(DepthRenderer(training_frames, augmentation.models), settings)
        return (InpaintingProblem if name == "sacup" else MaskToSonar)(training_frames, settings)

    return create_small_problem


def train_gan(problem, cache_directory=None, logger=None, device=CPU):
    return Translator(problem, Cache(cache_directory), device, logger or MetricLogger()).get_trained_gan()


def have_equal_weights(first, second):
    return all(map(torch.equal, first.generator.parameters(), second.generator.parameters(), strict=True))


@pytest.mark.parametrize("name", GAN_NAMES)
@pytest.mark.parametrize(
    ("override", "preset"),
    [
        ("recipe=fast", "fast"),
        ("recipe=paper", "paper"),
        ("recipe=lee", "paper"),
        ("recipe.gans=paper", "paper"),
    ],
)
def test_recipe_selects_gan_preset(create_group, name, override, preset):
    preset_name = f"{GAN_NAMES[name]}-{preset}"
    settings = create_group("augmentation", f"augmentation={name}", override).gan
    assert settings.model_dump(mode="json") == {"name": preset_name, **load_defaults(f"gan/{preset_name}")}


def test_gan_config_without_steps_or_epochs_raises(create_group):
    with pytest.raises(ConfigError, match="steps or epochs"):
        create_group("augmentation", "augmentation=sacup", "augmentation.gan.steps=null")


@pytest.mark.parametrize(("name", "is_legacy"), [("pix2pix", False), ("sim2real", False), ("pix2pix", True)])
def test_resumed_training_equals_uninterrupted_training(
    create_problem, name, is_legacy, tmp_path, monkeypatch
):
    monkeypatch.setattr(task, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    problem = create_problem(name, steps=5)
    with pytest.raises(InterruptedError):
        train_gan(problem, tmp_path, RecordingLogger(failure_step=3))
    (path,) = tmp_path.glob("*.resume")
    if is_legacy:
        state = torch.load(path, weights_only=True)
        weights = {key.removeprefix("gan."): value for key, value in state["state_dict"].items()}
        torch.save({"step": 2, "weights": weights, "optimisers": state["optimizer_states"]}, path)
    logger = RecordingLogger()
    assert have_equal_weights(train_gan(problem, tmp_path, logger), train_gan(problem))
    assert logger.steps == {3, 4, 5}
    assert not path.exists()


def test_corrupt_checkpoint_is_discarded(create_problem, tmp_path):
    problem = create_problem("pix2pix")
    Cache(tmp_path).get_resume_path(problem.key).write_bytes(b"truncated")
    assert have_equal_weights(train_gan(problem, tmp_path), train_gan(problem))


def test_training_logs_once_and_is_then_cached(create_problem, tmp_path):
    problem = create_problem("sacup")
    cache_miss_logger = RecordingLogger()
    cache_hit_logger = RecordingLogger()
    assert have_equal_weights(
        *(train_gan(problem, tmp_path, logger) for logger in (cache_miss_logger, cache_hit_logger))
    )
    assert {"discriminator_loss", "content_loss", "val_error", "val_speckle"} <= set(cache_miss_logger.values)
    assert cache_miss_logger.images[0].dtype == np.uint8
    assert (tmp_path / f"{problem.key}.png").exists()
    assert not cache_hit_logger.steps


def test_validation_frames_do_not_affect_weights(create_problem):
    problem = create_problem("pix2pix", steps=4)
    images = problem.frames.images.clone()
    images[problem.validation_indices] //= 2
    altered_problem = MaskToSonar(replace(problem.frames, images=images), problem.settings)
    assert problem.validation_indices
    assert have_equal_weights(train_gan(problem), train_gan(altered_problem))


def test_training_on_one_frame_skips_validation(create_problem):
    problem = create_problem("pix2pix")
    logger = RecordingLogger()
    train_gan(MaskToSonar(problem.frames.take([0]), problem.settings), logger=logger)
    assert logger.steps == {1, 2}
    assert not logger.images


def test_non_finite_loss_raises_and_caches_nothing(create_problem, tmp_path):
    with pytest.raises(TrainingError, match=r"augmentation\.gan\.rate"):
        train_gan(create_problem("pix2pix", rate=1e30), tmp_path)
    assert not list(tmp_path.glob("*.pt"))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", ["pix2pix", "sim2real"])
def test_generated_image_depends_on_seed_and_not_on_batch(create_problem, name, recipe):
    problem = create_problem(name, recipe, depth=4)
    gan = problem.create_gan(60, 30).eval().requires_grad_(False)
    examples = [problem.create_examples(index, np.random.default_rng(0))[0] for index in range(8)]

    def generate_images(examples, seeds):
        return gan(
            GanBatch.from_examples(examples, [FULL_WINDOW] * len(examples), gan.stride, CPU), Noise(seeds)
        )

    unbatched = generate_images([examples[5]], [5])
    torch.testing.assert_close(generate_images(examples, range(8))[5:6], unbatched, atol=1e-4, rtol=0)
    # As published, CUT has no noise.
    is_deterministic = (name, recipe) == ("sim2real", "paper")
    assert torch.equal(unbatched, generate_images([examples[5]], [6])) == is_deterministic


def test_patch_nce_is_lower_for_aligned_output_than_for_flipped_output(create_problem):
    problem = create_problem("sim2real", width=8)
    gan = problem.initialize_gan(60, 30, CPU)
    examples = problem.create_examples(0, np.random.default_rng(0))
    batch = GanBatch.from_examples(examples, [FULL_WINDOW] * 2, gan.stride, CPU)
    features = gan.generator.encode_image(gan.standardize_image(batch.source))
    losses = []
    for output in (batch.source, batch.source.flip(2)):
        gan._translate_batch = lambda *_, output=output: (output, features)
        losses.append(gan.run_generator(batch, Noise([0, 1])).content_loss.item())
    assert losses[0] < 0.7 * losses[1]


def test_training_lowers_validation_error(create_problem):
    errors = []
    for steps in (1, 60):
        logger = RecordingLogger()
        problem = create_problem("pix2pix", "paper", steps=steps, width=8, depth=3, resize=None, rate=2e-3)
        train_gan(problem, logger=logger)
        errors.append(logger.values["val_error"])
    assert errors[1] < 0.9 * errors[0]


@pytest.mark.parametrize(("name", "expected_millions"), [("pix2pix", 54.4), ("sim2real", 11.4)])
def test_paper_generator_has_published_size_and_trains(create_problem, name, expected_millions):
    gan = train_gan(create_problem(name, "paper", steps=1, width=64, resize=None))
    parameter_count = sum(weight.numel() for weight in gan.generator.parameters())
    assert parameter_count / 1e6 == pytest.approx(expected_millions, abs=0.35)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", GAN_NAMES)
def test_gpu_training_gives_finite_validation_scores(create_problem, name, tmp_path):
    logger = RecordingLogger()
    gan = train_gan(create_problem(name), tmp_path, logger, torch.device("cuda"))
    assert next(gan.generator.parameters()).is_cuda
    assert np.isfinite(logger.values["val_error"])
