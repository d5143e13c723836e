import pytest


@pytest.mark.parametrize(("split", "has_published_rows"), [("random", True), ("scene", False)])
def test_label_budget_has_row_per_setup_and_published_rows_for_same_split(
    runs, create_report, split, has_published_rows
):
    for label_count in (22, 112):
        for selection, rounds, gain in (("random", 0, 0), ("coverage", 0, 4), ("coverage", 1, 6)):
            settings = {
                "data.name": "marine_debris",
                "split.name": split,
                "split.label_count": label_count,
                "split.label_selection": selection,
                "self_training.rounds": rounds,
            }
            runs.add_run("baseline", label_count / 2 + gain, settings=settings)
    report = create_report("worst=0")
    scores = {
        row["Method"]: (row["22 labels"], row["112 labels"])
        for row in report.read_table("miou-by-label-count")
    }
    assert scores.pop("baseline (label_selection=random)") == ("11.0", "56.0")
    assert scores.pop("baseline (label_selection=coverage)") == ("15.0", "60.0")
    assert scores.pop("baseline self_training.rounds=1 (label_selection=coverage)") == ("17.0", "62.0")
    assert scores.get("Published: CTFS") == (("62.32", "72.27") if has_published_rows else None)
    assert ("not a like-for-like comparison" in report.html) == has_published_rows
    assert (
        "Published: CTFS" in (report.directory / "plots/label-count.svg").read_text()
    ) == has_published_rows
    comparison = report.read_table("comparison")
    assert [row["Difference"] for row in comparison if "self_training" in row["Method"]] == ["2.0", "2.0"]
    assert "Published" not in comparison[0]
