# A 30-step run on at most 32 frames per split.
defaults:
  - none
  - _self_

steps: 30
frames: 32
