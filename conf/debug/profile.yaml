# Profiles 12 training steps.
defaults:
  - none
  - _self_

steps: 12
frames: 32
profile: true
