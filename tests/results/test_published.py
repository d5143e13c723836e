from statistics import fmean

import pytest

from sacup.results.published import load_tables

MARINE_DEBRIS_SETTINGS = {"data.name": "marine_debris"}


def test_published_class_ious_average_to_published_miou():
    results = [result for table in load_tables() for result in table.results if result.iou]
    mismatches = [result.label for result in results if abs(fmean(result.iou.values()) - result.miou) > 0.011]
    assert len(results) == 14
    assert mismatches == ["Sim2Real"]  # the paper's misprint, which the table's notes state


def test_report_published_scores_state_protocol_differences(runs, create_report):
    runs.add_run("baseline", 50, settings=MARINE_DEBRIS_SETTINGS)
    runs.add_run("sacup", 52, settings=MARINE_DEBRIS_SETTINGS)
    runs.add_run("sacup", 51, settings=MARINE_DEBRIS_SETTINGS | {"augmentation.shadow": False})
    runs.add_run("sacup", 53, settings=MARINE_DEBRIS_SETTINGS | {"model.encoder": "resnet34"})
    report = create_report()
    assert [row["Published"] for row in report.read_table("comparison")] == ["75.14", "75.85", "76.24", ""]
    assert report.read_table("iou-by-class")[1]["Published SACuP"] == "87.92"
    assert report.read_table("published-sacup-table-4")[2]["Our mIoU"] == "51.0"
    assert "split.name is scene here and random there" in report.html
    assert "frames is 50 here and 1755 there" in report.html
    assert "Table 5" not in report.html


def test_report_other_data_has_no_published_scores(runs, create_report):
    runs.add_run("sacup", 52)
    assert "Published" not in create_report().html


@pytest.mark.parametrize("method", ["pix2pix", "supplied"])
def test_report_matches_lee_results_by_condition(runs, create_report, method):
    test_scores = {"conditions": {"RLS": runs.make_scores(60.0), "PHS": runs.make_scores(30.0)}}
    settings = {"data.name": "usi", "model.name": "fcn", "mix.real": 0.0, "split.conditions": ["RLS"]}
    runs.add_run(method, 45, settings=settings, test=test_scores)
    row = create_report().read_table("published-lee-et-al-table-5")[1]
    assert (row["Result"], row["Published mIoU"], row["Our mIoU"]) == ("RLS_Synth", "63.0", "60.0")
