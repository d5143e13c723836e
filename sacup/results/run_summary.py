"""The console summary and the return value of `sacup train` for a finished run."""

import json
import logging
from pathlib import Path
from typing import Any

from sacup.errors import StorageError
from sacup.io.atomic import RESULT_FILE
from sacup.results.score_table import format_scores

log = logging.getLogger(__name__)

_MIN_RELIABLE_TEST_FRAMES = 30


def _read_result(directory: Path) -> dict[str, Any]:
    path = directory / RESULT_FILE
    try:
        result = json.loads(path.read_bytes())
        return result | {key: result[key] for key in ("test", "val", "split")}
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{path} is damaged. Delete it, and the run will be repeated.") from error


def log_run_summary(directory: Path) -> None:
    result = _read_result(directory)
    log.info(f"\n{format_scores(result['test'])}\n" if result["test"] else result["test_skipped"])
    if 0 < (frame_count := len(result["split"]["test"])) < _MIN_RELIABLE_TEST_FRAMES:
        log.warning(
            f"A score on {frame_count} test frames is unreliable, and so is its interval. Average all folds "
            "(-m 'fold=range(5)'), and train the final model on every label with split=all."
        )


def read_validation_miou(directory: Path) -> float | None:
    return (_read_result(directory)["val"] or {}).get("miou")
