"""Running the prediction pipeline, and reporting its counts, its files and the inputs that failed."""

import logging
import time
from collections.abc import Sequence

from sacup.data.frame_streams import InputFile
from sacup.errors import DatasetError
from sacup.inference.contacts import CONTACTS_FILE
from sacup.inference.conversion import InputConfig
from sacup.inference.ensemble import Ensemble
from sacup.inference.input_reader import InputReader
from sacup.inference.pipeline import OBJECTS_FILE, PredictionCounts, PredictionPipeline

log = logging.getLogger(__name__)

_MAX_LISTED_ERRORS = 10


def predict_and_summarize(
    pipeline: PredictionPipeline, inputs: Sequence[InputFile], ensemble: Ensemble, input_config: InputConfig
) -> None:
    """Predict every readable input, and then raise one `DatasetError` for the others."""
    start_time = time.perf_counter()
    reader = InputReader(inputs, ensemble, input_config)
    counts = pipeline.predict_inputs(reader)
    if counts.frames:
        _log_summary(counts, time.perf_counter() - start_time, pipeline)
    if errors := reader.errors:
        message_lines = [
            f"{len(errors)} of {len(inputs)} files could not be predicted in full:",
            *errors[:_MAX_LISTED_ERRORS],
        ]
        if len(errors) > _MAX_LISTED_ERRORS:
            message_lines.append(f"and {len(errors) - _MAX_LISTED_ERRORS} more.")
        raise DatasetError("\n  ".join(message_lines))


def _log_summary(counts: PredictionCounts, elapsed_seconds: float, pipeline: PredictionPipeline) -> None:
    object_summary = ", ".join(f"{name} {count}" for name, count in counts.objects.most_common())
    log.info(
        f"Frames: {counts.frames}, at {counts.frames / elapsed_seconds:.1f} a second. "
        f"Objects: {object_summary or 'none'}."
    )
    is_written = {
        "masks/": True,
        "overlays/": pipeline.config.overlays,
        OBJECTS_FILE: True,
        f"{CONTACTS_FILE} ({counts.contacts} contacts)": counts.contacts is not None,
        "videos/": pipeline.config.video and counts.contacts is not None,
    }
    log.info(
        f"Wrote {', '.join(name for name in is_written if is_written[name])} in {pipeline.outputs.directory}"
    )
    if counts.unlocated_objects:
        log.warning(
            f"{counts.unlocated_objects} objects have no bearing or range, because their frames show no fan. "
            "For polar or side-scan frames, specify the direction of increasing range, as in geometry=up."
        )
