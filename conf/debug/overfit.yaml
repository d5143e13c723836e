# Repeats the first batch: the loss should fall close to zero.
defaults:
  - none
  - _self_

steps: 150
frames: 16
overfit: true
