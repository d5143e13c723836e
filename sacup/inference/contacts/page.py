"""The self-contained HTML page of contacts, with a map of the sonar's track."""

import base64
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from pyproj import Proj

from sacup.visualization import PALETTE

MAX_PAGE_CONTACTS = 500

_MAP_WIDTH = 960
_MAP_HEIGHT = 440
_MAP_MARGIN = 40
_MIN_MAP_METRES = 10.0

type _Tracks = Mapping[str, Sequence[tuple[float, float]]]


def render_page(
    records: Sequence[Mapping[str, Any]],
    thumbnails: Sequence[bytes],
    tracks: _Tracks,
    sequences: Sequence[str],
    classes: Sequence[str],
) -> str:
    """Render the first `len(thumbnails)` records. `tracks` holds (longitude, latitude) points by sequence."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sacup.inference.contacts", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    contacts = [
        {**record, "jpeg": base64.b64encode(thumbnail).decode()}
        for record, thumbnail in zip(records, thumbnails, strict=False)
    ]
    return environment.get_template("page.html.jinja").render(
        contacts=contacts,
        contact_count=len(records),
        class_counts=Counter(record["class"] for record in records).most_common(),
        colours={name: "#" + PALETTE[index].tobytes().hex() for index, name in enumerate(classes)},
        sequences=sequences,
        map=_compute_map_layout(tracks, contacts) if tracks else None,
    )


def _compute_map_layout(tracks: _Tracks, contacts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return SVG coordinates, north up and with one scale on both axes."""
    georeferenced_contacts = [contact for contact in contacts if contact["latitude"] is not None]
    point_groups = [
        *tracks.values(),
        *([(contact["longitude"], contact["latitude"])] for contact in georeferenced_contacts),
    ]
    longitude, latitude = point_groups[0][0]
    projection = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")
    projected_groups = [np.column_stack(projection(*np.transpose(group))) for group in point_groups]
    projected_points = np.concatenate(projected_groups)
    size = np.array([_MAP_WIDTH, _MAP_HEIGHT])
    scale = ((size - 2 * _MAP_MARGIN) / np.ptp(projected_points, axis=0).clip(min=_MIN_MAP_METRES)).min()
    centre = (projected_points.min(axis=0) + projected_points.max(axis=0)) / 2
    points = [((group - centre) * [scale, -scale] + size / 2).round(1).tolist() for group in projected_groups]
    max_bar_metres = _MAP_WIDTH / 5 / scale
    magnitude = 10.0 ** math.floor(math.log10(max_bar_metres))
    bar_metres = max(step * magnitude for step in (1, 2, 5) if step * magnitude <= max_bar_metres)
    return {
        "width": _MAP_WIDTH,
        "height": _MAP_HEIGHT,
        "tracks": list(zip(tracks, points, strict=False)),
        # Reversed, so that the most confident contacts are drawn on top.
        "markers": list(
            zip(georeferenced_contacts, (group[0] for group in points[len(tracks) :]), strict=True)
        )[::-1],
        "bar_label": f"{bar_metres:,.10g} m",
        "bar_width": round(bar_metres * scale, 1),
    }
