defaults:
  - common
  - _self_

runs: ???           # a directory of runs, searched recursively, or a list of directories
baseline: baseline  # the augmentation that differences are taken from
name: sacup         # of the workspace
output_dir: outputs/dashboard

wandb:
  mode: offline     # online publishes the workspace and the table
  project: null     # null is the runs' own
  entity: null      # null is the runs' own, or else your default
