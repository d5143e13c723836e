"""A segmentation network with its preprocessing, class names and training profile, and its file format."""

import logging
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn
from torch.nn import functional

from sacup.config import BaseConfig
from sacup.errors import ConfigError, StorageError
from sacup.io import serialization
from sacup.models.networks import build_custom_network, build_standard_network, summarize_error
from sacup.models.profile import TrainingProfile
from sacup.models.transfer import match_class_names, transfer_weights
from sacup.sonar.upsampling import upsample_bilinear

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
MODEL_FILE = "model.pt"
STRIDE = 32

# Hydra parses a directory name such as 2024 as a number, and does not expand ~.
type RunPath = Annotated[Path, BeforeValidator(lambda value: Path(str(value)).expanduser())]


class ModelConfig(BaseConfig):
    """The settings in `conf/model`."""

    name: str
    encoder: str | None
    pretrained: bool
    options: dict[str, Any]
    """Keyword arguments of the network's constructor."""
    network: str | None = None
    """The import path of a user's `nn.Module` subclass."""
    init_from: RunPath | None = Field(default=None, exclude=True)

    def build(self, class_count: int) -> nn.Module:
        """Build a network from float (B, 1, H, W) to logits (B, class_count, H, W)."""
        if self.network is not None:
            return build_custom_network(self.network, class_count, self.options)
        pretrained = self.pretrained and self.init_from is None
        return build_standard_network(self.name, str(self.encoder), pretrained, class_count, self.options)

    def format_overrides(self) -> str:
        """Return the overrides that select this architecture, for messages."""
        if self.network is not None:
            return f"model.network={self.network}"
        return f"model={self.name} model.encoder={self.encoder}"


def get_model_path(run: Path) -> Path:
    """Return the model file of `run`, which is a run directory or that file itself."""
    path = run if run.is_file() else run / MODEL_FILE
    if not path.is_file():
        raise StorageError(
            f"{run} has no {MODEL_FILE}. Specify the run directory that `sacup train` printed."
        )
    return path


class Segmenter(nn.Module):
    """Maps grey levels (B, H, W) of any size, 0 to 255, to logits (B, classes, H, W).

    The network's input is the mean of each `shrink` x `shrink` pixels.
    """

    def __init__(
        self,
        architecture: ModelConfig,
        classes: Sequence[str],
        mean: float,
        std: float,
        white_level: int,
        shrink: int = 1,
    ) -> None:
        super().__init__()
        if type(architecture).build is not ModelConfig.build:
            raise ConfigError(
                f"{MODEL_FILE} cannot record a network built by {type(architecture).__name__}. "
                "Name its nn.Module subclass in model.network, with model=custom."
            )
        self.architecture = architecture
        self.classes = tuple(classes)
        self.mean = mean
        self.std = std
        self.white_level = white_level
        self.shrink = shrink
        self.profile: TrainingProfile | None = None
        self._source_profiles: list[TrainingProfile | None] = []
        self.network = architecture.build(len(classes))
        self.network.to(memory_format=torch.channels_last)
        self._validate_network()

    @property
    def head(self) -> nn.Conv2d | nn.ConvTranspose2d | nn.Linear | None:
        """The last layer with one output per class, if there is one."""
        for layer in reversed(list(self.modules())):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.out_channels == len(self.classes):
                return layer
            if isinstance(layer, nn.Linear) and layer.out_features == len(self.classes):
                return layer
        return None

    @property
    def stride(self) -> int:
        """The side of a cell of the deepest feature map, in frame pixels."""
        # PAN's pyramid pools its deepest features three more times.
        return self.shrink * (4 * STRIDE if self.architecture.name == "pan" else STRIDE)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.forward_coarse(images)
        if self.shrink == 1:
            return logits
        return upsample_bilinear(logits, self.shrink, (images.shape[1], images.shape[2]))

    def forward_coarse(self, images: Tensor) -> Tensor:
        """Return the logits of `images[:, ::shrink, ::shrink]`, which is all that training needs."""
        row_count, column_count = ((side + self.shrink - 1) // self.shrink for side in images.shape[-2:])
        return self.network(self.preprocess_images(images))[..., :row_count, :column_count]

    def preprocess_images(self, images: Tensor) -> Tensor:
        """Pad to the stride, downsample and normalise. Returns the network's input (B, 1, h, w)."""
        height, width = images.shape[-2:]
        padded = functional.pad(images.float(), (0, -width % self.stride, 0, -height % self.stride))
        pooled = padded if self.shrink == 1 else functional.avg_pool2d(padded[:, None], self.shrink)[:, 0]
        # Built through (B, H, W, 1), so that the single channel has channels-last strides.
        return ((pooled - self.mean) / self.std)[..., None].permute(0, 3, 1, 2)

    def _validate_network(self) -> None:
        """Raise a `ConfigError` unless the network maps a small non-square input to logits of its size."""
        images = torch.zeros(1, 2 * self.stride, 3 * self.stride)
        training_modes = {module: module.training for module in self.modules()}
        prefix = self.architecture.format_overrides()
        try:
            with torch.no_grad(), torch.random.fork_rng([]):
                inputs = self.preprocess_images(images)
                logits = self.network.eval()(inputs)
        except (AssertionError, RuntimeError, ValueError, TypeError, LookupError) as error:
            raise ConfigError(
                f"{prefix} does not accept single-channel frames of every size ({summarize_error(error)}). "
                "Choose one that does, such as model=unet model.encoder=resnet18."
            ) from error
        for module, is_training in training_modes.items():
            module.training = is_training
        expected = (1, len(self.classes), *inputs.shape[2:])
        actual = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        if actual != expected:
            raise ConfigError(f"{prefix} must map {tuple(inputs.shape)} to logits {expected}, not {actual}.")

    def load_pretrained(self, run: Path) -> None:
        """Copy the weights of `run`, matching classes by name. A new class keeps its initial weights."""
        try:
            source = Segmenter.load(run)
        except StorageError as error:
            raise ConfigError(f"model.init_from: {error}") from error
        matches = match_class_names(self.classes, source.classes)
        source_indices = [None if name is None else source.classes.index(name) for name in matches.values()]
        with torch.random.fork_rng([]):
            reference = self.architecture.model_copy(update={"pretrained": False}).build(
                len(self.classes) + 1
            )
        try:
            weights = transfer_weights(
                source.network.state_dict(), self.network.state_dict(), reference.state_dict(), source_indices
            )
        except ValueError as error:
            raise ConfigError(
                f"model.init_from={run} has another architecture than this run ({error}). It was trained "
                f"with {source.architecture.format_overrides()} "
                f"and model.options={source.architecture.options}."
            ) from error
        self.network.load_state_dict(weights)
        self._source_profiles = [source.profile]
        new_classes = [name for name, match in matches.items() if match is None]
        log.info(f"Initialised from {run}. New classes: {', '.join(new_classes) or 'none'}.")

    def save(self, run: Path) -> None:
        profile = self.profile and reduce(
            TrainingProfile.inherit_signatures, self._source_profiles, self.profile
        )
        state = {
            "format": FORMAT_VERSION,
            "architecture": self.architecture.model_dump(),
            "classes": list(self.classes),
            "mean": self.mean,
            "std": self.std,
            "white_level": self.white_level,
            "shrink": self.shrink,
            "profile": profile and profile.state_dict(),
            "weights": self.network.state_dict(),
        }
        serialization.save_state(run / MODEL_FILE, state)

    @classmethod
    def load(cls, run: Path) -> Segmenter:
        """Load the model of a finished run, on the CPU and in evaluation mode."""
        path = get_model_path(run)
        state = serialization.load_state(path, hint="Copy it again, or delete it and repeat `sacup train`.")
        if not isinstance(state, dict) or not {"format", "architecture", "weights"} <= state.keys():
            raise StorageError(f"{path} is not a model file that `sacup train` wrote.")
        if state["format"] not in range(1, FORMAT_VERSION + 1):
            raise StorageError(f"{path} has format {state['format']}, not {FORMAT_VERSION}. Upgrade sacup.")
        # Format 2 added `shrink`, and format 3 `profile`.
        state = {"shrink": 1, "profile": None} | state
        architecture = ModelConfig(**{**state["architecture"], "pretrained": False})
        arguments = (state[key] for key in ("classes", "mean", "std", "white_level", "shrink"))
        with torch.random.fork_rng([]):
            segmenter = cls(architecture, *arguments)
        try:
            segmenter.network.load_state_dict(state["weights"])
        except RuntimeError as error:
            raise StorageError(
                f"The weights in {path} do not match {architecture.format_overrides()}. Restore the version "
                "of that network's code that it was trained with."
            ) from error
        if state["profile"] is not None:
            segmenter.profile = TrainingProfile.from_state_dict(state["profile"])
        return segmenter.eval()
