import csv
import json

import numpy as np
import pytest
import yaml
from PIL import Image

from sacup.results.settings import flatten_config

BASE_CONFIG = {
    "data": {"name": "harbour", "root": "frames"},
    "split": {"name": "scene", "folds": 5, "train_fraction": 1.0, "conditions": None},
    "model": {"name": "unet", "encoder": "resnet18", "pretrained": True},
    "recipe": {"name": "fast", "steps": 100},
    "mix": {"real": 1.0, "synthetic": 1.0},
    "wandb": {"mode": "offline"},
}
CLASSES = ("background", "tire")


class RunWriter:
    """Writes run directories with specified scores, in the format of docs/formats.md."""

    def __init__(self, directory):
        self.directory = directory
        self.run_count = 0

    def add_run(self, method, miou, fold=0, seed=0, settings=(), classes=CLASSES, **result_overrides):
        """`settings` are dotted config keys. `test` and `split` are merged into their sections."""
        defaults = flatten_config(BASE_CONFIG) | {"augmentation.name": method, "fold": fold, "seed": seed}
        if method == "baseline":
            defaults["mix.synthetic"] = 0.0
        if method == "sacup":
            defaults |= {"augmentation.adjust_brightness": True, "augmentation.shadow": True}
        config = {}
        for key, value in (defaults | dict(settings)).items():
            *groups, name = key.split(".")
            node = config
            for group in groups:
                node = node.setdefault(group, {})
            node[name] = value
        frame_names = np.roll([f"frame-{index}" for index in range(50)], 10 * fold).tolist()
        self.run_count += 1
        run_directory = self.directory / f"{method}-{self.run_count}"
        (run_directory / "pictures").mkdir(parents=True)
        Image.new("RGB", (96, 48), (self.run_count, 90, 90)).save(run_directory / "pictures/worst-0.jpg")
        worst_predictions = [{"frame": frame_names[0], "miou": miou / 2, "picture": "pictures/worst-0.jpg"}]
        result = {
            "format": 1,
            "classes": classes,
            "data_digest": "0123456789abcdef",
            "split": {
                "test": frame_names[:10],
                "val": frame_names[10:20],
                "train": frame_names[20:],
                "twins": 0,
            },
            "test": self.make_scores(miou, classes) | {"worst": worst_predictions},
            "nearest_mask": self.make_scores(40.0 + fold, classes),
            "history": [
                {"step": step, "loss": 10 / step, "val_miou": miou - 100 / step} for step in (50, 100)
            ],
            "seconds": {"total": 90.0},
            "config": config,
        }
        for key, value in result_overrides.items():
            result[key] = result[key] | value if value and key in ("test", "split") else value
        (run_directory / "config.yaml").write_text(yaml.safe_dump(config))
        (run_directory / "result.json").write_text(json.dumps(result))
        return run_directory

    @staticmethod
    def make_scores(miou, classes=CLASSES):
        return {"miou": miou, "mean_accuracy": miou + 5, "iou": dict.fromkeys(classes, miou)}


class ReportFiles:
    def __init__(self, directory):
        self.directory = directory
        self.html = (directory / "report.html").read_text()

    def read_table(self, name):
        with (self.directory / "tables" / f"{name}.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def read_column(self, name, column):
        return [row[column] for row in self.read_table(name)]

    @property
    def plot_names(self):
        return {path.stem for path in self.directory.glob("plots/*.svg")}


@pytest.fixture
def runs(tmp_path):
    return RunWriter(tmp_path / "runs")


@pytest.fixture
def create_report(run_sacup, runs, tmp_path):
    def run_report(*overrides):
        assert run_sacup("report", f"runs={runs.directory}", f"output_dir={tmp_path}", *overrides) == 0
        return ReportFiles(tmp_path)

    return run_report
