# SACuP, section 4.2. The settings are described in fast.yaml.
defaults:
  - gans: paper
  - _self_

_target_: sacup.training.config.RecipeConfig
name: paper
steps: null
epochs: 50
batch: 16
shrink: 1
crop: null
near_objects: 0.0
wide_finish: 0.0
real_finish: false
balance_classes: false
fresh: false
muon: false
learning_rate: 1.0e-3
one_cycle: false
decay: 0.99
weight_decay: 0.0
dice: 0.0
he_init: true
background_bias: 0.0
validations: null

pretrained: false
unet_decoder: [256, 128, 64, 32, 16]
