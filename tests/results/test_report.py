import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sacup.io.output_directory import OutputDirectory
from sacup.results.report import comparison_table


@pytest.fixture
def sweep_runs(runs):
    for fold, (baseline_miou, gain) in enumerate([(70, 1), (60, 2), (80, 3), (70, 4), (60, 5)]):
        runs.add_run("baseline", baseline_miou, fold)
        runs.add_run("sacup", baseline_miou + gain, fold)
        runs.add_run("ta", baseline_miou + 2 + fold / 10, fold)


def test_report_sweep_gives_means_deviations_and_paired_differences(sweep_runs, create_report):
    report = create_report()
    baseline, ta, sacup = report.read_table("comparison")
    assert (baseline["mIoU"], baseline["SD folds"], baseline["Nearest mask"]) == ("68.0", "8.3666", "42.0")
    assert (sacup["Difference"], sacup["Low"], sacup["High"]) == ("3.0", "-0.206", "6.206")
    assert (sacup["Verdict"], ta["Verdict"]) == ("within noise", "better")
    assert [row["Class"] for row in report.read_table("iou-by-class")] == ["background", "tire", "mIoU"]
    assert [row["Setting"] for row in report.read_table("settings-that-vary")] == [
        "mix.synthetic",
        "augmentation.name",
        "fold",
    ]
    assert report.plot_names == {"paired-differences", "learning-curves"}
    assert report.html.count("data:image/jpeg") == 9
    assert not re.search(r'(src|href)="(?!data:|#)', report.html)


def test_report_baseline_setting_selects_reference_method(sweep_runs, create_report, runs, run_sacup, capsys):
    assert create_report("baseline=ta").read_table("comparison")[2]["Difference"] == "0.8"
    assert run_sacup("report", f"runs={runs.directory}", "baseline=tta") == 1
    assert "baseline, sacup, ta" in capsys.readouterr().err


def test_comparison_table_contains_only_json_values(sweep_runs, runs):
    columns, rows = comparison_table(runs.directory)
    assert [row[columns.index("mIoU")] for row in rows] == pytest.approx([68, 70.2, 71])
    assert json.loads(json.dumps(rows)) == rows


@pytest.mark.parametrize(
    "result_overrides",
    [
        {"data_digest": "fedcba9876543210"},
        {"settings": {"split.name": "random"}},
        {"settings": {"split.folds": 4}},
        {"settings": {"recipe.name": "paper"}},
        {"settings": {"recipe.steps": 200}},
    ],
)
def test_report_different_data_split_or_recipe_gives_separate_studies(runs, result_overrides):
    runs.add_run("baseline", 10, fold=1)
    runs.add_run("sacup", 20)
    runs.add_run("sacup", 40, fold=1, **result_overrides)
    columns, rows = comparison_table(runs.directory)
    assert [row[columns.index("mIoU")] for row in rows] == [10, 20, 40]
    assert len({row[0] for row in rows}) == 2
    assert {row[columns.index("Difference")] for row in rows} == {None}


def test_report_different_paths_or_logging_gives_one_row(runs, create_report):
    runs.add_run("sacup", 20)
    runs.add_run("sacup", 40, fold=1, settings={"data.root": "moved", "wandb.mode": "online", "mix.real": 1})
    assert [row["mIoU"] for row in create_report().read_table("comparison")] == ["30.0"]


def test_report_compares_each_model_with_its_own_baseline(runs, create_report):
    for model, baseline_miou in [("unet", 50), ("deeplabv3plus", 70)]:
        runs.add_run("baseline", baseline_miou, settings={"model.name": model})
        runs.add_run("baseline", baseline_miou + 1, settings={"model.name": model, "mix.real": 2.0})
        runs.add_run("sacup", baseline_miou + 3, settings={"model.name": model})
    assert [row["Difference"] for row in create_report().read_table("comparison")] == ["", "1.0", "3.0"] * 2


def test_report_lists_missing_folds_and_unfinished_runs(runs, create_report):
    for fold in range(5):
        runs.add_run("baseline", 10 * fold, fold)
    runs.add_run("sacup", 31, fold=3)
    runs.add_run("sacup", 43, fold=4)
    runs.add_run("sacup", 45, fold=4, seed=1)
    (runs.add_run("sacup", 0, fold=2) / "result.json").unlink()
    report = create_report()
    row = report.read_table("comparison")[1]
    assert (row["Missing"], row["Difference"]) == ("folds 0, 1, 2; fold 3 seed 1", "2.0")
    assert [(row["Method"], row["Fold"]) for row in report.read_table("unfinished-runs")] == [("sacup", "2")]
    assert "sacup (fewer folds)" in report.read_table("iou-by-class")[0]


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:100], "not valid JSON"),
        (lambda text: "[]", "no format number"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade sacup"),
        (lambda text: text.replace('"miou": 99', '"miou": NaN'), "test.miou"),
        (lambda text: text.replace('"fold"', '"fool"'), "names no fold"),
    ],
)
def test_report_invalid_result_is_reported_and_skipped(runs, create_report, capsys, corrupt_text, message):
    runs.add_run("sacup", 20)
    path = runs.add_run("sacup", 99, fold=1) / "result.json"
    path.write_text(corrupt_text(path.read_text()))
    report = create_report()
    assert report.read_table("comparison")[0]["mIoU"] == "20.0"
    for text in (report.html, capsys.readouterr().out):
        assert str(path) in text
        assert message in text


def test_report_skips_evaluations_and_copies_and_follows_symlinks(runs, create_report, tmp_path):
    original_run = runs.add_run("sacup", 20)
    shutil.copytree(original_run, runs.directory / "backup" / original_run.name)
    runs.add_run("sacup", 99, fold=1, evaluated={"run": "other"})
    symlinked_run = runs.add_run("sacup", 40, fold=2)
    symlinked_run.symlink_to(symlinked_run.rename(tmp_path / "elsewhere"))
    report = create_report()
    assert report.read_table("comparison")[0]["mIoU"] == "30.0"
    assert "repeats the settings" in report.html


def test_report_directory_without_results_fails_with_message(run_sacup, tmp_path, capsys):
    assert run_sacup("report", f"runs={tmp_path}") == 1
    assert run_sacup("report", f"runs={tmp_path}/absent") == 1
    errors = capsys.readouterr().err
    assert "no finished training run" in errors
    assert "is not a directory" in errors


def test_report_plots_each_varying_setting(runs, create_report):
    runs.add_run("baseline", 50)
    runs.add_run("sacup", 55)
    runs.add_run("sacup", 54, settings={"augmentation.shadow": False})
    runs.add_run("sacup", 53, settings={"mix.synthetic": 2.0})
    runs.add_run("sacup", 40, settings={"split.train_fraction": 0.25})
    assert {"ablation", "augmentation-ratio", "label-budget"} <= create_report().plot_names


def test_report_conditions_give_train_by_test_matrix(runs, create_report):
    for conditions, (pool_miou, lake_miou) in [(["pool"], (80, 30)), (["lake"], (40, 70)), (None, (75, 65))]:
        test_scores = {
            "conditions": {"pool": runs.make_scores(pool_miou), "lake": runs.make_scores(lake_miou)}
        }
        runs.add_run("baseline", 50, settings={"split.conditions": conditions}, test=test_scores)
    report = create_report()
    matrix = {
        row["Trained on"]: (row["pool mIoU"], row["lake mIoU"]) for row in report.read_table("train-by-test")
    }
    assert matrix == {"pool": ("80.0", "30.0"), "lake": ("40.0", "70.0"), "all": ("75.0", "65.0")}
    assert report.read_table("scores-by-test-condition")[0]["lake mean accuracy"] == "70.0"


def test_report_missing_images_omit_gallery(runs, create_report):
    shutil.rmtree(runs.add_run("sacup", 20) / "pictures")
    assert "Worst predictions" not in create_report().html


def test_report_escapes_user_text_and_latex_compiles(runs, create_report):
    classes = ["<b>x</b>", "=1+1", "a_b%", "[a|b] \\end{tabular} $x^2$ ~#&", "épave", "轮胎"]
    runs.add_run("baseline", 50, classes=classes)
    runs.add_run("sacup", 49, classes=classes, settings={"mix.synthetic": 2.0})
    runs.add_run("sacup", 49, classes=classes, settings={"augmentation.note": "$\\oops$ <i>"})
    report = create_report()
    assert "&lt;b&gt;x&lt;/b&gt;" in report.html
    assert not re.search("<[bi]>", report.html)
    assert [row["Class"] for row in report.read_table("iou-by-class")][:3] == ["<b>x</b>", "'=1+1", "a_b%"]
    assert r"| \<b\>x\</b\> " in (report.directory / "report.md").read_text()
    assert re.search(r"a\\_b\\% +&", (report.directory / "report.tex").read_text())
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "report.tex"]
    process = subprocess.run(command, cwd=report.directory, capture_output=True)
    assert process.returncode == 0, process.stdout[-2000:]


def test_report_rerun_replaces_only_unedited_files(runs, create_report, run_sacup, tmp_path):
    runs.add_run("sacup", 20)
    paper_run = runs.add_run("sacup", 30, settings={"recipe.name": "paper"})
    tables_directory = create_report().directory / "tables"
    (tables_directory / "user.csv").write_text("user")
    assert (tables_directory / "comparison-2.csv").exists()
    shutil.rmtree(paper_run)
    create_report()
    assert not (tables_directory / "comparison-2.csv").exists()
    assert (tables_directory / "user.csv").exists()
    (tables_directory / "comparison.tex").write_text("edited")
    assert run_sacup("report", f"runs={runs.directory}", f"output_dir={tmp_path}") == 1
    assert (tables_directory / "comparison.tex").read_text() == "edited"


def test_report_preserves_files_of_other_commands(runs, create_report, tmp_path):
    mask_path = tmp_path / "masks/frame.png"
    OutputDirectory(tmp_path).write(mask_path, b"predicted")
    runs.add_run("sacup", 20)
    create_report()
    assert mask_path.exists()


def test_report_sweep_writes_directory_per_job(sweep_runs, runs, run_sacup, tmp_path):
    assert (
        run_sacup("report", "-m", f"runs={runs.directory}", "baseline=ta,sacup", f"output_dir={tmp_path}")
        == 0
    )
    assert {path.parent.name for path in tmp_path.glob("*/report.html")} == {"baseline-ta", "baseline-sacup"}


@pytest.mark.parametrize("steps", [None, 1])
def test_report_debug_run_emits_warning(runs, create_report, steps):
    runs.add_run("sacup", 20, settings={"debug.steps": steps, "debug.overfit": False})
    assert ("debug preset" in create_report().html) == bool(steps)


def test_report_command_does_not_import_torch(runs, tmp_path):
    runs.add_run("sacup", 20)
    program = "import sys; from sacup.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "report", "runs=runs"], cwd=tmp_path, check=True)


def test_report_trained_run_shows_scores_and_images(run_sacup, trained_run, tmp_path):
    assert run_sacup("report", f"runs={trained_run}", f"output_dir={tmp_path}") == 0
    html = (tmp_path / "report.html").read_text()
    assert f"{json.loads((trained_run / 'result.json').read_text())['test']['miou']:.2f}" in html
    assert "Worst predictions" in html
    assert "Nearest mask</th>" in html


def test_comparison_table_many_class_rules_are_labelled_by_hash(runs):
    runs.add_run("sacup", 60)
    rules = {name: {"shadow": True} for name in ("bottle", "can", "hook", "tire")}
    runs.add_run("sacup", 61, settings={"data.rules": rules})
    _, rows = comparison_table(runs.directory)
    cells = [cell for row in rows for cell in row if isinstance(cell, str)]
    assert any(re.fullmatch(r"sacup data\.rules=#\w{8}", cell) for cell in cells)
    assert not any("data.rules.bottle" in cell for cell in cells)


def test_readme_scene_scores_match_stored_results():
    repository_root = Path(__file__).parents[2]
    columns, rows = comparison_table(repository_root / "experiments/results/scenes")
    default_rows = [row for row in (dict(zip(columns, row, strict=True)) for row in rows) if not row["Setup"]]
    assert len(default_rows) == 4
    assert all(f"{row['mIoU']:.1f} ±" in (repository_root / "README.md").read_text() for row in default_rows)


def test_report_object_scores_are_shown_for_runs_that_have_them(runs, create_report):
    runs.add_run("baseline", 50)
    for fold, f1 in enumerate((60.0, 70.0)):
        objects = {"tire": {"precision": 80.0, "recall": 50.0, "f1": f1}}
        runs.add_run("sacup", 52, fold, test={"objects": objects, "false_alarms_per_frame": 0.25})
    report = create_report()
    assert report.read_column("comparison", "Object F1") == ["", "65.0"]
    assert report.read_column("comparison", "False alarms per frame") == ["", "0.25"]
    row = report.read_table("object-scores-by-class")[0]
    assert (row["Class"], row["sacup precision"], row["sacup recall"]) == ("tire", "80.0", "50.0")


def test_report_run_without_test_frames_is_listed_and_not_reported_as_corrupt(runs, create_report, capsys):
    runs.add_run(
        "sacup", 0, settings={"split.name": "all"}, test=None, val=None, split={"test": [], "val": []}
    )
    assert create_report().read_column("runs-without-a-test-score", "Training frames") == ["30"]
    assert comparison_table(runs.directory)[1] == []
    runs.add_run("sacup", 20, val=None, split={"val": []}, history=[{"step": 9, "loss": 1, "val_miou": None}])
    report = create_report()
    assert report.read_column("comparison", "mIoU") == ["20.0"]
    assert "Validation mIoU" not in (report.directory / "plots/learning-curves.svg").read_text()
    assert "damaged" not in report.html + capsys.readouterr().out
