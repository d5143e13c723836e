# @package _global_
# SACuP, Figure 12: synthetic frames at 0, 50, 100, 200 and 300% of the training set.
defaults:
  - override /data: marine_debris
  - override /split: random
  - override /recipe: paper

hydra:
  sweeper:
    params:
      fold: range(5)
    grids:
      - augmentation: baseline
      - augmentation: sacup
        mix.synthetic: 0.5,1.0,2.0,3.0
