defaults:
  - default
  - _self_

_target_: torch.optim.AdamW
fused: true
