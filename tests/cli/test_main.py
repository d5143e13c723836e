import errno
import os
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from sacup.cli.main import main
from sacup.cli.usage import COMMANDS
from sacup.errors import DatasetError


@pytest.mark.parametrize(
    "command", [name for name in COMMANDS if (files("sacup.conf") / f"{name}.yaml").is_file()]
)
def test_help_example_composes(command, capsys, record_configs):
    assert main([command, "--help"]) == 0
    help_text = capsys.readouterr().out
    assert help_text.count("  output_dir:") == 1
    assert "defaults:" not in help_text
    assert (
        len(record_configs(command, *help_text.split(f"as: sacup {command} ")[1].splitlines()[0].split()))
        == 1
    )


def test_help_reflects_selected_groups(capsys):
    assert main(["train", "data=folder", "--help"]) == 0
    help_text = capsys.readouterr().out
    assert "[folder]" in help_text
    assert "root" in help_text
    assert "sacup_table3" in help_text


def test_help_and_invalid_overrides_import_no_numerical_library():
    script = """
import sys
from sacup.cli.main import main
command_lines = ["--help", "train --help", "train --cfg job", "train fodl=1", "train -m data=x,y", "predict"]
assert [main(command_line.split()) for command_line in command_lines] == [0, 0, 0, 1, 1, 1]
assert not {"torch", "numpy", "wandb"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("trian", "Did you mean train?"),
        ("train fodl=1", "Did you mean fold?"),
        ("train mix.synth=1", "Choose from: real, synthetic."),
        ("train mix={synth:1}", "Choose from: real, synthetic."),
        ("train mix=1", "Choose from: real, synthetic."),
        ("train fold.first=1", "fold takes one value"),
        ("train +foo=1", "foo is not a setting"),
        ("train -m +foo=1,2", "foo is not a setting"),
        ("train +wandb.foo=1", "wandb.foo is not a setting"),
        ("train +launch.foo=1", "launch.foo is not a setting"),
        ("train +split.foo=1", "split.foo"),
        ("report runs=x +data.root=x", "data.root is not a setting"),
        ("train augmentation=sacap", "sacup_plus"),
        ("train augmentation=baseline augmentation.shadow=false", "augmentation.shadow is not a setting"),
        ("train -m augmentation=baseline,sacup augmentation.shadwo=false", "mean augmentation.shadow?"),
        ("train experiment=sacup_tabel3", "sacup_table3"),
        ("train experiment=budget.yaml", "--config-dir DIR experiment=NAME"),
        ("train split._target_=no.Such", "not an importable class"),
        ("train launch=null", "jobs_per_gpu"),
        ("train ~optimizer", "optimizer is required"),
        ("train fold=0,1", "--multirun"),
        ("train fold 1", "missing EQUAL"),
        ("train --fold=1", "unrecognized arguments"),
        ("train --resolve", "--cfg"),
        ("train --config-dir no/such", "not found"),
        ("train fold=${nothing}", "nothing"),
        ("train data=folder", "data.root="),
        ("train data=folder data.root=no/such", "does not exist"),
        ("train -m fold=glob(*)", "matches no option"),
        ("train -m seed=interval(0,1)", "hydra/sweeper=optuna"),
        ("predict", "Add run=... input=..."),
        ("train -m launch.jobs=1,2", "takes one value"),
        ("train -m launch.jobs=0", "launch.jobs"),
        ("train -m hydra.launcher.partition=gpu", "hydra/launcher=submitit_slurm"),
        ("train -m fold=range(200) seed=range(2000000000)", "more than 10,000 jobs"),
    ],
)
def test_invalid_command_line_prints_hint_and_writes_nothing(
    command_line, expected, run_sacup, capsys, empty_cwd
):
    assert run_sacup(*command_line.split()) != 0
    message = capsys.readouterr().err
    assert expected in message
    assert "Traceback" not in message
    assert not list(empty_cwd.iterdir())


@pytest.mark.parametrize(
    ("error", "status", "expected"),
    [
        (DatasetError("No frames."), 1, "Error: No frames.\n"),
        (
            OSError(errno.ENOSPC, "No space left on device", "x.png"),
            1,
            "Error: No space left on device: x.png",
        ),
        (KeyboardInterrupt(), 130, "Stopped"),
        (SystemExit(), 130, "Stopped"),
        (ZeroDivisionError(), 1, "Error: Traceback"),
    ],
)
def test_command_error_sets_message_and_status(error, status, expected, replace_command, capsys):
    def raise_error(config):
        raise error

    replace_command("train", raise_error)
    assert main(["train"]) == status
    assert capsys.readouterr().err.startswith(expected)


def test_hydra_full_error_raises(monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(Exception, match="fodl"):
        main(["train", "fodl=1"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--cfg job --resolve -p wandb.group", "simulated-scene-fast"),
        ("--cfg hydra", "sacup.cli.launchers.local.LocalLauncher"),
        ("-m experiment=sacup_table3 data.root=x --cfg job", "name: marine_debris"),
        ("--info defaults-tree", "augmentation: sacup_plus"),
        ("--hydra-help", "hydra/launcher"),
    ],
)
def test_hydra_flags_print_config(arguments, expected, empty_cwd):
    command = [sys.executable, "-m", "sacup", "train", *arguments.split()]
    assert expected in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert not list(empty_cwd.iterdir())


def test_hydra_resolver_and_run_directory_are_available(record_configs, empty_cwd):
    overrides = ["hydra.run.dir=custom", "output_dir=${hydra:runtime.output_dir}/${hydra:job.name}"]
    (config,) = record_configs("inspect", *overrides)
    assert config["output_dir"] == str(empty_cwd / "custom/inspect")
    assert Path.cwd() == empty_cwd
    configs = record_configs("inspect", "-m", "fold=0,1", "hydra.sweep.dir=.", "output_dir=x${hydra:job.num}")
    assert [config["output_dir"] for config in configs] == ["x0", "x1"]


def test_config_dir_supplies_options_and_primary_configs(tmp_path, record_configs):
    directory = tmp_path / "my conf"
    (directory / "data").mkdir(parents=True)
    (directory / "data/harbour.yaml").write_text("defaults: [folder, _self_]\nroot: /sonar\n")
    (directory / "mine.yaml").write_text("defaults: [inspect, _self_, override data: harbour]\nfold: 3\n")
    (config,) = record_configs("train", "--config-dir", directory, "data=harbour")
    assert config["data"]["root"] == "/sonar"
    (config,) = record_configs("inspect", "--config-dir", directory, "--config-name", "mine")
    assert (config["data"]["root"], config["fold"]) == ("/sonar", 3)


def test_added_key_is_accepted_if_interpolated(record_configs):
    (config,) = record_configs("train", "+repeat=3", "fold=${repeat}", "++seed=${repeat}")
    assert (config["fold"], config["seed"]) == (3, 3)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("sacup ex", ["extract", "export"]),
        ("sacup train augmentation=cut", ["augmentation=cutmix", "augmentation=cutout"]),
        ("sacup train data=folder data.ro", ["data.root="]),
        ("sacup train -m experiment=lee", ["experiment=lee_table5", "experiment=lee_table6"]),
        ("sacup predict min_", ["min_area="]),
    ],
)
def test_bash_completion_offers_commands_options_and_keys(command_line, expected):
    script = f"""
        eval "$(sacup -sc install=bash)"
        COMP_LINE={shlex.quote(command_line)} COMP_POINT={len(command_line)}
        COMP_CWORD={len(command_line.split()) - 1}
        $(complete -p sacup | awk '{{print $(NF - 1)}}')
        echo "${{COMPREPLY[@]}}"
    """
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    process = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert process.stdout.split() == expected, process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="XDG directories")
def test_cache_directory_ignores_empty_variables(monkeypatch, record_configs):
    import pwd

    monkeypatch.setenv("XDG_CACHE_HOME", "/custom")
    assert record_configs("inspect")[0]["cache_dir"] == "/custom/sacup"
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setenv("HOME", "/home/user")
    assert record_configs("inspect")[0]["cache_dir"] == "/home/user/.cache/sacup"
    monkeypatch.delenv("HOME")
    assert record_configs("inspect")[0]["cache_dir"] == f"{pwd.getpwuid(os.getuid()).pw_dir}/.cache/sacup"
