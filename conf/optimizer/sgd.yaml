defaults:
  - default
  - _self_

_target_: torch.optim.SGD
momentum: 0.9
