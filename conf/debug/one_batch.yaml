# One step, then validation and test.
defaults:
  - none
  - _self_

steps: 1
frames: 16
