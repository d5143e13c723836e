"""The Slurm launcher. Unlike the stock one, it tolerates failed jobs and never resubmits a queued job."""

import logging
import shutil
import subprocess
import time
from collections.abc import Generator
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from sacup.cli.launchers.base import Job, ResumingLauncher
from sacup.errors import ConfigError
from sacup.io.atomic import write_text

log = logging.getLogger(__name__)

MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
MAX_POLL_INTERVAL_SECONDS = 30.0
STATUS_FILE_TIMEOUT_SECONDS = 10  # for a file written on another node to become visible
GENERIC_PARAMETERS = {  # submitit takes the others with the prefix `slurm_`
    *("name", "timeout_min", "nodes", "tasks_per_node"),
    *("cpus_per_task", "gpus_per_node", "mem_gb", "stderr_to_stdout"),
}


class RequeueableTask:
    """submitit calls `checkpoint` on pre-emption or timeout. The requeued run resumes from its checkpoint."""

    def __call__(self, job: Job) -> None:
        job.run_and_write_status()

    def checkpoint(self, job: Job) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


def query_queued_ids() -> set[str] | None:
    """Return the ids of this user's pending and running jobs, or None if Slurm does not respond."""
    # submitit queries sacct, which needs an accounting database that not every cluster has.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return set(process.stdout.split()) if process.returncode == 0 else None


class SlurmLauncher(ResumingLauncher):
    """`hydra/launcher=submitit_slurm`, with the settings of hydra-submitit-launcher."""

    def __init__(self, submitit_folder: str, **parameters: Any) -> None:
        self.directory = Path(submitit_folder).expanduser()
        self.parameters: Any = OmegaConf.to_container(OmegaConf.create(parameters), resolve=True)

    def run_jobs(self, jobs: list[Job]) -> Generator[Job]:
        if not find_spec("submitit"):
            raise ConfigError("The Slurm launcher needs the extra `submitit`. Install sacup[submitit].")
        if not shutil.which("sbatch") or (queued_ids := query_queued_ids()) is None:
            raise ConfigError("Slurm does not respond. Use a login node, or launch.jobs=N on this machine.")
        active_jobs = {}
        new_jobs = []
        for job in jobs:
            id_path = job.get_log_path(".slurm")
            if id_path.exists() and (job_id := id_path.read_text()) in queued_ids:
                log.info(f"Slurm job {job_id} is already queued for {job.label}")
                active_jobs[job_id] = job
            else:
                job.get_log_path(".status").unlink(missing_ok=True)
                new_jobs.append(job)
        for array in batched(new_jobs, MAX_ARRAY_SIZE, strict=False):
            active_jobs |= self.submit_array(array)
        log.info("The jobs continue if this command stops. Repeat it to resume polling; scancel ends them.")
        start_time = time.monotonic()
        while active_jobs:
            # Poll frequently at first, when most errors occur, then back off to limit the controller's load.
            time.sleep(min(MAX_POLL_INTERVAL_SECONDS, 1 + (time.monotonic() - start_time) / 20))
            if (queued_ids := query_queued_ids()) is not None:
                deadline = time.monotonic() + STATUS_FILE_TIMEOUT_SECONDS
                for job_id in sorted(active_jobs.keys() - queued_ids):
                    job = active_jobs.pop(job_id)
                    while not job.get_log_path(".status").exists() and time.monotonic() < deadline:
                        time.sleep(1)
                    reason = "was cancelled, or ran out of memory or time"
                    job.read_status(f"Slurm job {job_id} {reason}. See its log in {self.directory}")
                    yield job

    def submit_array(self, jobs: tuple[Job, ...]) -> dict[str, Job]:
        from submitit import AutoExecutor
        from submitit.core.utils import FailedJobError

        parameters = {
            name if name in GENERIC_PARAMETERS else f"slurm_{name}": value
            for name, value in self.parameters.items()
            if value is not None
        }
        arguments = {name: parameters.pop(name, None) for name in ("slurm_max_num_timeout", "slurm_python")}
        executor = AutoExecutor(self.directory, "slurm", **arguments)
        try:
            executor.update_parameters(**parameters)
            slurm_jobs = executor.map_array(RequeueableTask(), jobs)
        except (FailedJobError, NameError) as error:  # submitit raises NameError for an unknown parameter
            raise ConfigError(
                f"Slurm rejected the jobs. Check the hydra.launcher settings.\n{error}"
            ) from error
        for job, slurm_job in zip(jobs, slurm_jobs, strict=True):
            write_text(job.get_log_path(".slurm"), slurm_job.job_id)
            log.info(f"Submitted {job.label} as Slurm job {slurm_job.job_id}; log: {slurm_job.paths.stdout}")
        return {slurm_job.job_id: job for job, slurm_job in zip(jobs, slurm_jobs, strict=True)}
