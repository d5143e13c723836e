"""Validated training settings: `recipe`, `mix`, `self_training`, `trainer`, `wandb` and `debug`."""

import math
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from sacup.config import BaseConfig, Fraction

_WARMUP_FRACTION = 0.1
_UNSUPPORTED_TRAINER_ARGUMENTS = {
    "recipe.epochs or trainer.max_steps": ("max_epochs", "min_epochs", "limit_train_batches"),
    "recipe.validations": ("val_check_interval", "check_val_every_n_epoch"),
    "debug.frames": ("limit_val_batches", "limit_test_batches", "limit_predict_batches"),
    "debug=one_batch": ("fast_dev_run", "num_sanity_val_steps"),
    "debug=overfit": ("overfit_batches",),
    "the callbacks group": ("callbacks", "plugins", "enable_checkpointing"),
    "the logger group": ("logger", "barebones"),
    "output_dir": ("default_root_dir",),
    "trainer.devices": ("num_nodes", "use_distributed_sampler"),
    "recipe.fresh": ("reload_dataloaders_every_n_epochs",),
}


class RecipeConfig(BaseConfig):
    name: str
    steps: PositiveInt | None
    """Takes precedence over `epochs`."""
    epochs: PositiveInt | None
    batch: int = Field(ge=2)
    shrink: Literal["auto", 1, 2]
    crop: Literal["auto"] | Annotated[int, Field(ge=32)] | None
    near_objects: Fraction
    wide_finish: Fraction
    real_finish: bool
    balance_classes: bool
    fresh: bool
    muon: bool
    learning_rate: float = Field(gt=0)
    one_cycle: bool
    decay: Fraction
    weight_decay: float = Field(ge=0)
    dice: float = Field(ge=0)
    he_init: bool
    background_bias: float
    validations: PositiveInt | None
    pretrained: bool
    unet_decoder: list[NonNegativeInt]
    gans: Literal["fast", "paper"]

    @model_validator(mode="after")
    def _require_length(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise ValueError("set recipe.steps or recipe.epochs")
        return self

    def get_total_steps(self, epoch_steps: int) -> int:
        return self.steps or (self.epochs or 0) * epoch_steps

    def get_validation_steps(self, epoch_steps: int) -> set[int]:
        """The step counts after which to validate."""
        total_steps = self.get_total_steps(epoch_steps)
        if self.validations is None:
            return {*range(epoch_steps, total_steps, epoch_steps), total_steps}
        return {math.ceil(total_steps * (index + 1) / self.validations) for index in range(self.validations)}

    def get_lr_multiplier(self, step: int, epoch_steps: int) -> float:
        """A function of `step` alone, so that a resumed run needs no scheduler state."""
        multiplier = self.decay ** (step // epoch_steps)
        if not self.one_cycle:
            return multiplier
        offset = (step + 0.5) / self.get_total_steps(epoch_steps) - _WARMUP_FRACTION
        phase = offset / (_WARMUP_FRACTION if offset < 0 else 1 - _WARMUP_FRACTION)
        return multiplier * (1 + math.cos(math.pi * phase)) / 2


class MixConfig(BaseConfig):
    """Multiples of the training set's size."""

    real: float = Field(ge=0)
    synthetic: float = Field(ge=0)

    @model_validator(mode="after")
    def _require_frames(self) -> Self:
        if not self.real + self.synthetic:
            raise ValueError("mix.real and mix.synthetic cannot both be 0")
        return self


class SelfTrainingConfig(BaseConfig):
    rounds: NonNegativeInt
    start: float = Field(gt=0, lt=1)
    unlabeled_fraction: float = Field(gt=0, lt=1)
    min_confidence: Fraction
    teacher_decay: Fraction
    max_pixels: PositiveInt

    def get_round_index(self, step: int, total_steps: int) -> int:
        """Negative before the first round. The rounds divide the steps after `start` equally."""
        return math.floor(self.rounds * (step / total_steps - self.start) / (1 - self.start))


class TrainerConfig(BaseConfig):
    """The `Trainer` arguments that sacup reads too. Lightning validates the others."""

    model_config = ConfigDict(extra="allow")

    accelerator: str
    devices: PositiveInt
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", 32, "bf16", 16]
    max_steps: PositiveInt | None
    accumulate_grad_batches: PositiveInt
    log_every_n_steps: PositiveInt
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] = "auto"

    @model_validator(mode="after")
    def _reject_unsupported_arguments(self) -> Self:
        for replacement, names in _UNSUPPORTED_TRAINER_ARGUMENTS.items():
            for name in self.model_fields_set.intersection(names):
                raise ValueError(f"trainer.{name} is not supported. Use {replacement}")
        return self


class WandbConfig(BaseConfig):
    mode: Literal["offline", "online", "disabled"]
    project: str = Field(max_length=128)
    entity: str | None
    group: str
    tags: list[str]

    @field_validator("project")
    @classmethod
    def _validate_project(cls, project: str) -> str:
        if set(project) & set("/\\#?%:"):
            raise ValueError("a team belongs in wandb.entity: the project name must not contain / \\ # ? % :")
        return project


class DebugConfig(BaseConfig):
    steps: PositiveInt | None
    frames: PositiveInt | None
    overfit: bool
    profile: bool

    @property
    def is_active(self) -> bool:
        return any(self.model_dump().values())
