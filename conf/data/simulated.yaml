defaults:
  - common
  - /models@models: builtin
  - _self_

_target_: sacup.data.datasets.simulated.SimulatedDataset
name: simulated
frames: 160
size: [192, 128]  # height, width
seed: 0
classes: [bottle, drink-carton, tire, wall]  # besides background; each needs an entry in data.models
