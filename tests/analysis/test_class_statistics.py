import cv2
import numpy as np
import pytest

from sacup.analysis.class_statistics import ClassStatistics
from sacup.analysis.instances import find_instances
from sacup.data.arrays import create_frames
from sacup.sonar.fan_fitting import GeometryFitter
from sacup.sonar.geometry import Fan, ParallelBeams
from sacup.sonar.simulator.head import Sonar
from sacup.sonar.simulator.imaging import Look, sonar_frame
from sacup.sonar.simulator.models import load_model
from sacup.sonar.simulator.trace import Body


def stack_frames(pairs, **settings):
    return create_frames(*map(np.stack, zip(*pairs, strict=True)), **settings)


def compute_statistics(pairs, **settings):
    frames = stack_frames(pairs, **settings)
    return ClassStatistics.from_frames(frames, find_instances(frames))


def get_directions(statistics, pairs):
    return [geometry.direction for geometry in statistics.assign_directions(stack_frames(pairs)).geometry]


def render_side_scan(rng, is_mirrored=False):
    """A bright block with 30 pixels of shadow at half brightness, a dark block, and a long bank."""
    gain = np.ones((160, 400))
    mask = np.zeros((160, 400), np.uint8)
    row, column = rng.integers((40, 250), (60, 320))
    for label, region_gain, region in [
        (1, 2, np.s_[row : row + 14, column : column + 12]),
        (0, 0.5, np.s_[row : row + 14, column + 12 : column + 42]),
        (2, 0.4, np.s_[row + 60 : row + 74, column : column + 20]),
        (3, 1.8, np.s_[:8]),
    ]:
        gain[region] = region_gain
        mask[region] = label
    pair = (gain * rng.normal(100, 10, gain.shape)).clip(0, 255).astype(np.uint8), mask
    return [np.fliplr(array) for array in pair] if is_mirrored else pair


def render_tile(rng, direction="right", shadow_gain=0.2, tail_length=0, seabed_label=0):
    """A square tile with one object anywhere near its middle, then a bright echo tail and a shadow."""
    gain = cv2.resize(rng.uniform(0.8, 1.2, (6, 6)), (128, 128))
    mask = np.full((128, 128), seabed_label, np.uint8)
    row, column = rng.integers((30, 35), (85, 70))
    mask[row : row + 12, column : column + 10] = 1
    gain[row : row + 12, column : column + 10 + tail_length] = 2
    gain[row : row + 12, column + 10 + tail_length :][:, :30] *= shadow_gain
    image = (gain * rng.gamma(12, 80 / 12, gain.shape)).clip(1, 255).astype(np.uint8)
    return [np.rot90(array, ["right", "up", "left", "down"].index(direction)) for array in (image, mask)]


@pytest.mark.parametrize("height", [0.05, 0.1, 0.14])
def test_shadow_length_matches_simulator(height):
    fan = Fan(apex=(600, 160), heading=0, aperture=0.52, near=130, far=598)
    sonar = Sonar(fan, (480, 320), reach=3, height=0.6, pitch=0.35, spread=0.6)
    box = Body(load_model(f"box:0.2x0.2x{height}"), label=1)
    rng = np.random.default_rng(0)
    statistics = compute_statistics(
        [sonar_frame(sonar, [box.moved((x, 1.5))], Look(), rng) for x in np.linspace(-0.1, 0.1, 5)]
    )
    assert statistics.shadows[1].length == pytest.approx(sonar.shadow_length(behind=1.6, tall=height), abs=4)
    assert statistics.decisions[1].shadow


@pytest.mark.parametrize(
    ("quarter_turns", "is_two_sided", "direction"),
    [
        (0, False, "right"),
        (1, False, "up"),
        (2, False, "left"),
        (3, False, "down"),
        (0, True, "left_and_right"),
        (1, True, "up_and_down"),
    ],
)
def test_statistics_without_fan_measure_direction_and_rules(quarter_turns, is_two_sided, direction):
    rng = np.random.default_rng(0)
    pairs = [render_side_scan(rng, is_two_sided and index % 2) for index in range(10)]
    statistics = compute_statistics([[np.rot90(array, quarter_turns) for array in pair] for pair in pairs])
    assert statistics.direction == direction
    shadow = statistics.shadows[1]
    assert shadow.length == pytest.approx(30, abs=2)
    assert shadow.intensity == pytest.approx(0.5, abs=0.03)
    assert shadow.deviation == pytest.approx(5, abs=2)
    assert [rule.format_summary() for rule in statistics.decisions[1:]] == [
        "object, with shadow, brightness by difference",
        "object, no shadow, brightness by ratio",
        "region, never pasted",
    ]


def test_statistics_config_overrides_measurement():
    rng = np.random.default_rng(0)
    rules = {"1": {"shadow": False, "brightness": "ratio"}, "3": {"paste": True}}
    statistics = compute_statistics([render_side_scan(rng) for _ in range(4)], rules=rules, geometry="left")
    assert statistics.direction == "left"
    assert statistics.decisions[1].format_summary() == "object, no shadow, brightness by ratio"
    assert statistics.decisions[3].paste


@pytest.mark.parametrize("seabed_label", [0, 2])
@pytest.mark.parametrize("direction", ["up", "left"])
def test_direction_with_echo_tail_points_to_shadow(direction, seabed_label):
    rng = np.random.default_rng(0)
    statistics = compute_statistics([render_tile(rng, direction, 0.2, 7, seabed_label) for _ in range(6)])
    assert statistics.direction == direction
    assert statistics.decisions[1].shadow
    assert statistics.shadows[1].intensity < 0.3


@pytest.mark.parametrize(
    "expected_directions",
    [
        ["left", "right"] * 5,
        ["up"] * 3 + ["down"] * 7,
        ["right"] * 29 + ["left"],
        ["up", "down", "left", "right"] * 3,
    ],
)
def test_direction_of_mixed_tiles_is_per_frame(expected_directions):
    rng = np.random.default_rng(0)
    pairs = [render_tile(rng, direction) for direction in expected_directions]
    statistics = ClassStatistics.from_state_dict(compute_statistics(pairs).state_dict())
    assert get_directions(statistics, pairs) == expected_directions
    assert statistics.shadows[1].length == pytest.approx(30, abs=2)
    assert "each frame has its own shadow direction" in statistics.format_notes()[0]
    assert statistics.apply_direction([ParallelBeams()]) == [ParallelBeams()]


@pytest.mark.parametrize(("directions", "expected"), [(["left", "right"] * 4, None), (["left"] * 8, "left")])
def test_direction_of_frame_without_objects_is_known_only_if_shared(directions, expected):
    rng = np.random.default_rng(0)
    pairs = [render_tile(rng, direction) for direction in directions]
    pairs.append([pairs[0][0], np.zeros_like(pairs[0][1])])
    assert get_directions(compute_statistics(pairs), pairs)[-1] == expected


@pytest.mark.parametrize("frame_count", [3, 10, 60])
@pytest.mark.parametrize("seed", range(4))
def test_direction_without_shadows_is_unknown_and_reported(seed, frame_count):
    rng = np.random.default_rng(seed)
    pairs = [render_tile(rng, shadow_gain=1) for _ in range(frame_count)]
    statistics = compute_statistics(pairs)
    assert get_directions(statistics, pairs) == [None] * frame_count
    assert not statistics.decisions[1].shadow
    assert "no direction-dependent synthesis" in statistics.format_notes()[0]


def test_from_state_dict_without_per_frame_directions_keeps_shared_direction():
    rng = np.random.default_rng(0)
    state = compute_statistics([render_tile(rng, "down") for _ in range(5)]).state_dict()
    del state["direction_priors"], state["direction_counts"]
    statistics = ClassStatistics.from_state_dict(state)
    assert statistics.apply_direction([ParallelBeams()]) == [ParallelBeams("down")]
    assert statistics.format_notes()[0] == "Without a fan, shadows fall down."


def test_direction_of_polar_marine_debris_subsets_is_up(real_data_directory):
    fitter = GeometryFitter()
    pairs = []
    for index in range(1500, 1640):
        image, mask = (
            cv2.imread(str(real_data_directory / f"marine-debris/{kind}/marine-debris-aris3k-{index}.png"), 0)
            for kind in ("Images", "Masks")
        )
        fan = fitter.fit(image)
        ranges = np.linspace(fan.far - 3, fan.near + 3, 400)[:, None]
        rows, columns = np.float32(fan.to_pixels(ranges, np.linspace(-0.48, 0.48, 128) * fan.aperture))
        pairs.append([cv2.remap(array, columns, rows, cv2.INTER_NEAREST) for array in (image, mask)])
    assert [compute_statistics(pairs[start::7]).direction for start in range(7)] == ["up"] * 7
