"""Most of these tests require a Slurm cluster: run `make test-slurm`."""

import os
import re
import subprocess
import sys

import pytest

from sacup.cli.launchers import slurm

requires_slurm = pytest.mark.skipif("SACUP_SLURM" not in os.environ, reason="run `make test-slurm`")
LAUNCHER_OVERRIDES = ["hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1"]


def run_process(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_missing_slurm_is_reported(run_sacup, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_sacup("inspect", "-m", *LAUNCHER_OVERRIDES, f"output_dir={tmp_path}") == 1
    assert "Slurm does not respond" in capsys.readouterr().err


def test_settings_match_stock_launcher():
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf, SlurmQueueConf

    from sacup.config import load_defaults

    assert {*load_defaults("hydra/launcher/submitit_slurm"), "_target_"} == {*vars(SlurmQueueConf())}
    assert {*slurm.GENERIC_PARAMETERS, "submitit_folder"} == {*vars(BaseQueueConf())}


@requires_slurm
def test_rejected_submission_prints_reason(run_sacup, tmp_path, capsys):
    assert (
        run_sacup(
            "inspect", "-m", *LAUNCHER_OVERRIDES, "hydra.launcher.partition=none", f"output_dir={tmp_path}"
        )
        == 1
    )
    message = capsys.readouterr().err
    assert "partition" in message
    assert "Traceback" not in message


@requires_slurm
def test_interrupted_jobs_are_requeued_and_resume(
    run_sacup, small_overrides, cache_dir, tmp_path, wait_until, read_scores
):
    output_directory = tmp_path / "on the cluster"
    sweep_arguments = ["-m", *small_overrides, "recipe.steps=40", "fold=0,1", f"cache_dir={cache_dir}"]
    command = [
        sys.executable,
        "-m",
        "sacup",
        "train",
        *sweep_arguments,
        *LAUNCHER_OVERRIDES,
        f"output_dir={output_directory}",
    ]
    with subprocess.Popen(command) as submitter:
        wait_until(lambda: len(list(output_directory.glob("logs/[!.]*.slurm"))) == 2)
        submitter.kill()
    job_ids = {}

    def wait_for_next_checkpoint():
        names = wait_until(
            lambda: {path.parent.name for path in output_directory.glob("*/last.ckpt")} - set(job_ids)
        )
        name = names.pop()
        job_ids[name] = (output_directory / f"logs/{name}.slurm").read_text()
        return job_ids[name]

    # One job receives the time limit's warning signal, and an urgent job pre-empts the other.
    run_process("scancel", "--signal=USR2", wait_for_next_checkpoint())
    wait_for_next_checkpoint()
    run_process("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    for job_id in job_ids.values():
        wait_until(lambda job_id=job_id: "JobState=PENDING" in run_process("scontrol", "show", "job", job_id))
    assert not read_scores(output_directory)

    output = run_process(*command)
    assert output.count("already queued") == 2
    assert "2 done" in output
    for job_id in job_ids.values():
        assert "Restarts=0" not in run_process("scontrol", "show", "job", job_id)
        assert (
            "Resuming from step" in next(output_directory.glob(f"logs/slurm/{job_id}_*log.out")).read_text()
        )
    assert run_sacup("train", *sweep_arguments, f"output_dir={tmp_path / 'uninterrupted'}") == 0
    assert read_scores(output_directory) == read_scores(tmp_path / "uninterrupted")


@requires_slurm
def test_failed_and_cancelled_jobs_do_not_abort_sweep(trained_run, tmp_path):
    arguments = [
        "-m",
        f"runs={trained_run.parent}",
        f"output_dir={tmp_path}",
        "worst=-1,1,2",
        *LAUNCHER_OVERRIDES,
    ]
    command = [sys.executable, "-m", "sacup", "report", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    lines = [process.stdout.readline() for _ in range(3)]
    run_process("scancel", re.search(r"Slurm job (\w+)", lines[2])[1])
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 1
    assert "Failed: worst=-1\nworst" in output
    assert "was cancelled" in output
    assert "1 done" in output


@requires_slurm
def test_stock_slurm_launcher_accepts_same_settings(trained_run, tmp_path):
    target = "hydra.launcher._target_=hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher"
    arguments = [
        "-m",
        f"runs={trained_run.parent}",
        f"output_dir={tmp_path}",
        "worst=0,1",
        *LAUNCHER_OVERRIDES,
        target,
    ]
    run_process(sys.executable, "-m", "sacup", "report", *arguments)
    assert len(list(tmp_path.glob("*/report.html"))) == 2


@requires_slurm
def test_large_sweep_is_submitted_as_several_arrays(run_sacup, replace_command, monkeypatch):
    def interrupt_polling(message):
        if message.startswith("The jobs continue"):
            raise KeyboardInterrupt

    replace_command("train", None)
    monkeypatch.setattr(slurm.log, "info", interrupt_polling)
    hold_override = "hydra.launcher.additional_parameters.hold=true"
    assert run_sacup("train", "-m", "seed=range(1003)", *LAUNCHER_OVERRIDES, hold_override) == 130
    job_ids = slurm.query_queued_ids()
    array_ids = {job_id.partition("_")[0] for job_id in job_ids}
    run_process("scancel", *array_ids)
    assert (len(job_ids), len(array_ids)) == (1003, 2)
