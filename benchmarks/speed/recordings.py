"""Recording readers against pyxtf and sonarlight, and `predict` on an ARIS recording.

With $SACUP_DATA/../recordings, the readers are timed on real pings, repeated. Otherwise they are simulated.
"""

import os
import struct
from collections import deque
from pathlib import Path

import cv2
import numpy as np
import pyxtf
from sonarlight import Sonar

from benchmarks.speed.bench import Bench, print_table, run_python
from sacup.data.recordings.aris import compute_bearings
from sacup.data.recordings.formats import read_pings
from tests.data.recordings import scenes, writers

_FILE_SIZE_BYTES = 20_000_000
_ARIS_FRAME_COUNT = 900
_ARIS_DISTINCT_FRAME_COUNT = 60
_ARIS_MAX_FRAME_RATE = 15


def benchmark_recordings(bench: Bench) -> None:
    xtf_path = _write_xtf(bench.scratch_directory / "survey.xtf")
    lowrance_path = _write_lowrance(bench.scratch_directory / "survey.sl2")
    rows = []
    for title, path, peer in (
        ("XTF, against pyxtf", xtf_path, lambda: pyxtf.xtf_read(str(xtf_path))),
        ("Lowrance, against sonarlight", lowrance_path, lambda: Sonar(str(lowrance_path))),
    ):
        seconds = bench.time_calls({"sacup": lambda path=path: deque(read_pings(path), 0), "peer": peer})
        rate, peer_rate = (path.stat().st_size / 1e6 / seconds[name] for name in ("sacup", "peer"))
        rows.append([f"{title}: MB a second", rate, peer_rate, rate / peer_rate])
    rate = _measure_predict_rate(bench)
    title = "`predict` on ARIS, start-up included, against the sonar: frames a second"
    rows.append([title, rate, _ARIS_MAX_FRAME_RATE, rate / _ARIS_MAX_FRAME_RATE])
    print_table("Recordings", ["Work", "sacup", "Peer", "Ratio"], rows)


def _read_real_file(name: str) -> bytes | None:
    data_directory = os.environ.get("SACUP_DATA")
    path = Path(data_directory or "").resolve().parent / "recordings" / name
    return path.read_bytes() if data_directory and path.is_file() else None


def _write_xtf(path: Path) -> Path:
    channel_samples = np.ones(1024, "<u2")
    simulated_content = writers.encode_xtf_header() + writers.encode_xtf_ping(
        [channel_samples, channel_samples], 30, 0, (48, -68, 30), 2, 5
    )
    content = _read_real_file("xtf/scotsman-iver2.xtf") or simulated_content
    return writers.write_file(
        path, content[:1024] + content[1024:] * (_FILE_SIZE_BYTES // (len(content) - 1024))
    )


def _write_lowrance(path: Path) -> Path:
    if content := _read_real_file("lowrance/example_head.sl2"):
        frames = []
        offset = 8
        while offset < len(content):
            (size,) = struct.unpack_from("<H", content, offset + 28)
            frames.append(content[offset : offset + size])
            offset += size
    else:
        samples = np.ones(2800, np.uint8)
        frames = [
            writers.encode_lowrance_frame(2, samples, 18, 0, depth=3, channel=index) for index in (0, 2, 5)
        ]
    return writers.write_file(
        path, writers.encode_lowrance(2, frames * (_FILE_SIZE_BYTES // sum(map(len, frames))))
    )


def _measure_predict_rate(bench: Bench) -> float:
    """Train the default model briefly on extracted frames of an ARIS 3000, then predict a 60 s recording."""
    directory = bench.scratch_directory / "aris"
    generator = np.random.default_rng(0)
    ranges = (2000 + 8 * np.arange(1500)) * writers.SOUND_SPEED / 2e6
    samples = [
        scenes.render_beams(
            [(0.05 * index - 1.5, y, 0.2) for y in (5, 7, 9)], ranges, compute_bearings(128, False), generator
        )
        for index in range(_ARIS_DISTINCT_FRAME_COUNT)
    ]
    frames = [
        writers.encode_aris_frame(samples[index % len(samples)], index / _ARIS_MAX_FRAME_RATE, 2000, 8)
        for index in range(_ARIS_FRAME_COUNT)
    ]
    path = writers.write_file(directory / "dive.aris", writers.encode_aris(frames))
    data_directory = directory / "data"
    run_python("-m", "sacup", "extract", f"input={path}", f"output_dir={data_directory}", "stride=31")
    (data_directory / "masks" / "dive").mkdir(parents=True)
    for image_path in (data_directory / "images" / "dive").iterdir():
        mask = cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE) > 160
        cv2.imwrite(str(data_directory / "masks" / "dive" / image_path.name), mask.view(np.uint8))
    shared_overrides = [f"device={bench.device.type}", f"cache_dir={directory / 'cache'}"]
    train_overrides = ["data=folder", f"data.root={data_directory}", "split=random", "augmentation=baseline"]
    train_overrides += ["model.pretrained=false", "recipe.steps=100", "wandb.mode=disabled"]
    run_python(
        "-m", "sacup", "train", *train_overrides, *shared_overrides, f"output_dir={directory / 'runs'}"
    )
    predict_overrides = [
        f"run={directory / 'runs'}",
        f"input={path}",
        f"output_dir={directory / 'predicted'}",
    ]
    return _ARIS_FRAME_COUNT / run_python("-m", "sacup", "predict", *predict_overrides, *shared_overrides)[0]
