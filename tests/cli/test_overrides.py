import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from sacup.cli.main import main
from sacup.cli.overrides import normalize_override
from sacup.cli.task import compose_config
from sacup.cli.validation import iterate_leaves
from sacup.config import load_defaults

PATHS = ["/a/My Données", "/a/set [v2]/x", "scans (2)", "/a/b,c", "/a/x=1", "Bob's", "C:\\a b\\", "~/é"]
NUMERIC_NAMES = ["2024_06", "007", "1e3", "1.10", "-1", "true", "nan"]


def test_path_is_preserved_verbatim(record_configs):
    assert record_configs("export", f"run={PATHS[0]}")[0]["run"] == PATHS[0]
    for path in PATHS:
        assert compose_config("report", [f"runs={path}"]).runs == path


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.text(" abé0_.,=:;()[]{}'\"\\/#~+-", min_size=1, max_size=12).filter(
        lambda candidate_path: candidate_path[0] not in "[{'\""
    )
)
def test_hydra_parser_preserves_any_path(path):
    override = OverridesParser.create().parse_override(
        normalize_override(f"data.root={path}", multirun=False)
    )
    assert override.value() == path


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_numeric_name_is_parsed_as_string(flags, record_configs):
    keys = ["data.images", "data.labels", "data.synthetic", "data.exclude", "data.root", "wandb.group"]
    expected = dict(zip([*keys, "output_dir"], NUMERIC_NAMES, strict=True))
    overrides = [f"{key}={name}" for key, name in expected.items()]
    for key in ["data.classes", "data.conditions", "split.conditions", "wandb.tags"]:
        overrides.append(f"{key}=[{','.join(NUMERIC_NAMES)}]")
        expected[key] = NUMERIC_NAMES
    (config,) = record_configs("train", "data=folder", *overrides, *flags)
    assert dict(iterate_leaves(config)).items() >= expected.items()


def test_existing_path_is_neither_sweep_nor_list(empty_cwd, record_configs):
    for name in ("a,b", "[old]", "range(2)"):
        (empty_cwd / name).mkdir()
        assert [config["runs"] for config in record_configs("report", "-m", f"runs={name}")] == [name]


def test_non_ascii_values_are_parsed_in_lists_and_sweeps(record_configs):
    configs = record_configs(
        "inspect", "data=folder", "data.root=/a/é,/b/ü", "-m", "data.classes=[fond,épave]"
    )
    assert [config["data"]["root"] for config in configs] == ["/a/é", "/b/ü"]
    assert configs[1]["data"]["classes"] == ["fond", "épave"]
    (config,) = record_configs("export", "run=[2024_06, my run,'a,b']")
    assert config["run"] == ["2024_06", "my run", "a,b"]


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_mapping_entries_require_no_plus_prefix(flags, record_configs):
    rules = ["data.rules.wall.paste=true", "data.rules.bouée 1.shadow=false", "data.rules.7.shadow=true"]
    models = ["augmentation=sim2real", "augmentation.models.mine=é.stl"]
    (config,) = record_configs("train", "data=marine_debris", *rules, *models, *flags)
    assert config["data"]["rules"]["wall"] == {"paste": True, "shadow": False, "brightness": "difference"}
    assert config["data"]["rules"]["bouée 1"] == {"shadow": False}
    assert config["data"]["rules"]["7"] == {"shadow": True}
    assert config["augmentation"]["models"]["mine"] == "é.stl"


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_dictionary_values_accept_any_class_name(flags, record_configs):
    overrides = ["rename={épave: 2024_06,1:tire}", "data.classes={fond:0, sea wall:[255,0,0],x:#ff0000}"]
    geometry = "data.geometry={apex:[601,160],aperture:30}"
    (config,) = record_configs(
        "evaluate", "run=x", "data=marine_debris", "data.rules={}", geometry, *overrides, *flags
    )
    assert config["rename"] == {"épave": "2024_06", "1": "tire"}
    assert list(config["data"]["classes"].items()) == [
        ("fond", 0),
        ("sea wall", [255, 0, 0]),
        ("x", "#ff0000"),
    ]
    assert config["data"]["geometry"] == {"apex": [601, 160], "aperture": 30}
    assert config["data"]["rules"] == {}


def test_glob_and_package_overrides_compose(record_configs):
    configs = record_configs("train", "-m", "augmentation=glob(cut*)")
    assert [config["augmentation"]["name"] for config in configs] == ["cutmix", "cutout"]
    assert record_configs("export", "run=x", "data@sample=simulated")[0]["sample"]["name"] == "simulated"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], "fast"),
        (["recipe=lee"], "paper"),
        (["recipe.gans=paper"], "paper"),
        (["recipe=paper", "recipe.gans=fast"], "fast"),
    ],
)
def test_recipe_gans_selects_gan_options(overrides, expected):
    config = compose_config("generate", ["augmentation=sim2real", "augmentation.gan.steps=7", *overrides])
    assert config.recipe.gans == expected
    assert config.augmentation.gan == load_defaults(f"gan/cut-{expected}") | {"steps": 7}


def test_recipe_gans_as_value_in_file_is_rejected(tmp_path, capsys):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/old.yaml").write_text("defaults: [fast, _self_]\ngans: paper\n")
    (tmp_path / "recipe/new.yaml").write_text("defaults: [fast, _self_, override gans: paper]\n")
    assert main(["train", "--config-dir", str(tmp_path), "recipe=old"]) == 1
    assert "- override gans: paper" in capsys.readouterr().err
    assert (
        main(["train", "--config-dir", str(tmp_path), "recipe=new", "augmentation=pix2pix", "--cfg", "job"])
        == 0
    )
    assert "name: pix2pix-paper" in capsys.readouterr().out
