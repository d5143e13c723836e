"""The launchers' base class: jobs, skipping finished runs, the dry run and progress reports."""

import json
import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from sacup.cli.console import format_error
from sacup.cli.sweeper import compose_job, create_labels
from sacup.cli.task import Task
from sacup.errors import SacupError
from sacup.io.atomic import write_text

log = logging.getLogger(__name__)


@dataclass
class Job:
    """One job. It is pickled to run in another process, which reports back through a status file."""

    task: Task
    hydra_context: HydraContext
    config: DictConfig
    label: str
    log_directory: Path
    run_directory: Path | None = None  # of a training run
    is_finished: bool = False
    value: Any = None
    error: str | None = None

    def get_log_path(self, suffix: str) -> Path:
        checksum = crc32(ascii(sorted(self.config.hydra.overrides.task)).encode())
        name = self.run_directory.name if self.run_directory else f"{self.task.command}-{checksum:08x}"
        return self.log_directory / f"{name}{suffix}"

    def run(self) -> None:
        """Run in this process. A failure sets `error`, so that it does not stop the sweep."""
        setup_globals()
        try:
            result = run_job(
                self.task, self.config, "hydra.sweep.dir", "hydra.sweep.subdir", self.hydra_context
            )
            if result.status is JobStatus.FAILED:
                raise result._return_value  # the public property also prints every override
            self.value = result.return_value
        except Exception as error:
            self.error = format_error(error)

    def run_and_write_status(self) -> None:
        try:
            self.run()
        except KeyboardInterrupt:  # also raised when Slurm requeues the job
            raise SystemExit("The job was interrupted.") from None
        write_text(self.get_log_path(".status"), json.dumps([self.value, self.error]))
        if self.error:
            raise SystemExit(self.error)  # logs it, and makes Slurm record the job as FAILED

    def read_status(self, error_if_missing: str) -> None:
        path = self.get_log_path(".status")
        self.value, self.error = json.loads(path.read_bytes()) if path.exists() else (None, error_if_missing)

    def to_job_return(self) -> JobReturn:
        result = JobReturn(list(self.config.hydra.overrides.task), self.config)
        result.status = JobStatus.FAILED if self.error else JobStatus.COMPLETED
        result.return_value = SacupError(self.error) if self.error else self.value
        return result


class ResumingLauncher(Launcher):
    """Composes every job first, and then runs those that are not already finished."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.task = task_function
        self.config = config

    @abstractmethod
    def run_jobs(self, jobs: list[Job]) -> Generator[Job]:
        """Run `jobs`, and yield each one as it ends."""

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        jobs = []
        distinct_jobs: dict[Path | int, Job] = {}
        for index, label in enumerate(create_labels(job_overrides, self.task.command)):
            job = self.create_job(job_overrides[index], initial_job_idx + index, label)
            jobs.append(distinct_jobs.setdefault(job.run_directory or index, job))
        HydraConfig.instance().set_config(self.config)
        status_counts: Counter[str] = Counter()
        for job, status in self.run_missing_jobs(list(distinct_jobs.values())):
            status_counts[status] += 1
            progress_message = f"[{status_counts.total()}/{len(distinct_jobs)}] {status:<10} {job.label}"
            if job.error:
                log.error(f"{progress_message}\n{job.error}")
            else:
                log.info(f"{progress_message}  {job.run_directory or ''}".rstrip())
        summary = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        log.info(f"\n{status_counts.total()} job{'s' * (status_counts.total() != 1)}: {summary}.")
        return [job.to_job_return() for job in jobs]

    def create_job(self, overrides: Sequence[str], index: int, label: str) -> Job:
        from sacup.cli.factories import get_output_directory  # here, because it imports NumPy
        from sacup.results.run_summary import read_validation_miou

        config = compose_job(self.hydra_context, self.config, overrides, index)
        command_config = self.task.prepare_config(config)
        job = Job(
            self.task, self.hydra_context, config, label, get_output_directory(config).absolute() / "logs"
        )
        if self.task.command == "train":
            train = self.task.import_command()
            try:
                job.run_directory = train.get_run_directory(command_config)
                job.is_finished = train.is_finished(job.run_directory)
                job.value = read_validation_miou(job.run_directory) if job.is_finished else None
            except Exception as error:
                job.error = format_error(error)
        return job

    def run_missing_jobs(self, jobs: list[Job]) -> Generator[tuple[Job, str]]:
        """Yield each job with its status, as soon as that is known."""
        dry_run = self.config.launch.dry_run
        for job in jobs:
            if job.error or job.is_finished:
                yield job, "failed" if job.error else "done" if dry_run else "skipped"
            elif dry_run:
                yield job, "started" if job.run_directory and job.run_directory.exists() else "to do"
        if missing_jobs := [job for job in jobs if not (job.error or job.is_finished or dry_run)]:
            with closing(self.run_jobs(missing_jobs)) as ended_jobs:
                yield from ((job, "failed" if job.error else "done") for job in ended_jobs)
