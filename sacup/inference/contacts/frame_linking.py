"""Linking of regions across the frames of a forward-looking sonar or a video.

Positions are metres from the sonar where the scale is known, which is invariant to the range setting.
Otherwise they are pixels. Distances in the constants are fractions of the frame's longer side.
"""

import math

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.inference.contacts.assignment import assign_detections, compute_penalties, estimate_sonar_motion
from sacup.inference.contacts.contact import LinkedObject
from sacup.inference.contacts.frame_tracks import (
    MAX_GAP_SECONDS,
    MIN_DETECTION_COUNT,
    MIN_GAP_FRAMES,
    VELOCITY_GAIN,
    Detection,
    Track,
    add_detection,
    is_expired,
    measure_edge_distances,
    summarize_track,
    update_velocity,
)
from sacup.inference.contacts.regions import Region, measure_rectangle
from sacup.sonar.geometry import Fan

_DISCONTINUITY_SECONDS = 10.0
_DEFAULT_FRAME_SECONDS = 0.1
_SLOW_FRAME_SECONDS = 1.0

_POSITION_TOLERANCE = 0.015
_MAX_UNPREDICTED_STEP = 0.12
_MAX_MOTION_ANCHORS = 12


class FrameLinker:
    """Constant-velocity tracks, corrected for the sonar's own motion, with optimal assignment."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._frame_count = 0
        self._previous_seconds: float | None = None
        self._interval = _DEFAULT_FRAME_SECONDS
        self._origin = 0j
        self._scale = 1.0

    def update(self, frame: StreamedFrame, regions: list[Region]) -> list[LinkedObject]:
        """Add the next frame, and return the objects whose tracks have ended."""
        if frame.seconds is not None and self._previous_seconds is not None:
            self._interval = abs(frame.seconds - self._previous_seconds) or self._interval
        self._previous_seconds = frame.seconds
        ended_objects = self.flush() if self._interval > _DISCONTINUITY_SECONDS else []
        self._frame_count += 1
        self._scale = frame.metres_per_pixel or 1.0
        has_origin = frame.metres_per_pixel and isinstance(frame.geometry, Fan)
        self._origin = complex(*frame.geometry.apex[::-1]) if has_origin else 0j  # type: ignore[union-attr]
        detections = [self._create_detection(region) for region in regions]
        for track in self._tracks:
            track.position += track.velocity * self._interval
            track.gap_frames += 1
            track.gap_seconds += self._interval

        extent = max(frame.image.shape) * self._scale
        matches = self._match_detections(frame, detections, extent)
        matched_tracks = [self._tracks[index] for index in matches]
        fragment_indices = self._find_fragments(detections, matches)
        self._propagate_mean_residual(detections, matches)
        for index, track in enumerate(self._tracks):
            if index in matches:
                update_velocity(track, detections[matches[index]])
                add_detection(track, frame, detections[matches[index]])
        for track in self._tracks:
            if track.gap_frames:
                track.covered_frames += any(
                    self._is_track_in_hull(track, matched_track.detection) for matched_track in matched_tracks
                )
        for index, detection in enumerate(detections):
            if index not in fragment_indices and index not in matches.values():
                class_scores = np.zeros_like(detection.region.class_scores)
                self._tracks.append(
                    Track(detection.position, detection, frame.seconds, self._frame_count, class_scores)
                )
                add_detection(self._tracks[-1], frame, detection)
        for track in matched_tracks:
            if track.detection_count == MIN_DETECTION_COUNT and not track.views[0].is_clipped:
                self._merge_lost_track(track, extent)

        expired_tracks = [track for track in self._tracks if is_expired(track)]
        self._tracks = [track for track in self._tracks if not is_expired(track)]
        return ended_objects + self._finish_tracks(expired_tracks)

    def flush(self) -> list[LinkedObject]:
        ended_objects = self._finish_tracks(self._tracks)
        self._tracks = []
        return ended_objects

    def _create_detection(self, region: Region) -> Detection:
        return Detection(
            region,
            (complex(*region.centre) - self._origin) * self._scale,
            (measure_rectangle(region.hull)[0] + 1) * self._scale,
            region.area * self._scale**2,
        )

    def _match_detections(
        self, frame: StreamedFrame, detections: list[Detection], extent: float
    ) -> dict[int, int]:
        """Return the detection index for each matched track index. Compensates for sonar motion."""
        tracks = self._tracks
        if not (tracks and detections):
            return {}
        targets = np.array([detection.position for detection in detections])
        track_lengths = np.array([[track.detection.length] for track in tracks])
        lengths = np.array([detection.length for detection in detections])
        # The centre of an object moves by half of any part that appears or disappears.
        gates = _POSITION_TOLERANCE * extent + np.maximum(track_lengths, lengths) / 2
        penalties = compute_penalties(tracks, detections)
        self._compensate_sonar_motion(targets, gates, penalties, extent)

        distances = np.abs(np.array([[track.position] for track in tracks]) - targets)
        for index, track in enumerate(tracks):
            displacement = track.velocity * track.gap_seconds
            if track.is_steady(self._interval):
                # A region that moves in reverse is another object. `_merge_lost_track` handles turns.
                dot_products = ((targets - track.position) * displacement.conjugate()).real
                is_reversed = dot_products < -1.3 * abs(displacement) ** 2
                distances[index, is_reversed] = np.inf
            else:  # Its velocity may be mask jitter, so it may not have moved.
                distances[index] = np.minimum(
                    distances[index], np.abs(track.position - displacement - targets)
                )
        gates += np.array([[track.error * min(track.gap_frames + 1, 4)] for track in tracks])
        # A confirmed track that was detected recently takes precedence.
        penalties += np.array([[0.3 * min(track.gap_seconds / MAX_GAP_SECONDS, 1)] for track in tracks])
        penalties += np.array([[0.3 * (not track.is_confirmed)] for track in tracks])
        # An object that enters where another has just left is a new one.
        points = np.array([track.position for track in tracks]) / self._scale + self._origin
        is_outside_view = (
            measure_edge_distances(frame, points.imag, points.real) < -track_lengths[:, 0] / self._scale / 2
        )
        distances[is_outside_view & [track.gap_frames > 1 for track in tracks]] = np.inf
        matches = assign_detections(distances / gates, penalties)

        # A track with one detection has no velocity estimate, so its gate is wider.
        costs = distances / (gates + _MAX_UNPREDICTED_STEP * extent)
        costs[[track.detection_count > 1 or track.gap_frames > MIN_GAP_FRAMES for track in tracks]] = np.inf
        costs[list(matches)] = np.inf
        costs[:, list(matches.values())] = np.inf
        return matches | assign_detections(costs, penalties)

    def _compensate_sonar_motion(
        self, targets: np.ndarray, gates: np.ndarray, penalties: np.ndarray, extent: float
    ) -> None:
        recent_indices = [
            index for index, track in enumerate(self._tracks) if track.gap_frames <= MIN_GAP_FRAMES
        ]
        if min(len(recent_indices), len(targets)) < 2:
            return
        recent_indices = recent_indices[:_MAX_MOTION_ANCHORS]
        sources = np.array([self._tracks[index].position for index in recent_indices])
        rotation, shift = estimate_sonar_motion(
            sources, targets, gates[recent_indices], penalties[recent_indices], extent
        )
        for track in self._tracks:
            position = rotation * track.position + shift
            if track.detection_count == 1:  # Its velocity is not measured yet, so it is the sonar's.
                track.velocity += (position - track.position) / track.gap_seconds
            track.position = position

    def _propagate_mean_residual(self, detections: list[Detection], matches: dict[int, int]) -> None:
        """Apply the matched tracks' mean residual to unmatched tracks, if their velocities are coherent."""
        pairs = [
            (track, detections[matches[index]])
            for index, track in enumerate(self._tracks)
            if index in matches and track.is_confirmed and track.gap_frames == 1 and not track.is_clipped
        ]
        velocities = np.array([track.velocity for track, _ in pairs])
        if len(pairs) < 2 or velocities.std() > abs(velocities.mean()) / 2:
            return
        residual = complex(np.mean([detection.position - track.position for track, detection in pairs]))
        for index, track in enumerate(self._tracks):
            if index not in matches:
                track.position += residual
                track.velocity += VELOCITY_GAIN * residual / self._interval

    def _merge_lost_track(self, track: Track, extent: float) -> None:
        """Merge the newly confirmed `track` with a similar lost track nearby, as after a sudden turn."""
        candidates = [
            candidate
            for candidate in self._tracks
            if candidate.is_confirmed and candidate.gap_frames > self._frame_count - track.first_frame_index
        ]
        if not candidates:
            return
        distances = np.abs(np.array([candidate.position for candidate in candidates]) - track.position)
        costs = (
            distances / (_MAX_UNPREDICTED_STEP * extent)
            + compute_penalties(candidates, [track.detection])[:, 0]
        )
        # An object that was leaving the view is outside it now, so this is a new object.
        costs[
            [candidate.is_clipped or candidate.gap_frames > 4 * MIN_GAP_FRAMES for candidate in candidates]
        ] = np.inf
        if costs.min() < 1:
            lost_track = candidates[costs.argmin()]
            self._tracks.remove(lost_track)
            track.first_seconds = lost_track.first_seconds
            track.class_scores += lost_track.class_scores
            track.total_area += lost_track.total_area
            track.detection_count += lost_track.detection_count
            track.views = lost_track.views + track.views
            track.view_stride = lost_track.view_stride

    def _find_fragments(self, detections: list[Detection], matches: dict[int, int]) -> set[int]:
        """Return the unmatched detections that lie inside the previous hull of a matched track."""
        fragment_indices = set()
        for index in set(range(len(detections))) - set(matches.values()):
            detection = detections[index]
            for track in (self._tracks[track_index] for track_index in matches):
                if detection.area < track.detection.area and self._is_point_in_hull(
                    detection.position - track.position, detection.region.class_index, track.detection
                ):
                    fragment_indices.add(index)
        return fragment_indices

    def _is_track_in_hull(self, track: Track, detection: Detection) -> bool:
        class_index = int(track.class_scores.argmax())
        return self._is_point_in_hull(track.position - detection.position, class_index, detection)

    def _is_point_in_hull(self, offset: complex, class_index: int, detection: Detection) -> bool:
        """Test whether the point at `offset` from the centre is in the hull, and `class_index` matches."""
        region = detection.region
        if abs(offset) > detection.length or class_index != region.class_index:
            return False
        point = complex(*region.centre) + offset / self._scale
        return cv2.pointPolygonTest(region.hull, (point.real, point.imag), measureDist=False) >= 0

    def _finish_tracks(self, tracks: list[Track]) -> list[LinkedObject]:
        min_detection_count = min(MIN_DETECTION_COUNT, math.ceil(self._frame_count / MIN_DETECTION_COUNT))
        return [
            summarize_track(track)
            for track in tracks
            if (track.detection_count >= min_detection_count or self._interval > _SLOW_FRAME_SECONDS)
            # A track that ended inside another region was a fragment of that object.
            and track.covered_frames <= max(0.8 * track.gap_frames, MIN_GAP_FRAMES)
        ]
