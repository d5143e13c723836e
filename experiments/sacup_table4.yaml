# @package _global_
# SACuP, Table 4: cut and paste, with and without brightness adjustment and shadows.
defaults:
  - override /data: marine_debris
  - override /split: random
  - override /recipe: paper

hydra:
  sweeper:
    params:
      fold: range(5)
      augmentation: baseline,sacup
      augmentation.shadow: false,true
      augmentation.adjust_brightness: false,true
