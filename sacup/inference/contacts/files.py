"""contacts.csv, contacts.geojson, contacts.html and the thumbnails."""

import csv
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sacup.inference.contacts.page import MAX_PAGE_CONTACTS, render_page
from sacup.io.output_directory import OutputDirectory

if TYPE_CHECKING:
    from sacup.inference.tracking import Contact, ContactTracker

CONTACTS_FILE = "contacts.csv"
GEOJSON_FILE = "contacts.geojson"
PAGE_FILE = "contacts.html"
THUMBNAILS_DIRECTORY = "contacts"

COLUMNS = (
    "id", "class", "confidence", "first_seconds", "last_seconds", "seconds", "time", "range_metres",
    "bearing_degrees", "length_metres", "width_metres", "latitude", "longitude", "length_pixels",
    "width_pixels", "frame_count", "frame", "row", "column", "file", "thumbnail",
)  # fmt: skip
_DECIMALS = {"latitude": 7, "longitude": 7, "bearing_degrees": 2} | dict.fromkeys(
    ("length_pixels", "width_pixels", "row", "column"), 1
)
_DEFAULT_DECIMALS = 3

type Record = dict[str, Any]


def list_contact_files(directory: Path) -> list[Path]:
    """Return the paths that `write_contact_files` may replace, for `OutputDirectory.claim`."""
    thumbnails = (directory / THUMBNAILS_DIRECTORY).glob("[0-9]*.jpg")
    return [directory / CONTACTS_FILE, directory / GEOJSON_FILE, directory / PAGE_FILE, *thumbnails]


def write_contact_files(tracker: ContactTracker, outputs: OutputDirectory) -> int | None:
    """Finish `tracker` and write its files. Return the contact count, or None if it has no sequence."""
    if not tracker.tracks:
        return None
    directory = outputs.directory
    contacts = tracker.finish()
    records = [
        _create_record(contact_id, contact, tracker.classes) for contact_id, contact in enumerate(contacts, 1)
    ]
    tracks = {name: track.points for name, track in tracker.tracks.items() if track.points}
    stale_paths = set(list_contact_files(directory))
    outputs.claim(stale_paths)
    for record, contact in zip(records, contacts, strict=True):
        outputs.write(directory / record["thumbnail"], tracker.read_thumbnail(contact))
        stale_paths.discard(directory / record["thumbnail"])
    _write_csv(outputs, records)
    thumbnails = [tracker.read_thumbnail(contact) for contact in contacts[:MAX_PAGE_CONTACTS]]
    page_html = render_page(records, thumbnails, tracks, list(tracker.tracks), tracker.classes)
    outputs.write(directory / PAGE_FILE, page_html.encode(errors="replace"))
    stale_paths -= {directory / CONTACTS_FILE, directory / PAGE_FILE}
    if tracks:
        outputs.write_json(directory / GEOJSON_FILE, _create_geojson(records))
        stale_paths.remove(directory / GEOJSON_FILE)
    for path in stale_paths:  # They describe an earlier contact list.
        path.unlink(missing_ok=True)
    return len(records)


def _create_record(contact_id: int, contact: Contact, classes: Sequence[str]) -> Record:
    seconds = contact.measurement.seconds
    iso_time = None
    if contact.start_time is not None and seconds is not None:
        # Sonars do not record a time zone, so none is written.
        timestamp = datetime.fromtimestamp(contact.start_time + seconds, UTC).replace(tzinfo=None)
        iso_time = timestamp.isoformat(timespec="milliseconds")
    values = vars(contact) | vars(contact.measurement)
    values |= {
        "id": contact_id,
        "class": classes[contact.class_index],
        "confidence": contact.confidence,
        "time": iso_time,
        "frame": contact.frame_name,
        "row": contact.centre[0],
        "column": contact.centre[1],
        "file": str(contact.file),
        "thumbnail": f"{THUMBNAILS_DIRECTORY}/{contact_id:06d}.jpg",
    }
    return {
        key: round(float(value), _DECIMALS.get(key, _DEFAULT_DECIMALS)) if isinstance(value, float) else value
        for key in COLUMNS
        for value in [values[key]]
    }


def _write_csv(outputs: OutputDirectory, records: list[Record]) -> None:
    with (
        outputs.write_atomically(outputs.directory / CONTACTS_FILE) as path,
        path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(map(_escape_formula, record.values()) for record in records)


def _escape_formula(value: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate with an apostrophe."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def _create_geojson(records: list[Record]) -> Record:
    features = [
        {
            "type": "Feature",
            "id": record["id"],
            "geometry": {"type": "Point", "coordinates": [record["longitude"], record["latitude"]]},
            "properties": record,
        }
        for record in records
        if record["latitude"] is not None
    ]
    return {"type": "FeatureCollection", "features": features}
