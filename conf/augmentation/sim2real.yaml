defaults:
  - /gan@gan: cut-${recipe/gans}
  - /models@models: builtin
  - _self_

_target_: sacup.augmentations.generative.sim2real.Sim2Real
name: sim2real
pool: 2  # frames generated for each training frame
