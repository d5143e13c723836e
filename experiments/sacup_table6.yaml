# @package _global_
# SACuP, Table 6: the methods on USI, where the data set's own synthetic frames replace Sim2Real.
defaults:
  - override /data: usi
  - override /split: given
  - override /recipe: paper

split:
  unit: frame

hydra:
  sweeper:
    params:
      fold: range(4)
      augmentation: baseline,ta,cutout,cutmix,objectaug,supplied,sacup
