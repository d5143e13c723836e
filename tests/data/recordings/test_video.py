import av
import numpy as np
import pytest

from sacup.data.frame_streams import find_inputs
from sacup.errors import DatasetError

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))


def write_video(path, images, codec, pixel_format, input_format="gray", audio_seconds=0):
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=25, width=64, height=48, pix_fmt=pixel_format)
        audio = container.add_stream("pcm_s16le", rate=8000, layout="mono") if audio_seconds else None
        for image in images:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, format=input_format)))
        container.mux(video.encode())
        for second in range(audio_seconds):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), format="s16", layout="mono")
            silence.sample_rate = 8000
            silence.pts = 8000 * second
            container.mux(audio.encode(silence))
    return path


def read_frames(path, white_level=255):
    return list(find_inputs([path])[0].read_frames(white_level))


@pytest.mark.parametrize("white_level", [255, 4095], ids=["inferred", "from_run"])
@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "input_format"),
    [
        ("a.mkv", "ffv1", "gray16le", "gray16le"),
        ("a.avi", "png", "gray16be", "gray16le"),
        ("a.mkv", "ffv1", "gbrp16le", "rgb48le"),
        ("a.mkv", "ffv1", "gray12le", "gray12le"),
    ],
)
def test_12_bit_values_are_scaled_by_the_white_level(
    name, codec, pixel_format, input_format, white_level, tmp_path
):
    image = (4095 * RAMP).round().astype(np.uint16)
    image = np.dstack([image] * 3) if input_format == "rgb48le" else image
    frames = read_frames(
        write_video(tmp_path / name, [image] * 2, codec, pixel_format, input_format), white_level
    )
    assert np.abs(frames[1].image - 255 * RAMP).max() < 1.5


@pytest.mark.parametrize(
    ("name", "codec", "audio_seconds"),
    [
        ("a.mkv", "mpeg4", 6),
        ("a.mov", "mpeg4", 6),
        ("a.avi", "mpeg4", 6),
        ("a.ts", "mpeg2video", 0),
        ("a.mp4", "libx264", 0),
    ],
)
def test_all_frames_are_read_for_any_container_and_audio_duration(name, codec, audio_seconds, tmp_path):
    images = [(200 * RAMP).astype(np.uint8)] * 10
    write_video(tmp_path / name, images, codec, "yuv420p", audio_seconds=audio_seconds)
    frames = read_frames(tmp_path)
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(10) / 25)
    assert (frames[3].name, frames[3].sequence) == ("a/000003", "a")
    assert np.abs(frames[3].image - 200 * RAMP).mean() < 3


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_truncated_video_raises_after_its_frames(name, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (50, 48, 64), np.uint8)
    path = write_video(tmp_path / name, images, "ffv1", "gray")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(DatasetError, match="stops after"):
        frames.extend(find_inputs([path])[0].read_frames())
    assert np.array_equal([frame.image for frame in frames[:20]], images[:20])
