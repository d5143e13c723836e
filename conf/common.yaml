# Shared by every command.
defaults:
  - _self_
  - optional /hydra/objective: ${hydra/sweeper}
  - override /hydra/launcher: local
  - override /hydra/sweeper: grid
  - override /hydra/help: sacup
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

output_dir: outputs
cache_dir: ${user_cache_dir:sacup}
device: auto  # or cpu, cuda, mps

launch:  # how a sweep (-m) runs
  jobs: 1          # at a time on this machine; auto is one for each GPU, or for every four cores
  jobs_per_gpu: 1
  dry_run: false   # list the jobs and which are done

hydra:  # Hydra writes no directory or file of its own. Plugins write under output_dir.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${expand_user:${output_dir}}
    subdir: .
