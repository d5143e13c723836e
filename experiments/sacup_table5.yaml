# @package _global_
# SACuP, Table 5: two architectures with two encoders, with and without SACuP.
defaults:
  - override /data: marine_debris
  - override /split: random
  - override /recipe: paper

hydra:
  sweeper:
    params:
      fold: range(5)
      model: unet,deeplabv3plus
      model.encoder: resnet18,efficientnet_b0
      augmentation: baseline,sacup
