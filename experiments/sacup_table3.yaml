# @package _global_
# SACuP, Table 3: seven augmentation methods on Marine Debris.
defaults:
  - override /data: marine_debris
  - override /split: random
  - override /recipe: paper

hydra:
  sweeper:
    params:
      fold: range(5)
      augmentation: baseline,ta,cutout,cutmix,objectaug,sim2real,sacup
