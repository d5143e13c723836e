import json
from importlib.resources import files
from itertools import product

import pytest
from omegaconf import OmegaConf
from PIL import Image

from sacup.cli.validation import iterate_leaves
from sacup.io.cache import Cache

METHODS = ["baseline", "ta", "cutout", "cutmix", "objectaug"]
CONDITIONS = [("RLS",), ("RHS",), ("PLS",), ("PHS",)]
# name: (data, split and recipe; fold count; swept keys; their values in each job of a fold)
EXPERIMENTS = {
    "label_budget": (
        "marine_debris random fast",
        3,
        "split.label_count split.label_selection self_training.rounds augmentation.name",
        [
            *product([22, 56, 112], ["random", "coverage"], [0, 2], ["sacup_plus"]),
            *product([56], ["coverage"], [0], ["baseline", "ta", "sacup_plus"]),
        ],
    ),
    "lee_table5": (
        "usi given lee",
        1,
        "split.conditions augmentation.name mix.real mix.synthetic",
        [(condition, *job) for job in [("baseline", 1, 0), ("pix2pix", 0, 1)] for condition in CONDITIONS],
    ),
    "lee_table6": (
        "usi given lee",
        1,
        "model.name augmentation.name mix.real mix.synthetic",
        [("fcn", "baseline", 1, 0), ("fcn", "pix2pix", 0, 1), ("fcn", "pix2pix", 0.5, 0.5)],
    ),
    "plus_scenes": (
        "marine_debris scene fast",
        5,
        "augmentation.name split.train_fraction recipe.steps",
        [(name, 1, 1000) for name in ["baseline", "ta", "sacup", "sacup_plus"]] + [("sacup_plus", 0.5, 1000)],
    ),
    "sacup_figure12": (
        "marine_debris random paper",
        5,
        "augmentation.name mix.synthetic",
        [("baseline", 0), *product(["sacup"], [0.5, 1, 2, 3])],
    ),
    "sacup_table3": (
        "marine_debris random paper",
        5,
        "augmentation.name",
        list(product([*METHODS, "sim2real", "sacup"])),
    ),
    "sacup_table4": (
        "marine_debris random paper",
        5,
        "augmentation.name augmentation.shadow augmentation.adjust_brightness",
        [("baseline", None, None), *product(["sacup"], [False, True], [False, True])],
    ),
    "sacup_table5": (
        "marine_debris random paper",
        5,
        "model.name model.encoder augmentation.name",
        list(product(["unet", "deeplabv3plus"], ["resnet18", "efficientnet_b0"], ["baseline", "sacup"])),
    ),
    "sacup_table6": (
        "usi given paper",
        4,
        "split.unit augmentation.name",
        list(product(["frame"], [*METHODS, "supplied", "sacup"])),
    ),
}


def select_values(config, keys):
    leaves = dict(iterate_leaves(config))
    return tuple(
        tuple(value) if isinstance(value, list) else value for value in map(leaves.get, keys.split())
    )


def test_every_experiment_file_is_listed():
    names = {path.name for path in files("sacup.experiments").iterdir() if path.name.endswith(".yaml")}
    assert names == {f"{name}.yaml" for name in EXPERIMENTS}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_experiment_expands_to_expected_jobs(name, record_configs):
    groups, fold_count, keys, jobs = EXPERIMENTS[name]
    params = OmegaConf.load(files("sacup.experiments") / f"{name}.yaml").hydra.sweeper.params
    assert params.get("fold", "range(1)") == f"range({fold_count})"
    configs = record_configs("train", f"experiment={name}", "data.root=somewhere", "fold=0")
    assert [select_values(config, keys) for config in configs] == jobs
    shared_keys = "data.name split.name recipe.name wandb.group experiment"
    assert {select_values(config, shared_keys) for config in configs} == {(*groups.split(), name, name)}


def test_command_line_overrides_experiment(record_configs):
    overrides = ["data=simulated", "fold=3", "recipe=fast", "wandb.group=mine", "augmentation=ta"]
    (config,) = record_configs("train", "-m", "experiment=sacup_table4", *overrides)
    keys = "data.name fold recipe.name wandb.group augmentation.name"
    assert select_values(config, keys) == ("simulated", 3, "fast", "mine", "ta")
    overrides = ["fold=0", "augmentation=ta", "recipe.steps=5", "split.train_fraction=0.1", "seed=0,1"]
    configs = record_configs("train", "-m", "experiment=plus_scenes", *overrides)
    keys = "recipe.steps split.train_fraction seed"
    assert [select_values(config, keys) for config in configs] == [(5, 0.1, 0), (5, 0.1, 1)]


@pytest.fixture(scope="module")
def usi_directory(create_group, cache_dir, tmp_path_factory):
    """Simulated frames in the layout of the USI data set."""
    root = tmp_path_factory.mktemp("usi")
    overrides = ["data.frames=80", "data.size=[64,64]", "data.classes=[bottle,tire]"]
    dataset = create_group("data", *overrides).load(Cache(cache_dir))
    for index, subset in enumerate(dataset.subsets):
        image, mask = dataset.frames[index]
        column_steps = [("test", 1)] if subset == "test" else [("train", 1), ("synthetic", -1)]
        for subset_directory, column_step in column_steps:
            for subdirectory, array in (("images", image), ("masks", (mask > 0).astype("uint8"))):
                path = (
                    root
                    / subset_directory
                    / dataset.frames.conditions[index]
                    / subdirectory
                    / f"{subset_directory}{index}.png"
                )
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(array[:, ::column_step]).save(path)
    return root


@pytest.fixture(scope="module")
def shared_output_directory(tmp_path_factory):
    """Experiments have runs in common, which then train once."""
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_experiment_trains_on_small_data(name, run_sacup, usi_directory, shared_output_directory, capsys):
    groups, _, _, jobs = EXPERIMENTS[name]
    overrides = ["fold=0", "recipe.steps=1", "recipe.batch=2", "wandb.mode=disabled"]
    if groups.startswith("usi"):
        # The FCN is slow to build, so only lee_table6 trains it.
        overrides += [
            f"data.root={usi_directory}",
            "split.unit=frame",
            *["model=unet"] * (name == "lee_table5"),
        ]
    else:
        overrides += ["data=simulated", "data.frames=30", "data.size=[64,64]", "recipe=fast"]
    if name == "label_budget":
        overrides.append("data.frames=200")
    overrides += ["model.pretrained=false", "augmentation.gan.steps=2", "augmentation.gan.width=4"]
    assert (
        run_sacup("train", "-m", f"experiment={name}", *overrides, f"output_dir={shared_output_directory}")
        == 0
    )
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("[")]
    run_directories = {shared_output_directory / line.split("  ")[-1] for line in lines}
    assert len(run_directories) == len(jobs)
    for directory in run_directories:
        assert 0 <= json.loads((directory / "result.json").read_text())["test"]["miou"] <= 100
