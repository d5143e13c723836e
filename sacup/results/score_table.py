"""The table of test scores that `train` and `evaluate` print."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

_OBJECT_METRICS = {"precision": "Object precision", "recall": "Object recall", "f1": "Object F1"}


def format_scores(scores: Mapping[str, Any]) -> str:
    """Format the `test` section of a `result.json` for a terminal. Only `iou` and `miou` are required."""
    object_scores = scores.get("objects") or {}
    metrics = _OBJECT_METRICS if object_scores else {}
    class_rows = [
        [
            name,
            "absent" if iou is None else _format_score(iou),
            *(_format_score((object_scores.get(name) or {}).get(metric)) for metric in metrics),
        ]
        for name, iou in scores["iou"].items()
    ]
    interval = scores.get("miou_interval")
    conditions = scores.get("conditions") or {}
    summary_rows = [
        ("mIoU", _format_score(scores["miou"])),
        ("95% interval", interval and " to ".join(map(_format_score, interval))),
        ("Mean accuracy", _format_score(scores.get("mean_accuracy"))),
        *((f"mIoU in {name}", _format_score(subset["miou"])) for name, subset in conditions.items()),
        ("False alarms per frame", _format_score(scores.get("false_alarms_per_frame"))),
    ]
    headers = ["Class", "Test IoU", *metrics.values()]
    alignment = ["left", *["right"] * (len(headers) - 1)]
    class_table = tabulate(class_rows, headers, "plain", disable_numparse=True, colalign=alignment)
    summary_table = tabulate([row for row in summary_rows if row[1]], tablefmt="plain", disable_numparse=True)
    return f"{class_table}\n\n{summary_table}"


def _format_score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"
