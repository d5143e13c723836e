# @package _global_
# Unseen scenes at equal steps, and SACuP+ with half of the labels.
defaults:
  - override /data: marine_debris
  - override /split: scene

recipe:
  steps: 1000
  validations: 1

hydra:
  sweeper:
    params:
      fold: range(5)
    grids:
      - augmentation: baseline,ta,sacup,sacup_plus
      - augmentation: sacup_plus
        split.train_fraction: 0.5
