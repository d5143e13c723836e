"""The default launcher: jobs run in this process, or in parallel with one process each."""

import gc
import logging
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Generator
from itertools import batched
from multiprocessing.connection import wait
from multiprocessing.context import SpawnProcess
from typing import Any

from omegaconf import OmegaConf

from sacup.cli.launchers.base import Job, ResumingLauncher

log = logging.getLogger(__name__)

type Slot = dict[str, str]  # environment variables that limit a process to its threads and GPUs

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
CORES_PER_JOB = 4


def group_gpus(gpu_ids: list[str], devices: list[Any]) -> list[str]:
    """Split `gpu_ids` into values of CUDA_VISIBLE_DEVICES that match each job's `trainer.devices`."""
    gpu_counts = [count if isinstance(count, int) and count > 0 else len(gpu_ids) for count in devices]
    group_size = min(max(gpu_counts), len(gpu_ids)) or 1
    return [
        ",".join(group) for group in batched(gpu_ids, group_size, strict=False) if len(group) == group_size
    ]


def create_slots(job_count: int, thread_count: int, gpus: list[str], jobs_per_gpu: int) -> list[Slot]:
    """Divide the threads and `gpus` among at most `job_count` processes."""
    slot_count = min(job_count, len(gpus) * jobs_per_gpu or job_count)
    thread_limits = dict.fromkeys(THREAD_VARIABLES, str(max(1, thread_count // slot_count)))
    gpu_variables = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]
    return [thread_limits | gpu_variables[index % len(gpu_variables)] for index in range(slot_count)]


def exit_with_parent() -> None:
    """An orphaned worker would keep its run directory locked."""
    wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
    os._exit(1)


def run_worker(job: Job, slot: Slot) -> None:
    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.environ.update(slot)  # before the job imports torch
    with job.get_log_path(".log").open("ab") as log_file:
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)
    job.run_and_write_status()


class LocalLauncher(ResumingLauncher):
    """`hydra/launcher=local`. Its settings are under `launch`."""

    def run_jobs(self, jobs: list[Job]) -> Generator[Job]:
        if self.config.launch.jobs != 1:
            yield from self.run_in_parallel(deque(jobs), self.allocate_slots(jobs))
            return
        for job in jobs:
            log.info(f"\nStarting {job.label}")
            job.run()
            yield job
            gc.collect()  # a trainer and its network form a reference cycle that holds GPU memory

    def allocate_slots(self, jobs: list[Job]) -> list[Slot]:
        import torch  # here, so that --help and the workers' environment do not depend on it

        launch = self.config.launch
        core_count = os.process_cpu_count() or 1
        gpu_count = 0 if all(job.config.device == "cpu" for job in jobs) else torch.cuda.device_count()
        gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count)))).split(",")
        devices = [OmegaConf.select(job.config, "trainer.devices", default=1) for job in jobs]
        gpus = group_gpus(gpu_ids[:gpu_count], devices)
        job_count = launch.jobs
        if job_count == "auto":
            job_count = len(gpus) * launch.jobs_per_gpu or max(1, core_count // CORES_PER_JOB)
        job_count = min(job_count, len(jobs), core_count)
        slots = create_slots(job_count, torch.get_num_threads(), gpus, launch.jobs_per_gpu)
        log.info(f"Running {len(slots)} jobs at a time on {core_count} cores and {gpu_count} GPUs.")
        return slots

    def run_in_parallel(self, queue: deque[Job], slots: list[Slot]) -> Generator[Job]:
        workers: dict[Any, tuple[Job, Slot, SpawnProcess]] = {}  # by sentinel
        try:
            while queue or workers:
                while queue and slots:
                    job = queue.popleft()
                    job.log_directory.mkdir(parents=True, exist_ok=True)
                    job.get_log_path(".status").unlink(missing_ok=True)
                    process = SpawnProcess(target=run_worker, args=(job, slots[0]))
                    process.start()
                    workers[process.sentinel] = (job, slots.pop(0), process)
                    log.info(f"Started {job.label} as process {process.pid}; log: {job.get_log_path('.log')}")
                job, slot, process = workers.pop(wait(list(workers))[0])
                process.join()
                slots.append(slot)
                job.read_status(
                    f"The process was killed (status {process.exitcode}). See {job.get_log_path('.log')}. "
                    "If memory ran out, lower launch.jobs or recipe.batch."
                )
                yield job
        finally:
            for _, _, process in workers.values():
                process.kill()  # every file is written atomically, so there is nothing to wait for
                process.join()
