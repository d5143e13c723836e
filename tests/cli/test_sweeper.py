from collections import Counter

import pytest


def test_method_setting_applies_only_to_methods_that_define_it(record_configs):
    overrides = ["augmentation=baseline,sacup", "augmentation.shadow=true,false", "augmentation.inpaint=none"]
    configs = record_configs("train", "-m", *overrides, "fold=10,2")
    assert Counter(config["augmentation"]["name"] for config in configs) == {"baseline": 2, "sacup": 4}
    assert {config["augmentation"].get("inpaint") for config in configs} == {None, "none"}
    assert [config["fold"] for config in configs] == [2, 2, 2, 10, 10, 10]


def test_mapping_entry_applies_only_to_methods_that_define_mapping(record_configs):
    configs = record_configs("train", "-m", "augmentation=ta,sim2real", "augmentation.models.buoy=buoy.stl")
    assert ["buoy" in config["augmentation"].get("models", {}) for config in configs] == [False, True]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("generate seed=0,1 output_dir=x", ["x/seed-0", "x/seed-1"]),
        ("generate seed=0,1 output_dir=x${seed}", ["x0", "x1"]),
        ("generate seed=0,1 output_dir=é", ["é/seed-0", "é/seed-1"]),
        ("generate seed=0,0 output_dir=x", ["x"]),
        ("train seed=0,1 output_dir=x", ["x", "x"]),
    ],
)
def test_jobs_get_separate_output_directories(command_line, expected, record_configs):
    assert [config["output_dir"] for config in record_configs(*command_line.split(), "-m")] == expected


def test_similar_labels_get_separate_output_directories(record_configs):
    assert len({config["output_dir"] for config in record_configs("export", "-m", "run=a/b,a-b,A-b")}) == 3


def test_home_directory_is_expanded(record_configs, empty_cwd, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    record_configs("train", "-m", "seed=0,1", "output_dir=~/runs")
    assert not list(empty_cwd.iterdir())


def test_user_experiment_runs_from_config_dir(tmp_path, record_configs):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/2024.yaml").write_text(
        """# @package _global_
defaults:
  - override /data: folder
hydra:
  sweeper:
    params:
      seed: 1,2
    grids:
      - augmentation: baseline
      - {mix.real: 2, seed: 7}
"""
    )
    configs = record_configs("train", "--config-dir", tmp_path, "experiment=2024", "data.root=a b")
    assert [(config["seed"], config["mix"]["real"]) for config in configs] == [(1, 1), (2, 1), (7, 2)]
    assert {(config["data"]["root"], config["experiment"]) for config in configs} == {("a b", "2024")}
    assert configs[0]["wandb"]["group"] == "2024"


@pytest.mark.parametrize(
    ("yaml_text", "expected"),
    [
        ("hydra: [", "mine.yaml"),
        ("fodl: 1", "Did you mean fold?"),
        ("jobs: [fold=1]", "jobs is not a setting"),
        ("hydra: {sweeper: {params: {fodl: '1,2'}}}", "Did you mean fold?"),
        ("hydra: {sweeper: {grids: [fold=1]}}", "list of mappings"),
        ("hydra: {sweeper: {param: {fold: 1}}}", "param"),
    ],
)
def test_invalid_experiment_is_rejected(yaml_text, expected, run_sacup, tmp_path, empty_cwd, capsys):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{yaml_text}")
    assert run_sacup("train", "--config-dir", tmp_path, "experiment=mine") == 1
    message = capsys.readouterr().err
    assert expected in message
    assert "Traceback" not in message
