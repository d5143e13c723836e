import multiprocessing
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sacup.cli.launchers import local
from sacup.errors import DatasetError


@pytest.mark.parametrize(("job_count", "expected"), [(2, "4"), (3, "2"), (8, "1")])
def test_create_slots_divides_threads(job_count, expected):
    slots = local.create_slots(job_count, thread_count=8, gpus=[], jobs_per_gpu=1)
    assert [slot["OMP_NUM_THREADS"] for slot in slots] == [expected] * job_count


@pytest.mark.parametrize(("jobs_per_gpu", "expected"), [(1, ["2", "5"]), (2, ["2", "5", "2", "5"])])
def test_create_slots_limits_jobs_per_gpu(jobs_per_gpu, expected):
    slots = local.create_slots(9, thread_count=16, gpus=["2", "5"], jobs_per_gpu=jobs_per_gpu)
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots] == expected


@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        ([1, 1], ["3", "4", "7"]),
        ([1, 2], ["3,4"]),
        ([4], ["3,4,7"]),
        (["auto"], ["3,4,7"]),
        ([-1], ["3,4,7"]),
    ],
)
def test_group_gpus_matches_requested_device_counts(devices, expected):
    assert local.group_gpus(["3", "4", "7"], devices) == expected
    assert local.group_gpus([], devices) == []


def test_repeated_sweep_runs_only_missing_jobs(run_sacup, small_overrides, empty_cwd, capsys):
    output_directory = "Mes données [v2], (été)"
    overrides = [*small_overrides, "augmentation=baseline", f"output_dir='{output_directory}'"]
    assert run_sacup("train", *overrides, "fold=1", "launch.dry_run=true") == 0
    assert "1 job: 1 to do." in capsys.readouterr().out
    assert not list(empty_cwd.iterdir())

    assert run_sacup("train", *overrides, "fold=1") == 0
    (result_path,) = empty_cwd.glob("*/*/result.json")
    modification_time = result_path.stat().st_mtime_ns
    overrides += ["-m", "fold=0,1", "mix.real=1,1.0"]  # 1 and 1.0 are the same run
    assert run_sacup("train", *overrides, "launch.dry_run=true") == 0
    assert (
        f"done       fold=1 mix.real=1  {result_path.parent.relative_to(empty_cwd)}"
        in capsys.readouterr().out
    )

    assert run_sacup("train", *overrides) == 0
    output = capsys.readouterr().out
    assert "2 jobs: 1 skipped, 1 done." in output
    assert result_path.stat().st_mtime_ns == modification_time
    assert [path.name for path in empty_cwd.iterdir()] == [output_directory]
    assert len(list((empty_cwd / output_directory).iterdir())) == 2
    assert not list(empty_cwd.rglob(".hydra"))

    printed_path = next(line for line in output.splitlines() if "skipped" in line).split("  ")[-1]
    assert not {"=", ","} & set(Path(printed_path).name)
    assert run_sacup("report", "-m", f"runs={printed_path}", f"output_dir={output_directory}") == 0


def test_failed_job_does_not_stop_sweep(run_sacup, replace_command, capsys):
    def fail_first_fold(config):
        if config.fold == 0:
            raise DatasetError("No frames.")

    replace_command("train", fail_first_fold)
    assert run_sacup("train", "-m", "fold=0,1") == 1
    output = capsys.readouterr()
    assert "2 jobs: 1 failed, 1 done." in output.out
    assert "failed     fold=0\nNo frames." in output.err
    assert "Failed: fold=0\nNo frames." in output.err


def test_keyboard_interrupt_stops_sweep(run_sacup, replace_command):
    folds = []

    def interrupt_job(config):
        folds.append(config.fold)
        raise KeyboardInterrupt

    replace_command("train", interrupt_job)
    assert run_sacup("train", "-m", "fold=0,1") == 130
    assert folds == [0]


def test_killed_and_failed_workers_do_not_stop_sweep(run_sacup, trained_run, tmp_path, monkeypatch, capsys):
    def kill_first_worker(message):
        if message.startswith("Started worst=0"):
            process_id = int(message.split("process ")[1].split(";")[0])
            next(child for child in multiprocessing.active_children() if child.pid == process_id).kill()

    monkeypatch.setattr(local.log, "info", kill_first_worker)
    overrides = [f"runs={trained_run.parent}", f"output_dir={tmp_path}", "worst=0,-1,1", "launch.jobs=2"]
    assert run_sacup("report", "-m", *overrides) == 1
    output = capsys.readouterr()
    assert "worst=0\nThe process was killed" in output.err
    assert "worst=-1\nworst" in output.err
    assert "2 failed, 1 done" in output.out
    assert (tmp_path / "worst-1/report.html").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_killed_sweep_leaves_no_worker_and_resumes_to_same_scores(
    run_sacup, small_overrides, trained_run, cache_dir, tmp_path, wait_until, read_scores
):
    arguments = ["-m", *small_overrides, f"output_dir={tmp_path}", f"cache_dir={cache_dir}"]
    command = [sys.executable, "-m", "sacup", "train", *arguments, "launch.jobs=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        log_line = next(log_line for log_line in process.stdout if log_line.startswith("Started"))
        wait_until(lambda: process.poll() is not None or list(tmp_path.glob("*/last.ckpt")))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    worker_pid = log_line.split("process ")[1].split(";")[0]
    wait_until(lambda: subprocess.run(["grep", "-qs", "spawn", f"/proc/{worker_pid}/cmdline"]).returncode, 10)
    assert not read_scores(tmp_path)

    assert run_sacup("train", *arguments) == 0
    assert read_scores(tmp_path) == read_scores(trained_run.parent)
