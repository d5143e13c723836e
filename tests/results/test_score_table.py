from sacup.results.score_table import format_scores

SCORES = {"miou": 75.0, "mean_accuracy": 80.5, "iou": {"background": 99.0, "007": 51.0, "hook": None}}


def test_format_scores_without_object_scores_lists_iou_and_totals():
    assert [line.split() for line in format_scores(SCORES).splitlines()] == [
        ["Class", "Test", "IoU"],
        ["background", "99.00"],
        ["007", "51.00"],
        ["hook", "absent"],
        [],
        ["mIoU", "75.00"],
        ["Mean", "accuracy", "80.50"],
    ]


def test_format_scores_includes_objects_interval_and_conditions():
    scores = SCORES | {
        "objects": {"007": {"precision": 50.0, "recall": 100.0, "f1": 66.667}},
        "false_alarms_per_frame": 0.0,
        "miou_interval": [70.0, 79.0],
        "conditions": {"lake": {"miou": 60.0}},
    }
    lines = [" ".join(line.split()) for line in format_scores(scores).splitlines()]
    assert "007 51.00 50.00 100.00 66.67" in lines
    assert {"95% interval 70.00 to 79.00", "mIoU in lake 60.00", "False alarms per frame 0.00"} <= set(lines)
