defaults:
  - default
  - _self_

_target_: sacup.training.optimizers.Muon
