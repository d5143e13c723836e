"""The outputs of `sacup inspect`: the page, the JSON record, the exclusion list and the summary."""

import json
import logging
from pathlib import Path

from sacup.data.datasets.base import Dataset
from sacup.data.scenes import SceneGroups
from sacup.data.splits import Splitter
from sacup.errors import ConfigError
from sacup.io.atomic import write_text
from sacup.results import inspection_page
from sacup.results.document import write_document_files
from sacup.results.inspection import Inspection

log = logging.getLogger(__name__)


def write_inspection(
    dataset: Dataset,
    data_name: str,
    scenes: SceneGroups,
    splitter: Splitter,
    fold_index: int,
    image_count: int,
    output_directory: Path,
) -> None:
    """Inspect one fold of `dataset`. The page shows at most `image_count` suspect frames."""
    try:
        fold = splitter.make_fold(dataset, scenes, fold_index)
        subsets = {"train": fold.train, "val": fold.val, "test": fold.test}
        split_note = f"Split: {splitter.name}, fold {fold_index}."
    except ConfigError as error:
        # Data that is too small to split is still described, unless a specific fold was requested.
        if fold_index:
            raise
        subsets = None
        split_note = f"The data is described whole, since it cannot be split. {error}"
    log.info(split_note)

    inspection = Inspection.from_dataset(dataset, scenes, subsets)
    notes = [*dataset.notes, split_note]
    document = inspection_page.build_document(inspection, data_name, notes, image_count)
    record_json = json.dumps(inspection.build_record(), indent=1, allow_nan=False) + "\n"
    write_document_files(
        output_directory, {"inspect.html": document.render_html(), "inspect.json": record_json.encode()}
    )
    # Runs depend on this list, so it is named by the content digest and never overwritten.
    exclusion_path = output_directory / f"exclude-{dataset.frames.digest[:8]}.txt"
    if not exclusion_path.exists():
        write_text(exclusion_path, inspection.format_exclusion_list())

    log.info(inspection_page.format_summary(inspection))
    for message in (*inspection.statistics.format_notes(), *inspection_page.list_warnings(inspection)):
        log.info(message)
    log.info("Wrote %s and inspect.json.", output_directory / "inspect.html")
    if inspection.audit.suspects:
        log.info("Review the suspect frames there. To exclude them, add data.exclude=%s", exclusion_path)
