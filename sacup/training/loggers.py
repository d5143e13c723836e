"""Lightning loggers. The local files are authoritative, so no logger may prompt for input or abort a run."""

import inspect
import logging
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning.loggers import Logger, TensorBoardLogger, WandbLogger

from sacup.data.frames import IGNORE
from sacup.errors import ConfigError
from sacup.io.atomic import write_text
from sacup.progress import MetricLogger

log = logging.getLogger(__name__)

_MAX_TAG_LENGTH = 64
_ONLINE_TIMEOUT_SECONDS = 30


class WandbRunLogger(WandbLogger):
    """Adds a stored run id, a fallback to offline mode, and a `<stage>/step` axis for each stage."""

    def log_hyperparams(self, params: Any) -> None:
        """Start the W&B run, or continue the one whose id is in `save_dir`."""
        arguments = self._wandb_init
        if arguments["mode"] == "offline":
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        del arguments["anonymous"]  # Lightning always passes it, and W&B warns that it has no effect
        if unknown_keys := arguments.keys() - inspect.signature(wandb.init).parameters.keys():
            raise ConfigError(f"logger.{min(unknown_keys)} is not an argument of WandbLogger or wandb.init.")
        # W&B cannot reuse a deleted run's id, so the id is random and not the run's hash.
        directory = Path(arguments["dir"])
        id_path = directory / "wandb" / "id"
        if not id_path.exists():
            write_text(id_path, secrets.token_hex(8))
        tags = [params[group] for group in ("data", "split", "augmentation", "model", "recipe")]
        tags += [f"fold{params['fold']}", *arguments["tags"]]
        arguments |= {
            "id": id_path.read_text().strip(),
            "name": arguments["name"] or directory.name,
            "job_type": "train",
            "tags": [tag[:_MAX_TAG_LENGTH] for tag in dict.fromkeys(tags) if tag],
            "config": params,
            "reinit": "create_new",
            "settings": wandb.Settings(silent=True, console="off", init_timeout=_ONLINE_TIMEOUT_SECONDS),
        }
        self.stages: set[str] = set()
        if arguments["mode"] == "online":
            try:
                if not wandb.login(prompt=False, verify=False):
                    raise wandb.Error("there is no API key (run `wandb login`)")
                self._experiment = wandb.init(**arguments)
            except wandb.Error as error:
                log.warning(f"W&B stays offline, because {error}. Upload the run later with `wandb sync`.")
                arguments["mode"] = "offline"
        self._experiment = self._experiment or wandb.init(**arguments)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        stages = {name.partition("/")[0] for name in metrics if "/" in name}
        for stage in stages - self.stages:
            self.experiment.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
        self.stages |= stages
        super().log_metrics({**metrics, **{f"{stage}/step": step for stage in stages}})


class LightningMetricLogger(MetricLogger):
    """Forwards scalars to any Lightning logger, and images to those that accept them."""

    def __init__(self, logger: Logger | None) -> None:
        self.logger = logger

    def log_scalars(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        if self.logger:
            self.logger.log_metrics({f"{stage}/{name}": value for name, value in values.items()}, step)
            self.logger.save()

    def log_image(self, stage: str, step: int, name: str, image: np.ndarray) -> None:
        if isinstance(self.logger, WandbLogger):
            self.logger.log_image(f"{stage}/{name}", [image], step)
        elif isinstance(self.logger, TensorBoardLogger):
            self.logger.experiment.add_image(f"{stage}/{name}", image, step, dataformats="HWC")

    def log_predictions(
        self, step: int, rows: Sequence[Sequence[np.ndarray]], classes: Sequence[str]
    ) -> None:
        """Log rows of image, labels and prediction as W&B's switchable mask overlays."""
        if not isinstance(self.logger, WandbLogger):
            return
        # W&B displays a list of images at one size.
        size = np.max([row[0].shape for row in rows], axis=0)
        rows = [
            [np.pad(array, [(0, padding) for padding in size - array.shape]) for array in row] for row in rows
        ]
        legend = {"class_labels": {**dict(enumerate(classes)), IGNORE: "ignored"}}
        masks = [
            {"labels": {"mask_data": labels, **legend}, "prediction": {"mask_data": prediction, **legend}}
            for _, labels, prediction in rows
        ]
        self.logger.log_image("test/predictions", [row[0] for row in rows], step, masks=masks)
